package guest

import (
	"fmt"
	"os"
	"sync"

	"github.com/agentspec/agentspec/internal/wire/channel"
)

// A ttyLink stands in for /dev/tty where gVisor has no such device. It leads to the terminal of the run's command.
//
// No command beside that one may reach this terminal. So once there is one, the link goes by way of /proc/PID/root
// of the run's command. Only a process of the same user namespace may follow that, and each command has its own.
type ttyLink struct {
	mu       sync.Mutex
	terminal string // empty if there is no link
	owner    int    // the process of the run's command
	guarded  bool
	target   string // where the link leads
}

// standIn takes the terminal that the link is for, if the kernel has no /dev/tty. It must be the guest's own terminal.
func (l *ttyLink) standIn(terminal string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.terminal == "" {
		device, err := os.Open("/dev/tty")
		if err == nil {
			device.Close()
			return
		}
	}
	l.terminal = terminal
}

// admit readies the link for a process that is about to become a command. It reports whether the link is for that command.
func (l *ttyLink) admit(p channel.Process, pid int) (bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.Beside {
		l.guarded = true
	}
	if l.terminal == "" {
		return false, nil
	}
	owns := !p.Beside && p.Terminal != nil
	if owns {
		l.owner = pid
	}
	target := l.terminal
	if l.guarded {
		target = fmt.Sprintf("/proc/%d/root%s", l.owner, l.terminal)
	}
	if target == l.target {
		return owns, nil
	}
	// The link is replaced in one step, since the run's command may be opening it.
	const next = "/dev/.tty"
	if err := link(next, target); err != nil {
		return false, err
	}
	if err := os.Rename(next, "/dev/tty"); err != nil {
		return false, err
	}
	l.target = target
	return owns, nil
}
