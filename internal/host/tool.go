package host

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/program"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// Patience is how long a command may take that only asks something, or stops or removes a sandbox.
const Patience = 20 * time.Second

const maxLog = 4 << 10

// A Tool runs a target's argument lists.
type Tool struct {
	Dir string
	Env []string // Env is all that the programs get of the user's environment, besides PATH.
}

// Command prepares a program from its argument list. The program gets none of the terminal's signals.
func (t Tool) Command(ctx context.Context, args []string, out *Log) *exec.Cmd {
	env := append(program.BareEnv(inside.CanaryVariable+"=1"), t.Env...)
	if i := slices.Index(env, artifact.WholeEnvironment); i >= 0 {
		env = program.UserEnv(slices.Delete(env, i, i+1)...)
	}
	cmd := program.Context{Dir: t.Dir, Env: env}.Command(ctx, args[0], args[1:]...)
	cmd.Stderr = out
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = time.Second
	return cmd
}

// Run runs a program and returns its output. Its error is the last line that the program wrote to standard error.
func (t Tool) Run(ctx context.Context, args []string, stdin io.Reader) (string, error) {
	var stderr Log
	cmd := t.Command(ctx, args, &stderr)
	cmd.Stdin = stdin
	out, err := cmd.Output()
	if lines := stderr.Lines(); errors.Is(err, exec.ErrWaitDelay) {
		err = nil
	} else if err != nil && len(lines) > 0 {
		err = errors.New(strings.TrimSpace(lines[len(lines)-1]))
	}
	return string(out), err
}

// Try runs commands and ignores their errors. It is for commands that fail on a sandbox which is gone already.
func (t Tool) Try(lists ...[]string) {
	// A sandbox must be removed even if its directory has been deleted.
	if _, err := os.Stat(t.Dir); t.Dir != "" && errors.Is(err, fs.ErrNotExist) {
		if empty, err := os.MkdirTemp("", "agentspec-cleanup-"); err == nil {
			defer os.RemoveAll(empty)
			t.Dir = empty
		}
	}
	for _, args := range lists {
		if len(args) > 0 {
			ctx, cancel := context.WithTimeout(context.Background(), Patience)
			_, _ = t.Run(ctx, args, nil)
			cancel()
		}
	}
}

// A Log keeps the end of what a program says.
type Log struct {
	mu   sync.Mutex
	data []byte
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.data = append(l.data, p...)
	l.data = l.data[max(0, len(l.data)-maxLog):]
	return len(p), nil
}

// Lines returns the lines that are kept.
func (l *Log) Lines() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.FieldsFunc(string(l.data), func(r rune) bool { return r == '\n' || r == '\r' })
}

// Clear forgets all that has been written.
func (l *Log) Clear() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.data = nil
}
