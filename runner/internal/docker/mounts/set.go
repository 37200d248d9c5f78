package mounts

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"sync"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// maxLinks bounds a chain of symlinks, as Linux does.
const maxLinks = 40

// A Set is the mounts of one container. It is safe for concurrent use.
type Set struct {
	store     *Store
	workspace Workspace

	// The store's lock guards these.
	finished bool  // The container has run and stopped.
	released bool  // The container has been removed.
	reserved int64 // Its listings count for so many bytes.

	mu      sync.Mutex
	mounts  []*attached
	inPlace bool // CopyIn has been called, and CopyOut has not been since.
	used    bool // CopyIn has succeeded at some time.
}

// An attached mount knows where its copy is, and what that began as.
type attached struct {
	Mount
	volume *volume // Only a named volume has this.

	source, target string   // These have their symlinks followed.
	hidden         []string // Other mounts lie at these paths, relative to the target.
	began          listing  // Only a mount that is saved has this, while it is in place.
	reserved       int64
}

// Attach checks the mounts of a new container, and makes the named volumes that they lack.
// The warnings are for the reply to the client. The volumes are in use until [Set.Release].
func (s *Store) Attach(ctx context.Context, workspace Workspace, list []Mount) (set *Set, warnings []string, err error) {
	set = &Set{store: s, workspace: workspace}
	for _, m := range list {
		if m.Kind == Bind {
			_, err := workspace.find(ctx, m.Source)
			willBeMade := m.MakeSource && errors.Is(err, fs.ErrNotExist)
			if err != nil && !willBeMade {
				return nil, nil, fmt.Errorf("%w: %s", ErrInvalid, err.Error())
			}
		}
		set.mounts = append(set.mounts, &attached{Mount: m})
	}
	warnings, err = s.use(set)
	if err != nil {
		set.Release()
		return nil, nil, err
	}
	return set, warnings, nil
}

// use enters a set as a user of its named volumes.
func (s *Store) use(set *Set) (warnings []string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range set.mounts {
		if m.Kind != Volume || m.Source == "" {
			continue
		}
		m.volume, err = s.create(m.Source, m.Labels)
		if err != nil {
			return nil, err
		}
		for other, writes := range m.volume.users {
			if other != set && !other.finished && (writes || !m.ReadOnly) {
				warnings = append(warnings, fmt.Sprintf("Another container has the volume %s. Containers that run at the same time "+
					"do not see each other's writes here: each gets a copy when it starts, and one that changed its copy saves it when it stops.", m.Source))
				break
			}
		}
		m.volume.users[set] = m.volume.users[set] || !m.ReadOnly
	}
	return warnings, nil
}

// Release ends the use of the set's volumes, when its container is removed.
func (s *Set) Release() {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	for _, v := range s.store.volumes {
		delete(v.users, s)
	}
	s.released = true
	s.unreserveLocked()
}

func (s *Set) setFinished(finished bool) {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	s.finished = finished
}

// CopyIn puts the mounts in a container in which nothing runs. If they are in place already, it does nothing.
// Call it before each start, and before unpacking an archive in a stopped container, so that the start keeps those files.
func (s *Set) CopyIn(ctx context.Context, container Files) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inPlace {
		return nil
	}
	if err := s.locate(ctx, container); err != nil {
		return err
	}
	// A volume starts with what the image has at its target, so that is read before an outer mount replaces it.
	contents := map[*attached]*spool{}
	for _, m := range s.mounts {
		content, err := s.volumeContent(ctx, m, container)
		if err != nil {
			return fmt.Errorf("cannot mount %s: %w", m.Target, err)
		}
		defer content.release()
		contents[m] = content
	}
	for _, m := range s.mounts {
		if err := s.place(ctx, m, contents[m], container); err != nil {
			s.dropListings()
			return fmt.Errorf("cannot mount %s: %w", m.Target, err)
		}
	}
	s.inPlace = true
	s.used = true
	s.setFinished(false)
	return nil
}

// locate finds where each mount goes, puts the outer ones first, and notes which mounts lie within others.
// A container's later starts use the same places.
func (s *Set) locate(ctx context.Context, container Files) error {
	if s.used {
		return nil
	}
	for _, m := range s.mounts {
		target, err := resolve(ctx, container, m.Target)
		if err != nil {
			return fmt.Errorf("cannot mount %s: %w", m.Target, err)
		}
		if err := CheckTarget(target); err != nil {
			return err
		}
		m.target = target
	}
	slices.SortStableFunc(s.mounts, func(a, b *attached) int { return len(a.target) - len(b.target) })
	for i, outer := range s.mounts {
		outer.hidden = nil
		for _, inner := range s.mounts[i+1:] {
			if inner.target == outer.target {
				return fmt.Errorf("%w: %s and %s are the same place in the image", ErrInvalid, outer.Target, inner.Target)
			}
			if fsutil.Within(inner.target, outer.target) {
				outer.hidden = append(outer.hidden, inner.target[len(outer.target)+1:])
			}
		}
	}
	return nil
}

// resolve follows the symlinks in a path of a container. The path need not exist.
func resolve(ctx context.Context, files Files, name string) (string, error) {
	for range maxLinks {
		link, rest, err := firstLink(ctx, files, name)
		if err != nil || link == "" {
			return name, err
		}
		name = path.Join("/", link, rest)
	}
	return "", errors.New("it has too many levels of symlinks")
}

// firstLink returns where the first symlink in a path leads, and the rest of the path.
func firstLink(ctx context.Context, files Files, name string) (link, rest string, err error) {
	for end := 1; end <= len(name); end++ {
		if end < len(name) && name[end] != '/' {
			continue
		}
		info, err := files.Stat(ctx, name[:end])
		if errors.Is(err, fs.ErrNotExist) {
			break
		}
		if err != nil || info.Mode&fs.ModeSymlink != 0 {
			return info.Link, name[end:], err
		}
	}
	return "", "", nil
}

// CopyOut saves what a container changed in its writable mounts. Call it when the container has stopped, and before
// its sandbox is closed. If the mounts are not in place, it does nothing. A mount that fails does not stop the others.
func (s *Set) CopyOut(ctx context.Context, container Files) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.inPlace {
		return nil
	}
	defer s.setFinished(true)
	var failures []error
	for _, m := range s.mounts {
		var err error
		switch {
		case !m.isSaved():
		case m.Kind == Bind:
			err = s.copyBack(ctx, m, container)
		default:
			err = s.saveVolume(ctx, m, container)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("cannot save the changes to %s: %w", m.Target, err))
		}
	}
	// After a failure the container has the only copy, which the next start must not replace.
	s.inPlace = len(failures) > 0
	if !s.inPlace {
		s.dropListings()
	}
	return errors.Join(failures...)
}
