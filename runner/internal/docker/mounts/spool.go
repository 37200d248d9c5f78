package mounts

import (
	"fmt"
	"io"
	"io/fs"
	"os"
)

// A spool is a file of the store. It is written once, and then read by any number of containers.
type spool struct {
	store *Store
	file  *os.File
	size  int64
	holds int // The store's lock guards this.
}

// newSpool returns an empty file, which its caller holds.
func (s *Store) newSpool() (*spool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, fs.ErrClosed
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(s.dir, "")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		file.Close()
		return nil, err
	}
	return &spool{store: s, file: file, holds: 1}, nil
}

// Write appends to the file, and counts against the store's limit.
func (f *spool) Write(data []byte) (int, error) {
	if err := f.grow(int64(len(data))); err != nil {
		return 0, err
	}
	return f.file.WriteAt(data, f.size-int64(len(data)))
}

func (f *spool) grow(n int64) error {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	if n > 0 && f.store.bytes+n > f.store.limit {
		return fmt.Errorf("the run's volumes are at their limit of %d GiB; remove some with  docker volume rm", maxStoreBytes>>30)
	}
	f.store.bytes += n
	f.size += n
	return nil
}

// truncate drops all after the first size bytes.
func (f *spool) truncate(size int64) error {
	if err := f.grow(size - f.size); err != nil {
		return err
	}
	return f.file.Truncate(size)
}

func (f *spool) copyTo(w io.Writer) error {
	_, err := io.Copy(w, io.NewSectionReader(f.file, 0, f.size))
	return err
}

// release ends one hold, and with the last frees the file. A nil spool has nothing to free.
func (f *spool) release() {
	if f == nil {
		return
	}
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	f.releaseLocked()
}

func (f *spool) releaseLocked() {
	if f == nil {
		return
	}
	f.holds--
	if f.holds == 0 {
		f.store.bytes -= f.size
		f.file.Close()
	}
}
