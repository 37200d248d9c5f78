package lock

import (
	"errors"
	"fmt"
	"os"

	"github.com/agentspec/agentspec/compiler/internal/mirror"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/feature"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/fetch/pins"
)

const (
	version    = 1
	relockHint = "write it anew with  agentspec lock"
)

// lockFile is agent.lock, or the user's own lock for a spec.
type lockFile struct {
	Version  int                       `json:"version"`
	Images   map[string]*plan.Pin      `json:"images"`
	Kernels  map[string]plan.KernelPin `json:"kernels,omitempty"`
	Agents   map[string]*plan.AgentPin `json:"agents,omitempty"` // by package and version, as a spec asks for them
	Features map[string]feature.Pin    `json:"features,omitempty"`
	Mirrors  map[string]mirror.Mirror  `json:"mirrors,omitempty"` // by preset
	Private  []plan.Private            `json:"private,omitempty"` // the pins that could be fetched only with a login
}

// readSpecLock reads the lock from where the spec came from.
func readSpecLock(s *spec.Spec) (lockFile, error) { return decode(s.ReadLock()) }

// Remove removes the lock at path, if there is one, unless a later release wrote it.
func Remove(path string) error {
	if _, err := readFile(path); errors.Is(err, fsutil.ErrNewerFormat) {
		return err
	}
	return os.RemoveAll(path)
}

// readFile reads a lock, which is no more trusted than its spec.
func readFile(path string) (lockFile, error) {
	data, err := fsutil.ReadRegular(path, spec.MaxLockSize)
	return decode(path, data, err)
}

// decode parses and checks a lock. It takes the results of reading the file, and passes on their error.
func decode(path string, data []byte, err error) (lockFile, error) {
	if err != nil {
		return lockFile{}, err
	}
	lock, err := fsutil.DecodeJSON[lockFile](path, data, version)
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
		if err := pins.CheckImage(ref, pin); err != nil {
			return ref, err
		}
	}
	for ref, pin := range l.Kernels {
		if err := pins.CheckKernel(pin); err != nil {
			return ref, err
		}
	}
	for key, pin := range l.Agents {
		if err := pins.CheckAgent(pin); err != nil {
			return key, err
		}
	}
	for ref, pin := range l.Features {
		if err := pins.CheckDigestOf(ref, pin.Digest); err != nil {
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
