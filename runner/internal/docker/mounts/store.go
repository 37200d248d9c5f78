package mounts

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agentspec/agentspec/internal/base/lazy"
)

const (
	maxVolumes    = 256
	maxStoreBytes = 16 << 30 // This bounds all the store's files together.
)

var (
	// ErrInUse is wrapped by the error for removing a volume that a container has.
	ErrInUse = errors.New("volume is in use")
	// ErrInvalid is wrapped by the errors for which the request is to blame.
	ErrInvalid = errors.New("invalid mount")
)

var volumeName = lazy.Regexp(`^[a-zA-Z0-9][a-zA-Z0-9_.-]{1,254}$`)

// A Store holds the named volumes of one run. It is safe for concurrent use.
type Store struct {
	dir          string
	limit        int64
	listingLimit int64

	mu           sync.Mutex
	volumes      map[string]*volume
	bytes        int64 // The store's files hold so many.
	listingBytes int64 // The listings of all sets take so many.
	closed       bool
}

// A VolumeInfo describes a named volume.
type VolumeInfo struct {
	Name    string
	Labels  map[string]string
	Created time.Time
	Size    int64 // Size is that of its archive.
	Users   int   // So many containers have it, running or not.
}

type volume struct {
	VolumeInfo
	content *spool        // A volume that no container has had yet has none.
	users   map[*Set]bool // The value says whether that container may write.
}

// NewStore returns a store that keeps its files in dir, which it makes when it first needs it.
// The files have no names there, so they are gone when the process ends.
func NewStore(dir string) *Store {
	return &Store{dir: dir, limit: maxStoreBytes, listingLimit: maxListingBytes, volumes: map[string]*volume{}}
}

// CheckName returns an error if Docker would not take name for a volume.
func CheckName(name string) error {
	if !volumeName().MatchString(name) {
		return fmt.Errorf("%w: %.80q is not a volume's name, which has 2 to 255 letters, digits and _.-; for a bind, give an absolute path", ErrInvalid, name)
	}
	return nil
}

// Create makes a volume, with a random name if name is empty. As in Docker, a volume that exists is returned as it is.
func (s *Store) Create(name string, labels map[string]string) (VolumeInfo, error) {
	if name == "" {
		name = randomName()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	v, err := s.create(name, labels)
	if err != nil {
		return VolumeInfo{}, err
	}
	return v.info(), nil
}

func (s *Store) create(name string, labels map[string]string) (*volume, error) {
	if v := s.volumes[name]; v != nil {
		return v, nil
	}
	if err := CheckName(name); err != nil {
		return nil, err
	}
	if len(s.volumes) >= maxVolumes {
		return nil, fmt.Errorf("%w: a run has at most %d volumes; remove some with  docker volume rm", ErrInvalid, maxVolumes)
	}
	v := &volume{VolumeInfo: VolumeInfo{Name: name, Labels: maps.Clone(labels), Created: time.Now()}, users: map[*Set]bool{}}
	s.volumes[name] = v
	return v, nil
}

func randomName() string {
	var random [32]byte
	rand.Read(random[:])
	return hex.EncodeToString(random[:])
}

func (v *volume) info() VolumeInfo {
	info := v.VolumeInfo
	info.Labels = maps.Clone(info.Labels)
	info.Users = len(v.users)
	if v.content != nil {
		info.Size = v.content.size
	}
	return info
}

// Get returns a volume, and whether it exists.
func (s *Store) Get(name string) (VolumeInfo, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := s.volumes[name]
	if v == nil {
		return VolumeInfo{}, false
	}
	return v.info(), true
}

// List returns all volumes, by name.
func (s *Store) List() []VolumeInfo {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []VolumeInfo
	for _, v := range s.volumes {
		all = append(all, v.info())
	}
	slices.SortFunc(all, func(a, b VolumeInfo) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// Remove deletes a volume. Its error wraps [fs.ErrNotExist] or [ErrInUse].
func (s *Store) Remove(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := s.volumes[name]
	if v == nil {
		return fmt.Errorf("no such volume: %.255s: %w", name, fs.ErrNotExist)
	}
	if len(v.users) > 0 {
		return fmt.Errorf("remove %s: %w; remove its containers first", name, ErrInUse)
	}
	delete(s.volumes, name)
	v.content.releaseLocked()
	return nil
}

// Close deletes all volumes.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, v := range s.volumes {
		v.content.releaseLocked()
		v.content = nil
	}
	clear(s.volumes)
	_ = os.Remove(s.dir) // It may never have been made.
}
