// Package exposure says which paths of the host no sandbox may be shown, whatever has been approved.
//
// The compiler asks it about a spec's mounts, and the runner asks again before it starts a sandbox.
package exposure

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// A Refusal says why a path cannot be mounted, and what to do instead. The zero value refuses nothing.
type Refusal struct{ Problem, Hint string }

// Refuses reports whether there is a problem.
func (r Refusal) Refuses() bool { return r.Problem != "" }

// A Host names what no mount may expose or change. All paths are real ones.
type Host struct {
	Home      string
	Workspace string
	Own       []string // agentspec's configuration, state and cache
	Repos     []string // the git directories that the workspace belongs to
	Programs  []string // agentspec's executables
}

// Mount judges the real path of a mount's source by what it is on this host. Directories
// are compared by identity, since a disk can have several names for one.
func (h Host) Mount(source string, mode plan.Mode) Refusal {
	switch {
	case fsutil.Inside(h.Home, source):
		return holdsHome
	case fsutil.Inside(h.Workspace, source):
		return holdsWorkspace
	case fsutil.Inside(source, h.Workspace) && mode != plan.ReadOnly:
		return writesWorkspace
	}
	for _, own := range h.Own {
		if fsutil.Intersect(own, source) {
			return Refusal{"agentspec keeps its approvals, runs or images there", narrower}
		}
	}
	for _, repo := range h.Repos {
		if fsutil.Intersect(repo, source) {
			return Refusal{"it exposes this repository's git directory", narrower}
		}
	}
	for _, program := range h.Programs {
		if mode == plan.ReadWrite && fsutil.Inside(program, source) {
			return Refusal{"the agent could replace agentspec itself", readOnly}
		}
	}
	return wellKnown(source, h.Home, mode, fsutil.Inside)
}

// Socket refuses a source that is a socket or a named pipe. Either leads to a process of
// the host, even through a read-only mount. The error is for a source that cannot be read.
func Socket(source string) (Refusal, error) {
	info, err := os.Stat(source)
	if err != nil {
		return Refusal{}, err
	}
	return channel(source, info.Mode()), nil
}

// SocketWithin is [Socket], and searches all that a directory holds.
func SocketWithin(source string) (found Refusal, err error) {
	if _, err := os.Stat(source); err != nil {
		return Refusal{}, err
	}
	err = filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			return nil // gone, or as closed to the sandbox as it is to its user
		} else if err != nil {
			return err
		}
		if found = channel(path, entry.Type()); found.Refuses() {
			return fs.SkipAll
		}
		return nil
	})
	return found, err
}

func channel(path string, mode fs.FileMode) Refusal {
	switch {
	case mode&fs.ModeSocket != 0:
		return Refusal{path + " is a socket", socketHint}
	case mode&fs.ModeNamedPipe != 0:
		return Refusal{path + " is a named pipe", socketHint}
	}
	return Refusal{}
}
