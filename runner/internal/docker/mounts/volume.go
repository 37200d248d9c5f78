package mounts

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"io/fs"
)

// volumeContent returns the files that a volume is to have, for the caller to release.
// It returns nil for other mounts, and for a volume that is empty or needs no copy.
func (s *Set) volumeContent(ctx context.Context, m *attached, container Files) (*spool, error) {
	if m.Kind != Volume || s.staysInSandbox(m) {
		return nil, nil
	}
	if m.volume != nil {
		if saved := s.store.hold(m.volume); saved != nil {
			return saved, nil
		}
	}
	// An anonymous volume has its files only in the sandbox. A named one takes only the image's from there.
	fromImage := !s.used && !m.NoCopy
	ownFiles := s.used && m.volume == nil
	if !fromImage && !ownFiles {
		return nil, nil
	}
	content, files, err := s.store.read(packed(ctx, container, m.target), m.hidden)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if m.volume != nil && len(files) > 1 {
		s.store.seed(m.volume, content)
	}
	return content, nil
}

// saveVolume stores a container's copy. One that is unchanged is not stored, so that it undoes no other container's work.
func (s *Set) saveVolume(ctx context.Context, m *attached, container Files) error {
	content, files, err := s.store.read(packed(ctx, container, m.target), m.hidden)
	if errors.Is(err, fs.ErrNotExist) { // A real mount point could only have been emptied.
		content, files, err = s.store.read(emptyDirectory(0o755), nil)
	}
	if err != nil {
		return err
	}
	defer content.release()
	if files.equal(m.began) {
		return nil
	}
	if err := s.reserve(m, files); err != nil {
		return err
	}
	s.store.replace(m.volume, content)
	m.began = files
	return nil
}

// read puts the archive of a directory in a new file of the store.
func (s *Store) read(from source, hidden []string) (*spool, listing, error) {
	content, err := s.newSpool()
	if err != nil {
		return nil, nil, err
	}
	buffered := bufio.NewWriterSize(content, bufferSize)
	files, err := relay(buffered, from, top, hidden)
	if err == nil {
		err = buffered.Flush()
	}
	if err == nil && files["."].kind != tar.TypeDir {
		err = errors.New("a volume must be a directory, and the container has a file there")
	}
	if err != nil {
		content.release()
		return nil, nil, err
	}
	return content, files, nil
}

// hold returns a volume's content, if it has any, for the caller to release.
func (s *Store) hold(v *volume) *spool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if v.content != nil {
		v.content.holds++
	}
	return v.content
}

// seed gives content to a volume that still has none.
func (s *Store) seed(v *volume, content *spool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if v.content == nil {
		s.replaceLocked(v, content)
	}
}

func (s *Store) replace(v *volume, content *spool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replaceLocked(v, content)
}

func (s *Store) replaceLocked(v *volume, content *spool) {
	if s.volumes[v.Name] != v { // It has been removed.
		return
	}
	v.content.releaseLocked()
	v.content = content
	content.holds++
}
