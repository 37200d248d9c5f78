// Package sweep clears up after a sandbox that has no namespace of processes to end with it.
// It runs on the host, as a mode of agentspec-guest.
package sweep

import (
	"bytes"
	"errors"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

const maxRounds = 100

// Main takes a hosted sandbox's root. It kills the processes that were started with that
// sandbox's environment, and removes its temporary files, which may include secrets.
func Main(args []string) (int, error) {
	if len(args) != 1 || !filepath.IsAbs(args[0]) {
		return 0, errors.New("usage: sweep ROOT")
	}
	root := inside.Root(args[0])
	mark := []byte("\x00" + inside.WorkspaceVariable + "=" + root.Path(inside.Workspace) + "\x00")
	for round, found := 0, true; found && round < maxRounds; round++ { // one may fork before it dies
		found = false
		for pid, environment := range processes() {
			if bytes.Contains(append([]byte{0}, environment...), mark) && unix.Kill(pid, unix.SIGKILL) == nil {
				found = true
			}
		}
	}
	return 0, fsutil.RemoveAll(root.Path("/tmp"))
}
