package compiler

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/git"
)

// A past is where a spec came from, if not from the work tree.
type past struct {
	git.Revision
	lock    []byte
	lockErr error
}

// LoadAt is [Load] for the spec and lock that a git revision has at path. The
// workspace is still the one on disk, and [Spec.Pin] writes no lock.
func LoadAt(ctx context.Context, path, revision string) (*Spec, diag.List, error) {
	workspace := fsutil.RealPath(filepath.Dir(path))
	path = filepath.Join(workspace, filepath.Base(path))
	rev, err := git.Resolve(ctx, fsutil.Existing(workspace), revision)
	if err != nil {
		return nil, nil, err
	}
	data, err := rev.ReadRegular(ctx, path, maxSpecSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, advice.Errorf("name a revision that has it, or another spec with -f", "%w", err)
	}
	spec, diags, err := fromBytes(ctx, rev.Label(path), data, err)
	if err != nil {
		return nil, nil, err
	}
	spec.Path, spec.Workspace, spec.past = path, workspace, &past{Revision: rev}
	spec.past.lock, spec.past.lockErr = rev.ReadRegular(ctx, spec.LockPath(), maxLockSize)
	return spec, diags, nil
}

// FromRevision reports whether s came from [LoadAt].
func (s *Spec) FromRevision() bool { return s.past != nil }

// readLock reads the lock from where the spec came from.
func (s *Spec) readLock() (lockFile, error) {
	if s.past != nil {
		return decodeLock(s.past.Label(s.LockPath()), s.past.lock, s.past.lockErr)
	}
	return readLock(s.LockPath())
}

// PinKnown fills in what the lock has, in place of [Spec.Pin], and asks nobody for the
// rest. It returns the presets whose hosts stay unknown, by where the spec names them.
func (s *Spec) PinKnown(ctx context.Context) (unpinned map[diag.Field]string, err error) {
	lock, err := s.readLock()
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	for _, img := range s.images() {
		img.Pin = lock.Images[img.Ref]
	}
	if k := s.Plan.VM.Kernel; k != nil {
		k.KernelPin = lock.Kernels[k.Ref]
	}
	if key := s.agentKey(); key != "" {
		s.Plan.Agent.Install.Pin = lock.Agents[key]
	}
	s.pinRecipe(ctx)
	_, _ = s.pinFeatures(ctx, pinKnown, lock, &lockFile{}) // if it fails, they stay as the spec lists them
	unpinned = map[diag.Field]string{}
	s.mirrored = slices.DeleteFunc(s.mirrored, func(p preset) bool {
		_, known := lock.Mirrors[p.name]
		if !known {
			unpinned[p.field] = p.name
		}
		return !known
	})
	// A brokered host that seems out of reach may be one of the mirrors that are unknown.
	if mirrorErr := s.addMirrors(lock.Mirrors); err == nil && len(unpinned) == 0 {
		return unpinned, mirrorErr
	}
	return unpinned, advice.Wrap(err, "write it anew with  agentspec lock")
}

// Strangers lists the files of the workspace that are not as in the revision that s came from, if it came from one.
func (s *Spec) Strangers(ctx context.Context) ([]string, error) {
	if s.past == nil {
		return nil, nil
	}
	g := git.User(s.Workspace)
	changed, err := g.List(ctx, "diff", "-z", "--name-only", "--no-renames", "--no-ext-diff", "--ignore-submodules=none", "--relative", s.past.Commit, "--")
	if err != nil {
		return nil, err
	}
	added, err := g.List(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	return append(changed, added...), err
}

// TrackedPath returns a host path of the spec as every clone sees it: relative to the
// workspace if it was so, and with the symlinks that are part of the repository resolved.
func (s *Spec) TrackedPath(ctx context.Context, path string) string {
	if filepath.IsAbs(path) || strings.HasPrefix(path, "~") {
		return path
	}
	const maxLinks = 40
	at, rest := s.Workspace, strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(at, rest[0])
		rest = rest[1:]
		switch target := s.trackedLink(ctx, next); {
		case target == "" || links == maxLinks:
			at = next
		case filepath.IsAbs(target):
			return strings.Join(append([]string{target}, rest...), "/")
		default:
			links, rest = links+1, append(strings.Split(target, "/"), rest...)
		}
	}
	relative, _ := filepath.Rel(s.Workspace, at) // both are absolute
	return relative
}

// trackedLink returns where a symlink leads, unless git ignores it or it lies outside the repository.
func (s *Spec) trackedLink(ctx context.Context, path string) string {
	if s.past != nil {
		return s.past.Readlink(ctx, path)
	}
	target, err := os.Readlink(path)
	if err != nil {
		return ""
	}
	if listed, _ := git.User(s.Workspace).List(ctx, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", ":(literal)"+path); len(listed) == 0 {
		return ""
	}
	return target
}

// Redirected refuses each host path of a spec from a revision that the work tree
// leads elsewhere than the revision does. The work tree may be a stranger's.
func (s *Spec) Redirected(ctx context.Context, home string) (diags diag.List) {
	if s.past == nil {
		return nil
	}
	check := func(f diag.Field, path string) {
		if link := s.newLink(ctx, spelled(path, s.Workspace, home), 0); path != "" && link != "" {
			diags = append(diags, s.Plan.Source.AtValue(f, fmt.Sprintf("%q leads through the symlink %s, which %s does not have", path, link, s.past.Name), "remove the symlink"))
		}
	}
	for _, m := range s.Plan.Mounts {
		check(m.Field.Key("source"), m.Source)
	}
	for _, secret := range s.Plan.AllSecrets() {
		check(secret.Field.Key("from"), secret.From.File)
	}
	return diags
}

// newLink returns a symlink of the work tree, on the way to an absolute path, that the revision lacks.
func (s *Spec) newLink(ctx context.Context, path string, links int) string {
	const maxLinks = 40 // past which the path leads nowhere
	at, rest := "/", strings.Split(path, "/")
	for i := 0; i < len(rest) && links < maxLinks; i++ {
		next := filepath.Join(at, rest[i])
		target, err := os.Readlink(next)
		if err != nil {
			at = next
			continue
		}
		if fsutil.Within(next, s.past.Top) && s.past.Readlink(ctx, next) != target {
			return next
		}
		if !filepath.IsAbs(target) {
			target = at + "/" + target
		}
		return s.newLink(ctx, strings.Join(append([]string{target}, rest[i+1:]...), "/"), links+1)
	}
	return ""
}
