package sandbox

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/agentspec/agentspec/internal/inside"
	"github.com/agentspec/agentspec/targets/artifact"
)

// A Tool runs a target's argument lists.
type Tool struct {
	Dir string
	Env []string // all that they get of the user's environment, besides PATH
}

// command prepares one. It gets none of the terminal's signals.
func (t Tool) command(ctx context.Context, args []string, out *log) *exec.Cmd {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = t.Dir, append([]string{"PATH=" + os.Getenv("PATH"), inside.CanaryVariable + "=1"}, t.Env...), out
	if i := slices.Index(cmd.Env, artifact.WholeEnvironment); i >= 0 {
		cmd.Env = append(os.Environ(), slices.Delete(cmd.Env, i, i+1)...)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = time.Second
	return cmd
}

// Run returns the output of one. Its error is the last line that the program said.
func (t Tool) Run(ctx context.Context, args []string, stdin io.Reader) (string, error) {
	var said log
	cmd := t.command(ctx, args, &said)
	cmd.Stdin = stdin
	out, err := cmd.Output()
	if lines := said.lines(); errors.Is(err, exec.ErrWaitDelay) {
		err = nil
	} else if err != nil && len(lines) > 0 {
		err = errors.New(strings.TrimSpace(lines[len(lines)-1]))
	}
	return string(out), err
}

// try is for commands that fail on a sandbox which is gone already.
func (t Tool) try(lists ...[]string) {
	for _, args := range lists {
		if len(args) > 0 {
			ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
			_, _ = t.Run(ctx, args, nil)
			cancel()
		}
	}
}
