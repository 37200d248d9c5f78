package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/base/program"
	"github.com/agentspec/agentspec/runner"
)

// A run that goes to the background is a second agentspec with the same arguments. It keeps the
// terminal for its questions and its progress until the command has begun, and then says so on a pipe.
const (
	detachedVariable = "AGENTSPEC_DETACHED"
	detachedPipe     = 3
)

// isDetached reports whether this is the background process. It unsets the variable, so only the first call can be true.
func isDetached() bool {
	if _, is := os.LookupEnv(detachedVariable); !is {
		return false
	}
	syscall.CloseOnExec(detachedPipe)
	return os.Unsetenv(detachedVariable) == nil
}

// startDetached returns once the run has begun, having printed its name, or as the second process fails.
func startDetached(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	begun, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	here, err := os.Getwd()
	if err != nil {
		return err
	}
	second := program.Context{Dir: here, Env: program.UserEnv(detachedVariable + "=1"), SecretArgs: true}
	cmd := second.Command(context.WithoutCancel(ctx), self, os.Args[1:]...)
	cmd.Stdin = os.Stdin
	cmd.Stderr = os.Stderr
	cmd.ExtraFiles = []*os.File{theirs}
	if err := errors.Join(cmd.Start(), theirs.Close()); err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, func() { _ = cmd.Process.Signal(syscall.SIGTERM) })
	defer stop()
	name, _ := io.ReadAll(begun)
	if len(name) == 0 {
		_ = cmd.Wait() // it has said why
		return exitStatus(max(cmd.ProcessState.ExitCode(), 1))
	}
	fmt.Println(string(name))
	if isTerminal(os.Stderr) {
		labelled("next", fmt.Sprintf("agentspec attach %[1]s  or  agentspec wait %[1]s  or  agentspec stop %[1]s", name))
	}
	return nil
}

// leaveTerminal detaches the background process from the terminal, and sends the run's name to the first process.
func leaveTerminal(info runner.Info) {
	_, _ = syscall.Setsid() // it leads no process group, so this cannot fail
	if null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0); err == nil {
		for fd := range 3 {
			_ = unix.Dup2(int(null.Fd()), fd)
		}
		null.Close()
	}
	pipe := os.NewFile(detachedPipe, "begun")
	fmt.Fprint(pipe, info.Name)
	pipe.Close()
}
