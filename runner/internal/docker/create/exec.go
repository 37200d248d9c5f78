package create

import (
	"errors"

	"github.com/moby/moby/api/types/container"
)

// ParseExec checks the body of POST /containers/ID/exec. Its Env is for [MergeEnv], over the container's.
func ParseExec(body []byte) (container.ExecCreateRequest, error) {
	var e container.ExecCreateRequest
	err := fields{
		"Cmd":          command(&e.Cmd),
		"Env":          checked(&e.Env, checkEnv),
		"User":         checked(&e.User, checkWord),
		"WorkingDir":   checked(&e.WorkingDir, checkDir),
		"Tty":          into(&e.Tty),
		"ConsoleSize":  checked(&e.ConsoleSize, func(size *[2]uint) error { return checkConsoleSize(*size) }),
		"AttachStdin":  into(&e.AttachStdin),
		"AttachStdout": into(&e.AttachStdout),
		"AttachStderr": into(&e.AttachStderr),
		"DetachKeys":   checked(&e.DetachKeys, checkWord),
		"Privileged":   refuse(noPrivileges),

		// Clients repeat these from the path, and from the request that starts the exec.
		"Container": ignore, "containerId": ignore, "Detach": ignore,
	}.readBody(body)
	if err != nil {
		return container.ExecCreateRequest{}, err
	}
	if len(e.Cmd) == 0 {
		return container.ExecCreateRequest{}, errors.New("no exec command specified; give one in Cmd")
	}
	return e, nil
}
