package guest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/cmd/agentspec-guest/internal/addresses"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/handover"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/internal/wire/mailbox"
	"github.com/agentspec/agentspec/internal/wire/tree"
)

// A guest is this process, and what its arguments say of its surroundings.
type guest struct {
	root          inside.Root
	flat          bool
	ownDiscipline bool
	hostsLoopback bool

	confined  bool // it is hosted, and can signal no process but the sandbox's
	oldGVisor bool // see [isOldGVisor]
	children  *children
	line      *handover.Line // nil unless it hands its sockets to the runner
	started   background
	tty       ttyLink
	network   *network // nil until the first command, and on the host's loopback
	mark      atomic.Pointer[tree.Mark]
	sudo      sudoState
	rootWatch rootWatch
}

func newGuest(args []string) (*guest, error) {
	g := &guest{}
	for _, arg := range args {
		// Each stores a constant. QEMU 7.2 can store the wrong result of a comparison, if that store is the first use of a page.
		switch arg {
		case channel.Flat:
			g.flat = true
		case channel.OwnDiscipline:
			g.ownDiscipline = true
		case channel.HostsLoopback:
			g.hostsLoopback = true
		}
		if dir, ok := strings.CutPrefix(arg, channel.RootOption); ok {
			g.root = inside.Root(dir)
		}
	}
	// At its end a command's leftovers are killed with kill(-1), which must never reach a host.
	if !g.hosted() && os.Getpid() != 1 {
		return nil, errors.New("not the first process of a sandbox")
	}
	if !g.hosted() {
		if err := addresses.Configure(); err != nil {
			return nil, fmt.Errorf("cannot give up CAP_NET_ADMIN: %w", err)
		}
	}
	if slices.Contains(args, channel.HandsOver) {
		line, err := handover.Open(handover.Descriptor)
		if err != nil {
			return nil, fmt.Errorf("the runtime has not passed on the line for sockets: %w", err)
		}
		g.line = &line
		go serveDials(line)
	}
	// Catching signals, unlike ignoring them, is not inherited.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGPIPE, unix.SIGABRT)
	g.confined = g.hostsLoopback && underSeatbelt()
	g.oldGVisor = !g.hosted() && isOldGVisor()
	g.children = adoptChildren()
	return g, nil
}

func (g *guest) hosted() bool { return g.root != "" }

// Serve speaks the channel on standard input and output until the runner hangs up.
func Serve(args []string) (int, error) {
	g, err := newGuest(args)
	if err != nil {
		return 0, err
	}
	if slices.Contains(args, channel.OnDisk) {
		stream := mailbox.Open(os.Stdin, mailbox.Machine, nil)
		return 0, g.serve(channel.Conn(stream, stream))
	}
	return 0, g.serve(channel.Conn(os.Stdin, os.Stdout))
}

func (g *guest) serve(stream net.Conn) error {
	defer g.killConfined()
	defer g.children.killGroups()
	config, err := channel.ServerConfig(channel.Version)
	if err != nil {
		return err
	}
	conn, channels, requests, err := ssh.NewServerConn(channel.Buffered(stream), config)
	if err != nil {
		return err
	}
	if r := <-requests; r != nil {
		_ = r.Reply(true, []byte(strings.Join(preflight(r.Payload), "; ")))
	}
	if info, err := os.Stat("/"); err == nil && info.Mode()&0o200 == 0 && !g.hosted() { // as Podman makes it
		_ = os.Chmod("/", 0o755)
	}
	go g.refreshSecrets(requests)
	network := sync.OnceValue(func() error { return g.serveNetwork(conn) })
	for next := range channels {
		switch next.ChannelType() {
		case channel.CommandChannel, channel.FilesChannel:
		case channel.PortChannel:
			go servePort(next)
			continue
		case channel.PublishChannel:
			go servePublished(conn, next)
			continue
		case channel.QueryChannel:
			go serveQuery(next)
			continue
		default:
			_ = next.Reject(ssh.UnknownChannelType, next.ChannelType())
			continue
		}
		ch, requests, err := next.Accept()
		if err != nil {
			return err
		}
		if next.ChannelType() == channel.FilesChannel {
			go ssh.DiscardRequests(requests)
			go g.serveFiles(ch)
			continue
		}
		if err := network(); err != nil {
			return fmt.Errorf("cannot offer the proxy: %w", err)
		}
		go func() {
			defer ch.Close()
			_, _ = ch.SendRequest(channel.ExitRequest, false, ssh.Marshal(g.serveCommand(ch, requests)))
		}()
	}
	return nil
}
