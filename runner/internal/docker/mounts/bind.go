package mounts

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
)

// A change is a file that a container made or altered.
type change struct {
	header *tar.Header
	offset int64 // Its content begins here in the spool.
}

// A merge brings a container's changes to a bind into the workspace, which the agent may have changed meanwhile.
// Where both wrote a file, the later write stands, as it would on a real bind. A removal never takes the agent's work.
type merge struct {
	began, container, agent listing

	changes []change // Directories come before what they hold.
	content *spool
}

// copyBack gives the workspace what a container changed in a bind.
func (s *Set) copyBack(ctx context.Context, m *attached, container Files) error {
	content, err := s.store.newSpool()
	if err != nil {
		return err
	}
	defer content.release()
	merge := &merge{began: m.began, content: content}
	if err := merge.readContainer(packed(ctx, container, m.target), m.hidden); err != nil {
		return err
	}
	if merge.container.equal(m.began) {
		return nil
	}
	if err := s.reserve(m, merge.container); err != nil {
		return err
	}
	merge.agent, err = walker{}.walk(packed(ctx, s.workspace.Files, m.source))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if now, ok := merge.agent["."]; ok && now.kind != m.began["."].kind {
		return errors.New("its source is no longer the same kind of file")
	}
	if err := merge.apply(ctx, s.workspace.Files, m.source); err != nil {
		return err
	}
	m.began = merge.container
	return nil
}

// readContainer lists the container's copy, and keeps the content of what differs from the start.
func (m *merge) readContainer(from source, hidden []string) (err error) {
	var offset int64
	begin := func(*tar.Header) (io.Writer, error) {
		offset = m.content.size
		return m.content, nil
	}
	end := func(header *tar.Header, e entry) error {
		if e.version == m.began[header.Name].version {
			return m.content.truncate(offset)
		}
		m.changes = append(m.changes, change{header, offset})
		return nil
	}
	m.container, err = walker{hidden: hidden, begin: begin, end: end}.walk(from)
	if errors.Is(err, fs.ErrNotExist) && len(m.container) == 0 { // A real mount point could only have been emptied.
		m.container = listing{".": m.began["."]}
		return nil
	}
	if err == nil && m.container["."].kind != m.began["."].kind {
		return errors.New("the container replaced it with another kind of file")
	}
	return err
}

func (m *merge) apply(ctx context.Context, workspace Files, source string) error {
	for _, name := range m.removals() {
		if err := workspace.Remove(ctx, path.Join(source, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	// The workspace's own parent is out of reach, so a directory is unpacked from within.
	dir, name := source, "."
	if m.began["."].kind != tar.TypeDir {
		dir, name = path.Dir(source), path.Base(source)
	}
	write := func(w io.Writer) error { return m.write(w, name) }
	return pipe(write, func(r io.Reader) error { return workspace.Unpack(ctx, dir, r) })
}

// removals returns the outermost paths that the container removed, or replaced with another kind of file,
// and that hold nothing new of the agent's. It drops them from the agent's listing.
func (m *merge) removals() (outermost []string) {
	kept := map[string]bool{".": true}
	for name, e := range m.agent {
		before, known := m.began[name]
		if known && e.version == before.version && m.container[name].kind != before.kind {
			continue
		}
		for ; !kept[name]; name = path.Dir(name) {
			kept[name] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.agent)) {
		if kept[name] {
			continue
		}
		delete(m.agent, name)
		if kept[path.Dir(name)] {
			outermost = append(outermost, name)
		}
	}
	return outermost
}

// write writes an archive of the changes that stand, whose top entry is called name.
func (m *merge) write(w io.Writer, name string) error {
	archive := tar.NewWriter(w)
	for _, c := range m.changes {
		if !m.stands(c.header) {
			continue
		}
		if err := archive.WriteHeader(moved(c.header, name)); err != nil {
			return err
		}
		if _, err := io.Copy(archive, io.NewSectionReader(m.content.file, c.offset, c.header.Size)); err != nil {
			return err
		}
	}
	return archive.Close()
}

// stands reports whether a change of the container's is to be written.
func (m *merge) stands(header *tar.Header) bool {
	if header.Name == "." && header.Typeflag == tar.TypeDir {
		return false // Entry points often change the mode of their data directory, which here may be the workspace.
	}
	for dir := path.Dir(header.Name); dir != "."; dir = path.Dir(dir) {
		if e, ok := m.agent[dir]; ok && e.kind != tar.TypeDir {
			return false // The agent has a file or a symlink where the change needs a directory.
		}
	}
	now, exists := m.agent[header.Name]
	if !exists {
		return true
	}
	theirs := m.container[header.Name]
	if now.kind != theirs.kind {
		return false // It would have been removed if it held nothing of the agent's.
	}
	return now.version == m.began[header.Name].version || !now.modified.After(theirs.modified)
}
