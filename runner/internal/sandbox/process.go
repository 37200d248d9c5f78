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
	return strings.FieldsFunc(string(l.data), func(r rune) bool { return r == '\n' || r == '\r' })
}

// Remove ends the sandbox in dir if it is still running, and removes what its runtime left.
func Remove(dir string, c artifact.Commands) {
	Tool{dir, c.HostEnv}.try(append([][]string{c.Stop}, c.Cleanup...)...)
}

// A process is a running runtime.
type process struct {
	tool     Tool
	commands artifact.Commands
	cmd      *exec.Cmd
	conn     net.Conn
	log      log
	ended    chan struct{}
}

// startProcess makes the process's standard input and output the channel, unless that is on vsock.
func startProcess(dir string, c artifact.Commands, vsock bool) (*process, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	p := &process{tool: Tool{dir, c.HostEnv}, commands: c, conn: ours, ended: make(chan struct{})}
	p.cmd = p.tool.command(context.Background(), c.Start, &p.log)
	if p.cmd.Stdout = &p.log; !vsock {
		p.cmd.Stdin, p.cmd.Stdout = theirs, theirs
	}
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
	if only := len(p.commands.Stop) == 0; force || only || !p.endsWithin(exitPatience) {
		if p.tool.try(p.commands.Stop); only || !p.endsWithin(exitPatience) {
			_ = p.cmd.Process.Kill()
			<-p.ended
		}
	}
	if !p.cmd.ProcessState.Success() { // otherwise the runtime has cleaned up after itself
		p.tool.try(p.commands.Cleanup...)
	}
}

// wasKilled reports whether the sandbox as a whole died of SIGKILL.
func (p *process) wasKilled() bool {
	if !p.endsWithin(exitPatience) {
		return false
	}
	status, _ := p.cmd.ProcessState.Sys().(syscall.WaitStatus)
	return status.Signaled() && status.Signal() == syscall.SIGKILL || status.ExitStatus() == channel.StatusSignal+int(syscall.SIGKILL)
}
