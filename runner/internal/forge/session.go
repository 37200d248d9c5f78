package forge

import (
	"bufio"
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
)

// maxSessions bounds the processes that a sandbox can have started on the host. Further requests wait.
const maxSessions = 8

// sshOptions have ssh ask nothing, trust no host that the user does not know, and carry nothing but the one command.
var sshOptions = []string{
	"BatchMode=yes", "StrictHostKeyChecking=yes", "ConnectTimeout=30", "ServerAliveInterval=30",
	"ForwardAgent=no", "ForwardX11=no", "ClearAllForwardings=yes", "PermitLocalCommand=no", "RequestTTY=no", "SendEnv=GIT_PROTOCOL",
}

// A session is one command on a server.
type session struct {
	conn   net.Conn
	output *bufio.Reader
	cmd    *exec.Cmd
	stop   context.CancelFunc
	errors lastLine
}

// start runs a command on the server, and returns once that has begun to answer.
func (w sshWay) start(c *call, command string) (*session, error) {
	var args []string
	for _, option := range sshOptions {
		args = append(args, "-o", option)
	}
	if w.remote.Port != "" {
		args = append(args, "-p", w.remote.Port)
	}
	destination := strings.TrimPrefix(w.remote.User+"@"+w.remote.Host, "@")
	select {
	case c.sessions <- struct{}{}:
	case <-c.ctx.Done():
		return nil, c.ctx.Err()
	}
	ctx, stop := context.WithCancel(c.ctx)
	context.AfterFunc(ctx, func() { <-c.sessions })
	s := &session{stop: stop, cmd: c.user.SSH(ctx, c.protocol, append(args, destination, command)...)}
	if err := s.connect(c.link); err != nil {
		stop()
		return nil, unusable("SSH", err.Error())
	}
	if _, err := s.output.Peek(1); err != nil {
		s.wait()
		return nil, unusable("SSH", text.Clip(s.errors.String(), 200))
	}
	return s, nil
}

// connect starts ssh, with a socket for its input and output so that the link can count and cut what passes.
func (s *session) connect(link Link) error {
	pair, err := fsutil.SocketPair(syscall.SOCK_STREAM)
	if err != nil {
		return err
	}
	ours := os.NewFile(uintptr(pair[0]), "ssh")
	defer ours.Close()
	theirs := os.NewFile(uintptr(pair[1]), "ssh")
	defer theirs.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return err
	}
	if s.conn, err = link.Adopt(conn); err != nil {
		return err
	}
	s.output = bufio.NewReader(s.conn)
	s.cmd.Stdin = theirs
	s.cmd.Stdout = theirs
	s.cmd.Stderr = &s.errors
	s.cmd.WaitDelay = time.Second // A shared connection of the user's outlives the command, and keeps its streams.
	if err := s.cmd.Start(); err != nil {
		s.conn.Close()
		return err
	}
	return nil
}

// send writes a whole request, and then the end of the input. If it cannot, it ends the session.
func (s *session) send(request io.Reader) error {
	if _, err := io.Copy(s.conn, request); err != nil {
		s.stop()
		return err
	}
	return s.conn.(interface{ CloseWrite() error }).CloseWrite()
}

// wait gives ssh a moment to end by itself, and so to say why it did.
func (s *session) wait() {
	s.conn.Close()
	impatient := time.AfterFunc(time.Second, s.stop)
	defer impatient.Stop()
	defer s.stop()
	_ = s.cmd.Wait() // A server that is left in the middle of a fetch fails.
}

func (s *session) Close() error {
	s.stop()
	s.wait()
	return nil
}

// A lastLine keeps the last line of what is written to it. The lines before it can name files of the host.
type lastLine struct{ tail []byte }

func (l *lastLine) Write(p []byte) (int, error) {
	l.tail = append(l.tail, p...)
	l.tail = l.tail[max(0, len(l.tail)-1024):]
	return len(p), nil
}

func (l *lastLine) String() string {
	all := strings.TrimSpace(string(l.tail))
	if all == "" {
		return "the server said nothing"
	}
	return strings.TrimSuffix(all[strings.LastIndexAny(all, "\r\n")+1:], ".")
}
