package guest

import (
	"errors"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/channel"
)

// children reaps every process that ends, since the first process of a sandbox inherits all orphans.
type children struct {
	mu      sync.Mutex
	running map[int]*child
	spared  int // the relay, which carries the channel
}

// A child is a command, and the leader of its process group.
type child struct {
	pid    int
	status int // as a shell's, once it has ended
	ended  chan struct{}
}

func (c *child) signal(sig unix.Signal) {
	select {
	case <-c.ended:
	default:
		_ = unix.Kill(-c.pid, sig)
	}
}

func adoptChildren() *children {
	all := &children{running: map[int]*child{}}
	changed := make(chan os.Signal, 1)
	signal.Notify(changed, unix.SIGCHLD)
	go func() {
		for range changed {
			for all.reap() {
			}
		}
	}()
	return all
}

func (all *children) reap() (more bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	var status unix.WaitStatus
	pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WUNTRACED, nil)
	switch c := all.running[pid]; {
	case c == nil:
	case !status.Exited() && !status.Signaled():
		// No shell stands above the command, so after Ctrl-Z nothing else could wake it.
		c.signal(unix.SIGCONT)
	default:
		if c.status = status.ExitStatus(); status.Signaled() {
			c.status = channel.StatusSignal + int(status.Signal())
		}
		delete(all.running, pid)
		close(c.ended)
	}
	return pid > 0 || errors.Is(err, unix.EINTR)
}

func (all *children) fork(program string, args []string, attr *syscall.ProcAttr) (*child, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	pid, err := syscall.ForkExec(program, args, attr)
	if err != nil {
		return nil, err
	}
	all.running[pid] = &child{pid: pid, ended: make(chan struct{})}
	return all.running[pid], nil
}

func (all *children) killGroups() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, c := range all.running {
		c.signal(unix.SIGKILL)
	}
}

func (all *children) spare(pid int) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.spared = pid
}

// killSandbox kills every other process. Only the first process of a PID namespace may call it.
func (all *children) killSandbox() {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.spared == 0 {
		_ = unix.Kill(-1, unix.SIGKILL)
		return
	}
	_ = unix.Kill(-1, unix.SIGSTOP) // so that none forks meanwhile
	entries, _ := os.ReadDir("/proc")
	for _, e := range entries {
		if pid, err := strconv.Atoi(e.Name()); err == nil && pid != 1 && pid != all.spared {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
	_ = unix.Kill(-1, unix.SIGCONT)
}

// underSeatbelt reports whether this process may not signal its parent, the runner, although that is the same user.
func underSeatbelt() bool {
	parent := os.Getppid()
	return runtime.GOOS == "darwin" && parent > 1 && errors.Is(unix.Kill(parent, 0), unix.EPERM)
}

// killConfined tries every process id, since a profile shows no list of them. macOS's kill(-1) would include the guest.
func (g *guest) killConfined() {
	const maxPID = 99_999
	for _, sig := range []unix.Signal{unix.SIGSTOP, unix.SIGKILL} {
		for pid, self := 2, os.Getpid(); g.confined && pid <= maxPID; pid++ {
			if pid != self {
				_ = unix.Kill(pid, sig)
			}
		}
	}
}
