package control

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/signals"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/internal/terminal"
)

// Dial connects to the server in dir.
func Dial(dir string) (conn *net.UnixConn, err error) {
	err = fsutil.WithShortPath(dir, func(short string) (err error) {
		conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: filepath.Join(short, socketFile)})
		return err
	})
	return conn, err
}

// Stdio is the streams of this process that a session of the client uses.
type Stdio struct {
	terminal.Files
	Clipboard bool // the output may use a terminal's clipboard
}

// Guard returns the writer for untrusted output to w.
func (s Stdio) Guard(w io.Writer) io.Writer {
	if s.Clipboard {
		return w
	}
	return terminal.GuardClipboard(w)
}

// A Client is a connection to a run. It must be closed.
type Client struct{ *ssh.Client }

// Connect returns a Client that lasts no longer than ctx.
func Connect(ctx context.Context, dir string) (Client, error) {
	conn, err := Dial(dir)
	if err != nil {
		return Client{}, err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	c, channels, requests, err := ssh.NewClientConn(conn, "", &ssh.ClientConfig{
		Config:          channel.Config(),
		HostKeyCallback: ssh.InsecureIgnoreHostKey(), // The socket is the user's own.
	})
	if err != nil {
		return Client{}, err
	}
	return Client{ssh.NewClient(c, channels, requests)}, nil
}

func (c Client) ask(request string) error { return c.askWith(request, nil) }

func (c Client) askWith(request string, payload []byte) error {
	ok, why, err := c.SendRequest(request, true, payload)
	switch {
	case err != nil || ok:
		return err
	case string(why) == notRunningReply:
		return ErrNotRunning
	}
	return Refusal(why)
}

// A Refusal is the run's own answer.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Checkpoint has the run record its changes so far.
func (c Client) Checkpoint() error { return c.ask(checkpointRequest) }

// KeepCheckpoint has the run keep a checkpoint, and leave its recorded changes as they were last shown.
func (c Client) KeepCheckpoint() error { return c.ask(keepRequest) }

// CountChanges has the run count its changed files, for its listing.
func (c Client) CountChanges() error { return c.ask(countRequest) }

// Stop asks the run to end, as SIGTERM to its runner does.
func (c Client) Stop() error { return c.ask(stopRequest) }

// Exec runs a command beside the sandbox's own, and returns its status.
func (c Client) Exec(e Exec, stdio Stdio) (int, error) {
	var payload bytes.Buffer
	if err := channel.Write(&payload, e); err != nil {
		return 0, err
	}
	status, err := c.session(argvRequest, payload.Bytes(), stdio, func(keys io.Reader) io.Reader {
		return c.forwardImages(keys, stdio, e.Service)
	})
	if err == nil && status < 0 {
		err = errors.New("the run ended before the command did")
	}
	return status, err
}

// ErrNoConsole is the error for attaching to a run that has no terminal of its own.
var ErrNoConsole = errors.New("it has no console")

// Attach shows the run's console until it ends, or until the user detaches, which it reports.
func (c Client) Attach(stdio Stdio) (detached bool, err error) {
	var left atomic.Bool
	_, err = c.session(attachRequest, nil, stdio, func(keys io.Reader) io.Reader {
		return terminal.UntilDetach(c.forwardImages(keys, stdio, ""), func() {
			left.Store(true)
			c.Close()
		})
	})
	return left.Load(), err
}

// session returns a negative status if it gets none.
func (c Client) session(request string, payload []byte, stdio Stdio, filter func(io.Reader) io.Reader) (int, error) {
	ch, requests, err := c.OpenChannel("session", nil)
	if err != nil {
		return 0, err
	}
	defer ch.Close()
	in := stdio.Input()
	var out io.Writer = stdio.Out
	if stdio.Interactive() {
		t, err := terminal.Open(stdio.In, stdio.Out)
		if err != nil {
			return 0, err
		}
		defer t.Close()
		columns, rows := terminal.Size(stdio.Out)
		in = t
		out = t
		_, _ = ch.SendRequest("pty-req", false, ssh.Marshal(ptyRequest{Columns: columns, Rows: rows}))
	}
	if ok, err := ch.SendRequest(request, true, payload); err != nil || !ok {
		return 0, cmp.Or(err, ErrNoConsole)
	}
	caught := make(chan os.Signal, 4)
	signals.Notify(caught, unix.SIGWINCH, unix.SIGINT)
	defer close(caught)
	defer signal.Stop(caught)
	go func() {
		for sig := range caught {
			if columns, rows := terminal.Size(stdio.Out); sig == unix.SIGWINCH {
				_, _ = ch.SendRequest("window-change", false, ssh.Marshal(windowChange{Columns: columns, Rows: rows}))
			} else {
				_, _ = ch.SendRequest("signal", false, ssh.Marshal(oneString{"INT"}))
			}
		}
	}()
	go func() {
		_, _ = io.Copy(ch, filter(in))
		_ = ch.CloseWrite()
	}()
	var output sync.WaitGroup
	output.Go(func() {
		_, _ = io.Copy(stdio.Guard(out), ch)
		_, _ = io.Copy(io.Discard, ch)
	})
	output.Go(func() { _, _ = io.Copy(stdio.Guard(stdio.Err), ch.Stderr()) })
	status := -1
	for r := range requests {
		if exit := (exitStatus{}); r.Type == "exit-status" && ssh.Unmarshal(r.Payload, &exit) == nil {
			status = int(exit.Status)
		}
	}
	output.Wait()
	return status, nil
}
