// Package sandbox starts a target's argument lists and talks to the guest within.
// It knows no target by name.
package sandbox

import (
	"context"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/agentspec/agentspec/internal/channel"
	"github.com/agentspec/agentspec/targets/artifact"
)

const (
	commandTimeout = 20 * time.Second // for Stop and Cleanup
	exitPatience   = 3 * time.Second  // for a runtime to end by itself
	socketBuffer   = 1 << 20
	maxLog         = 4 << 10
)

// A log keeps the end of what a runtime says.
type log struct {
	mu   sync.Mutex
	data []byte
}

func (l *log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.data = append(l.data, p...)
	l.data = l.data[max(0, len(l.data)-maxLog):]
	return len(p), nil
}

func (l *log) lines() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.FieldsFunc(string(l.data), func(r rune) bool { return r == '\n' })
}

// command prepares one of a target's argument lists. The runtime gets none of
// the user's environment, and none of the terminal's signals.
func command(ctx context.Context, dir string, args []string, out *log) *exec.Cmd {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, []string{"PATH=" + os.Getenv("PATH")}, out
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = time.Second
	return cmd
}

func runOnce(dir string, args []string) {
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	_ = command(ctx, dir, args, new(log)).Run()
}

// Remove ends the sandbox in dir if it is still running, and removes what its runtime left.
// Both commands fail on a sandbox that is gone already.
func Remove(dir string, c artifact.Commands) {
	runOnce(dir, c.Stop)
	runOnce(dir, c.Cleanup)
}

// A process is a running runtime.
type process struct {
	dir      string
	commands artifact.Commands
	cmd      *exec.Cmd
	conn     net.Conn
	log      log
	ended    chan struct{}
}

func startProcess(dir string, c artifact.Commands) (*process, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	p := &process{dir: dir, commands: c, conn: ours, ended: make(chan struct{})}
	p.cmd = command(context.Background(), dir, c.Start, &p.log)
	p.cmd.Stdin, p.cmd.Stdout = theirs, theirs
	dieWithParent(p.cmd.SysProcAttr)
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // the parent whose death counts is this thread
		defer runtime.UnlockOSThread()
		err := p.cmd.Start()
		if started <- err; err == nil {
			_ = p.cmd.Wait()
			close(p.ended)
		}
	}()
	if err := <-started; err != nil {
		ours.Close()
		return nil, err
	}
	return p, nil
}

// socketPair carries the channel about twice as fast as pipes do under gVisor.
func socketPair() (ours net.Conn, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	for _, fd := range fds {
		_ = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_SNDBUF, socketBuffer) // a smaller one is only slower
	}
	f := os.NewFile(uintptr(fds[0]), "channel")
	defer f.Close()
	ours, err = net.FileConn(f)
	return ours, os.NewFile(uintptr(fds[1]), "channel"), err
}

func (p *process) endsWithin(d time.Duration) bool {
	select {
	case <-p.ended:
		return true
	case <-time.After(d):
		return false
	}
}

// finish hangs up, which ends a guest that behaves, and sees to it that the sandbox is gone.
func (p *process) finish(force bool) {
	p.conn.Close()
	if force || !p.endsWithin(exitPatience) {
		runOnce(p.dir, p.commands.Stop)
		if !p.endsWithin(exitPatience) {
			_ = p.cmd.Process.Kill()
			<-p.ended
		}
	}
	if !p.cmd.ProcessState.Success() { // otherwise the runtime has cleaned up after itself
		runOnce(p.dir, p.commands.Cleanup)
	}
}

// wasKilled reports whether the sandbox as a whole died of SIGKILL.
func (p *process) wasKilled() bool {
	status, _ := p.cmd.ProcessState.Sys().(syscall.WaitStatus)
	return status.Signaled() && status.Signal() == syscall.SIGKILL || status.ExitStatus() == channel.StatusSignal+int(syscall.SIGKILL)
}
