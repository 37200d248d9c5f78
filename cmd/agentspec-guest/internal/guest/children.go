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

	"github.com/agentspec/agentspec/internal/wire/channel"
)

// children reaps every process that ends, since the first process of a sandbox inherits all orphans.
type children struct {
	mu      sync.Mutex
	running map[int]*child
	spared  int // the relay, which carries the channel

	tracer  *tracer
	errands chan func() // for the goroutine that reaps
}

// A child is a command, and the leader of its process group.
type child struct {
	pid    int
	status int // as a shell's, once it has ended
	ended  chan struct{}
	traced bool
}

func (c *child) signal(sig unix.Signal) { c.kill(-c.pid, sig) }

func (c *child) signalLeader(sig unix.Signal) { c.kill(c.pid, sig) }

func (c *child) kill(whom int, sig unix.Signal) {
	select {
	case <-c.ended:
	default:
		_ = unix.Kill(whom, sig)
	}
}

func adoptChildren() *children {
	all := &children{running: map[int]*child{}, tracer: newTracer(), errands: make(chan func())}
	changed := make(chan os.Signal, 1)
	signal.Notify(changed, unix.SIGCHLD)
	go func() {
		for {
			select {
			case errand := <-all.errands:
				errand()
			case <-changed:
				all.reap()
			}
		}
	}()
	return all
}

// onReaper runs f in the goroutine that reaps, and waits for it.
func (all *children) onReaper(f func(*tracer)) {
	done := make(chan struct{})
	all.errands <- func() {
		f(all.tracer)
		close(done)
	}
	<-done
}

// trace has the [tracer] follow c, where it can.
func (all *children) trace(c *child) {
	all.onReaper(func(t *tracer) { c.traced = t.follow(c.pid) == nil })
}

// A change is what wait says of a process, or of a thread that is traced.
type change struct {
	pid    int
	status unix.WaitStatus
}

// collectChanges returns all that wait has to say.
func collectChanges() []change {
	var changes []change
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WUNTRACED, nil)
		if pid > 0 {
			changes = append(changes, change{pid, status})
		} else if !errors.Is(err, unix.EINTR) {
			return changes
		}
	}
}

func (all *children) reap() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, change := range all.tracer.sift(collectChanges()) {
		c := all.running[change.pid]
		switch {
		case c == nil:
		case change.status.Exited():
			all.end(c, change.status.ExitStatus())
		case change.status.Signaled():
			all.end(c, channel.StatusSignal+int(change.status.Signal()))
		default:
			// No shell stands above the command, so after Ctrl-Z nothing else could wake it.
			c.signal(unix.SIGCONT)
		}
	}
}

func (all *children) end(c *child, status int) {
	c.status = status
	delete(all.running, c.pid)
	close(c.ended)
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
