// Package sweep clears up after a sandbox that has no namespace of processes to end with it.
// It runs on the host, as a mode of agentspec-guest.
package sweep

import (
	"bytes"
	"errors"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

const maxRounds = 100

// A process is one of the user's.
type process struct {
	pid         int
	environment []byte // its first, which may follow its arguments
	orphan      bool
	dir         func() string // where it works
}

// belongsTo reports whether a process is a sandbox's. macOS withholds the environment of Apple's own programs, so one of
// those counts if it works in one of the sandbox's directories and has lost its parent, unlike a shell that the user has there.
func (p process) belongsTo(root inside.Root, temps []string) bool {
	variables := append([]byte{0}, p.environment...)
	if bytes.Contains(variables, []byte("\x00"+inside.WorkspaceVariable+"="+root.Path(inside.Workspace)+"\x00")) {
		return true
	}
	withheld := !bytes.Contains(variables, []byte("\x00PATH="))
	if !withheld || !p.orphan {
		return false
	}
	dir := p.dir()
	return fsutil.Within(dir, string(root)) || slices.ContainsFunc(temps, func(temp string) bool { return fsutil.Within(dir, temp) })
}

// Main takes a hosted sandbox's root, and any temporary directory that it has elsewhere. It kills the sandbox's
// processes, and removes its temporary files, which may include secrets.
func Main(args []string) (int, error) {
	if len(args) == 0 || slices.ContainsFunc(args, func(dir string) bool { return !filepath.IsAbs(dir) }) {
		return 0, errors.New("usage: sweep ROOT [TEMP]")
	}
	root := inside.Root(args[0])
	temps := args[1:]
	for round, found := 0, true; found && round < maxRounds; round++ { // one may fork before it dies
		found = false
		for _, p := range processes() {
			if p.belongsTo(root, temps) && unix.Kill(p.pid, unix.SIGKILL) == nil {
				found = true
			}
		}
	}
	var failures []error
	for _, temp := range append([]string{root.Path("/tmp")}, args[1:]...) {
		failures = append(failures, fsutil.RemoveAll(temp))
	}
	return 0, errors.Join(failures...)
}
