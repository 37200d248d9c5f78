// Package control is how the user's other commands reach a run that is going on: an SSH
// server on a socket in the run's directory, which only that user can enter.
//
// It leads into the sandbox and never out of it. Forwarding an agent, X11 or a port of the client's is refused.
package control

import (
	"errors"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/internal/terminal"
)

const (
	socketFile = "control"
	version    = "SSH-2.0-agentspec"

	checkpointRequest = "checkpoint@agentspec"
	keepRequest       = "keep@agentspec"
	countRequest      = "count@agentspec"
	stopRequest       = "stop@agentspec"
	argvRequest       = "argv@agentspec"   // in a session: an Exec, as [channel.Write] frames it
	attachRequest     = "attach@agentspec" // in a session

	notRunningReply = "its command is not running" // the whole payload of a refusal that stands for ErrNotRunning
)

// ErrNotRunning is a run's answer while its command has not begun, or has ended.
var ErrNotRunning = errors.New(notRunningReply)

// An Exec is a command that runs beside the sandbox's own.
type Exec struct {
	Command  []string
	Dir      string // relative to the workspace
	Service  string // in whose sandbox it runs, in the place of the agent's
	Root     bool   // it runs as the pretend root of the agent's sandbox
	Terminal *channel.Size

	Abilities []string // of the client's terminal, as NAME=VALUE
}

// A Run is what a server gives access to.
type Run interface {
	Checkpoint() error
	KeepCheckpoint() error
	CountChanges() error
	Stop()
	Cut(hosts egress.Pattern)
	Refuse(id int) (wasHeld bool)
	// Exec returns the command's channel, as the guest speaks it.
	Exec(Exec) (ssh.Channel, <-chan *ssh.Request, error)
	Dial(port uint16) (net.Conn, error)
	Console() *terminal.Console // nil unless it was started apart from any terminal
}

// Listen serves run in dir until the result is closed.
func Listen(dir string, run Run) (io.Closer, error) {
	_ = os.Remove(filepath.Join(dir, socketFile))
	var l *net.UnixListener
	if err := fsutil.WithShortPath(dir, func(short string) (err error) {
		l, err = net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(short, socketFile)})
		return err
	}); err != nil {
		return nil, err
	}
	l.SetUnlinkOnClose(false)
	go channel.AcceptAll(l.Accept, func(conn net.Conn) { go serve(conn, run) })
	return l, nil
}

// HasSocket reports whether dir still has the socket that [Listen] made.
func HasSocket(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, socketFile))
	return err == nil
}

func serve(conn net.Conn, run Run) {
	defer conn.Close()
	config, err := channel.ServerConfig(version)
	if err != nil {
		return
	}
	config.Config = ssh.Config{} // OpenSSH warns of a server that lacks its newest algorithms
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go func() {
		for r := range requests {
			err := errors.ErrUnsupported
			switch r.Type {
			case checkpointRequest:
				err = run.Checkpoint()
			case keepRequest:
				err = run.KeepCheckpoint()
			case cutRequest:
				run.Cut(egress.Pattern(r.Payload))
				err = nil
			case refuseRequest:
				err = serveRefuse(run, r.Payload)
			case countRequest:
				err = run.CountChanges()
			case stopRequest:
				run.Stop()
				err = nil
			}
			switch {
			case errors.Is(err, ErrNotRunning):
				_ = r.Reply(false, []byte(notRunningReply))
			case err != nil:
				_ = r.Reply(false, []byte(err.Error()))
			default:
				_ = r.Reply(true, nil)
			}
		}
	}()
	for next := range channels {
		switch next.ChannelType() {
		case "session":
			go serveSession(next, run)
		case "direct-tcpip":
			go serveForward(next, run)
		default:
			_ = next.Reject(ssh.Prohibited, "")
		}
	}
}

func serveForward(next ssh.NewChannel, run Run) {
	var to struct {
		Host       string
		Port       uint32
		Origin     string
		OriginPort uint32
	}
	if ssh.Unmarshal(next.ExtraData(), &to) != nil || !egress.Host(to.Host).IsLocal() || to.Port > math.MaxUint16 {
		_ = next.Reject(ssh.Prohibited, "only the sandbox's own loopback can be reached")
		return
	}
	stream, err := run.Dial(uint16(to.Port))
	if err != nil {
		_ = next.Reject(ssh.ConnectionFailed, "nothing listens there")
		return
	}
	ch, requests, err := next.Accept()
	if err != nil {
		stream.Close()
		return
	}
	go ssh.DiscardRequests(requests)
	_ = channel.Splice(ch, stream)
}
