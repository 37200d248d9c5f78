package guest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/internal/wire/probe"
)

const defaultName = "agent"

// An entry is what [Enter] is to do.
type entry struct {
	channel.Process
	Confine   bool
	OldGVisor bool // the kernel has the faults that [oldGVisorRules] works round
	Traced    bool // the [tracer] follows the process
	OwnsTTY   bool // the [ttyLink] is for this command
	Binds     bool // descriptor 5 is for [reportBinds]
}

// start runs p by way of [Enter], in a process group of its own. It returns
// once the command itself is running, or else with why it is not.
func (g *guest) start(p channel.Process, stdio [3]*os.File, attr syscall.SysProcAttr) (*child, *channel.Exit) {
	c, report, err := g.spawn(p, stdio, attr)
	if err != nil {
		return nil, new(failure(err))
	}
	defer report.Close()
	var exit channel.Exit
	if data, _ := io.ReadAll(report); ssh.Unmarshal(data, &exit) == nil {
		return nil, &exit
	}
	return c, nil
}

func (g *guest) spawn(p channel.Process, stdio [3]*os.File, attr syscall.SysProcAttr) (c *child, report *os.File, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	if p.Command[0] == inside.Guest {
		p.Command[0] = self
		for _, name := range probe.Variables {
			p.Env = append(p.Env, name+"="+os.Getenv(name))
		}
	}
	if g.flat {
		p.Pids = 0 // the limit would count all of the node's processes that have this user id
	}
	name := cmp.Or(os.Getenv("USER"), defaultName)
	switch {
	case g.hosted():
		err = g.makeHostedDirs(p.Home)
	case p.Service != nil:
		name, err = g.encloseService(&p, &attr)
	default:
		name, err = g.enclose(p, &attr)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("cannot set up the sandbox's user: %w", err)
	}
	if !slices.ContainsFunc(p.Env, func(e string) bool { return strings.HasPrefix(e, "USER=") }) {
		p.Env = append(p.Env, "USER="+name)
	}
	if p.Terminal != nil {
		p.Env = withAbilities(p.Env, p.Abilities)
	}
	orderR, orderW, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer orderW.Close()
	report, reportW, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	files := []uintptr{stdio[0].Fd(), stdio[1].Fd(), stdio[2].Fd(), orderR.Fd(), reportW.Fd()}
	watchesBinds := g.network != nil && !g.hosted()
	if watchesBinds {
		binds, err := g.network.watchBinds()
		if err != nil {
			return nil, nil, err
		}
		defer binds.Close()
		files = append(files, binds.Fd())
	}
	program := self
	if !g.hosted() {
		program = "/proc/self/exe" // The agent can put another file at any path, and this one starts unconfined.
	}
	c, err = g.children.fork(program, []string{os.Args[0], enterMode}, &syscall.ProcAttr{
		Env:   []string{"GOMAXPROCS=1"},
		Files: files,
		Sys:   &attr,
	})
	if err := errors.Join(err, orderR.Close(), reportW.Close()); err != nil {
		return nil, nil, fmt.Errorf("cannot make the command's process and its user namespace: %w", err)
	}
	ownsTTY, err := g.tty.admit(p, c.pid)
	if err != nil {
		report.Close()
		return nil, nil, fmt.Errorf("cannot make /dev/tty: %w", err)
	}
	if g.oldGVisor {
		g.children.trace(c)
	}
	order := entry{Process: p, Confine: !g.hosted(), OldGVisor: g.oldGVisor, Traced: c.traced, OwnsTTY: ownsTTY, Binds: watchesBinds}
	return c, report, channel.Write(orderW, order)
}

// makeHostedDirs makes the directories that a hosted command has in the place of an image's.
func (g *guest) makeHostedDirs(home string) error {
	if err := os.MkdirAll(home, 0o700); err != nil {
		return err
	}
	return os.MkdirAll(g.root.Path("/tmp"), 0o700)
}

// wait returns a command's status, having killed what it left behind unless it ran beside another.
func (g *guest) wait(c *child, p channel.Process) int {
	kill := g.children.killSandbox
	if g.hosted() {
		kill = func() { _ = unix.Kill(-c.pid, unix.SIGKILL); g.killConfined() }
	}
	if !p.Beside {
		defer kill()
		defer g.started.stop()
	}
	var timeUp <-chan time.Time
	if p.Limit > 0 {
		timeUp = time.After(p.Limit)
	}
	select {
	case <-c.ended:
		return c.status
	case <-timeUp:
		return channel.StatusTimeLimit
	}
}
