package mounts

import "fmt"

// The runner keeps a listing of each mount that it must save, to tell later what the container has changed.
// A client can bind one large directory thousands of times, so this file bounds those listings together.

const (
	maxListingBytes = 512 << 20
	entryBytes      = 160 // A listing takes about so much for an entry, besides its name and its link.
)

// bytes estimates the memory that a listing takes.
func (l listing) bytes() (total int64) {
	for name, e := range l {
		total += int64(entryBytes + len(name) + len(e.link))
	}
	return total
}

// isSaved reports whether a container's changes to a mount go anywhere.
func (m *attached) isSaved() bool { return !m.ReadOnly && (m.Kind == Bind || m.volume != nil) }

// reserve makes room for files to be what a mount began as. The caller holds s.mu.
func (s *Set) reserve(m *attached, files listing) error {
	more := files.bytes() - m.reserved
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	if more <= 0 || s.released {
		return nil
	}
	if s.store.listingBytes+more > s.store.listingLimit {
		return fmt.Errorf("the writable binds and volumes of the run's containers hold too many files together, whose names "+
			"may take %d MiB; stop a container, or mount a smaller directory, or mount it read-only", maxListingBytes>>20)
	}
	s.store.listingBytes += more
	s.reserved += more
	m.reserved += more
	return nil
}

// dropListings frees the listings of mounts that are not in place. The caller holds s.mu.
func (s *Set) dropListings() {
	for _, m := range s.mounts {
		m.began = nil
		m.reserved = 0
	}
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	s.unreserveLocked()
}

func (s *Set) unreserveLocked() {
	s.store.listingBytes -= s.reserved
	s.reserved = 0
}
