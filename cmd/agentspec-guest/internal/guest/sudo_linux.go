package guest

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/cmd/agentspec-guest/internal/sudo"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// The guest reads nothing from sudo. It only holds the socket, and starts a server on that when someone connects.
// The server is confined as root is, so to take it over gains no more than to ask it.

// sudoDir comes first in the PATH where sudo cannot be put among the image's programs.
const sudoDir = inside.GuestDir + "/bin"

// serverPause keeps a server that cannot last from being started without end.
const serverPause = 50 * time.Millisecond

type sudoState struct {
	listening atomic.Bool
	needsPath atomic.Bool
}

// offerSudo puts the guest in the place of sudo. Unless the order grants that, it only says what to do.
func (g *guest) offerSudo(order channel.Start) error {
	if g.hosted() || order.AsRoot || order.Service != nil {
		return nil
	}
	g.rootWatch.reset(order.Unkept)
	self, err := os.Executable()
	if err != nil {
		return err
	}
	found, shadowed := linkSudo(self, filepath.SplitList(sudo.Variable(order.Env, "PATH")), order.Places)
	if shadowed || order.Sudo && !found {
		if err := link(sudoDir+"/sudo", self); err != nil {
			return err
		}
		g.sudo.needsPath.Store(true)
	}
	if !order.Sudo {
		return nil
	}
	if err := sudo.Grant(order.Env); err != nil || g.sudo.listening.Swap(true) {
		return err
	}
	listener, err := sudo.Listen()
	if err != nil {
		return err
	}
	// It has no variable of the order's, since those may be prepare's secrets.
	server := channel.Process{
		Env: []string{"GOMAXPROCS=1"}, Dir: "/", User: order.User, Home: order.Home,
		Pids: order.Pids, SharesPids: true, AsRoot: true, Again: true, Beside: true,
	}
	go g.keepSudoServer(listener, server)
	return nil
}

// linkSudo replaces each sudo of the image, and adds one if there is none. It reports whether
// a search of path now finds the guest, or finds a program that could not be replaced.
func linkSudo(self string, path, places []string) (found, shadowed bool) {
	usual := []string{"/usr/local/bin", "/usr/bin", "/bin"}
	// In a mount or a volume, the link would outlast the sandbox.
	place := func(dir string) bool { return inImage(dir, places) && link(dir+"/sudo", self) == nil }
	for _, dir := range slices.Concat(path, usual) {
		if _, err := os.Lstat(dir + "/sudo"); err != nil || !filepath.IsAbs(dir) {
			continue
		}
		replaced := place(dir)
		if !found && !shadowed && slices.Contains(path, dir) {
			found = replaced
			shadowed = !replaced
		}
	}
	// This one also comes before a sudo that is installed later.
	if i := slices.IndexFunc(usual, func(dir string) bool { return slices.Contains(path, dir) }); i >= 0 && place(usual[i]) {
		found = true
	}
	return found, shadowed
}

// keepSudoServer starts the server whenever someone waits for it. Any process can kill it, and each step of prepare does.
func (g *guest) keepSudoServer(listener *os.File, server channel.Process) {
	fd := int(listener.Fd())
	for {
		if _, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, -1); errors.Is(err, unix.EINTR) {
			continue
		}
		g.admitRoot()
		if err := g.runSudoServer(listener, server); err != nil {
			sudo.TurnAway(fd, err)
		}
		time.Sleep(serverPause)
	}
}

func (g *guest) runSudoServer(listener *os.File, server channel.Process) error {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	server.Command = []string{inside.Guest, sudo.ServerMode}
	c, exit := g.start(server, [3]*os.File{listener, null, null}, syscall.SysProcAttr{Setsid: true})
	if exit != nil {
		return errors.New(exit.Failure)
	}
	<-c.ended
	if c.status < channel.StatusSignal {
		return errors.New("its server has failed, perhaps at limits.pids")
	}
	return nil
}

// Become replaces this process with a command, which it finds as a shell does.
func Become(args []string) (int, error) {
	if len(args) == 0 {
		return 0, errors.New("become needs a command")
	}
	exit := execute(args, os.Environ())
	return int(exit.Status), errors.New(exit.Failure)
}
