package specfile

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/feature"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/fetch/image"
	"github.com/agentspec/agentspec/internal/fetch/kernel"
	"github.com/agentspec/agentspec/internal/fetch/npm"
	"github.com/agentspec/agentspec/internal/mirror"
)

const (
	lockVersion = 1
	maxLockSize = 4 << 20
	lockAnew    = "write it anew with  agentspec lock"
)

// lockFile is agent.lock, or the user's own lock for a spec.
type lockFile struct {
	Version  int                       `json:"version"`
	Images   map[string]*plan.Pin      `json:"images"`
	Kernels  map[string]plan.KernelPin `json:"kernels,omitempty"`
	Agents   map[string]*plan.AgentPin `json:"agents,omitempty"` // by package and version, as a spec asks for them
	Features map[string]feature.Pin    `json:"features,omitempty"`
	Mirrors  map[string]mirror.Mirror  `json:"mirrors,omitempty"` // by preset
	Private  []plan.Private            `json:"private,omitempty"` // what of the above its author could fetch only with a login
}

// LockPath returns the path of the spec's lock: agent.lock for agent.cue.
func (s *Spec) LockPath() string { return strings.TrimSuffix(s.Path, ".cue") + ".lock" }

// readLock reads the lock from where the spec came from.
func (s *Spec) readLock() (lockFile, error) {
	if s.past != nil {
		return decodeLock(s.past.Label(s.LockPath()), s.past.lock, s.past.lockErr)
	}
	return readLock(s.LockPath())
}

// RemoveLock removes the lock at path, if there is one, unless a later release wrote it.
func RemoveLock(path string) error {
	if _, err := readLock(path); errors.Is(err, fsutil.ErrNewerFormat) {
		return err
	}
	return os.RemoveAll(path)
}

// readLock reads a lock, which is no more trusted than its spec.
func readLock(path string) (lockFile, error) {
	data, err := fsutil.ReadRegular(path, maxLockSize)
	return decodeLock(path, data, err)
}

// decodeLock goes on from the result of reading a lock.
func decodeLock(path string, data []byte, err error) (lockFile, error) {
	if err != nil {
		return lockFile{}, err
	}
	lock, err := fsutil.DecodeJSON[lockFile](path, data, lockVersion)
	if err != nil {
		return lockFile{}, err
	}
	if entry, err := lock.check(); err != nil {
		return lockFile{}, fmt.Errorf("%s is damaged: %s: %w", path, entry, err)
	}
	return lock, nil
}

// check returns an entry that is not well formed, and what is wrong with it.
func (l lockFile) check() (entry string, err error) {
	for ref, pin := range l.Images {
		if err := image.CheckPin(ref, pin); err != nil {
			return ref, err
		}
	}
	for ref, pin := range l.Kernels {
		if err := kernel.CheckPin(pin); err != nil {
			return ref, err
		}
	}
	for key, pin := range l.Agents {
		if err := npm.CheckPin(pin); err != nil {
			return key, err
		}
	}
	for ref, pin := range l.Features {
		if err := image.CheckDigest(ref, pin.Digest); err != nil {
			return ref, err
		}
	}
	for preset, m := range l.Mirrors {
		if _, err := m.Endpoints(preset); err != nil {
			return "preset " + preset, err
		}
	}
	return "", nil
}
