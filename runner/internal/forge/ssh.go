package forge

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"

	"github.com/agentspec/agentspec/internal/base/git"
)

// An sshWay runs the user's own ssh, with their keys, agent and known hosts.
//
// HTTP has no session, so each request has a connection of its own. The server begins each with its refs,
// which are the answer to the first request and are dropped from the later ones.
type sshWay struct{ remote git.Remote }

func (w sshWay) refs(c *call) (io.ReadCloser, error) {
	s, err := w.start(c, fmt.Sprintf("%s '%s'", c.service, w.remote.ServerPath()))
	if err != nil {
		return nil, err
	}
	return piped(s, func(to io.Writer) error {
		if _, err := io.WriteString(to, packet("# service="+string(c.service)+"\n")+flush); err != nil {
			return err
		}
		return copySection(to, s.output)
	}), nil
}

func (w sshWay) exchange(c *call, request io.Reader, _ int64) (io.ReadCloser, error) {
	s, err := w.start(c, fmt.Sprintf("%s '%s'", c.service, w.remote.ServerPath()))
	if err != nil {
		return nil, err
	}
	return piped(s, func(to io.Writer) error {
		if err := copySection(io.Discard, s.output); err != nil {
			return err
		}
		// git sends all of a request before it reads. The server may answer meanwhile, and must not wait for that to be read.
		sent := make(chan error, 1)
		go func() { sent <- s.send(request) }()
		early := &earlyAnswer{sent: sent, to: to}
		if _, err := io.Copy(early, s.output); err != nil && !errors.Is(err, syscall.ECONNRESET) {
			return err
		}
		return early.pass()
	}), nil
}

// maxEarlyAnswer bounds what a server may say before it has the whole request.
const maxEarlyAnswer = 16 << 20

// An earlyAnswer holds back what is written to it until the request has been sent.
type earlyAnswer struct {
	sent <-chan error // nil once it has been
	held bytes.Buffer
	to   io.Writer
}

func (e *earlyAnswer) Write(p []byte) (int, error) {
	if e.sent == nil {
		return e.to.Write(p)
	}
	e.held.Write(p)
	if len(e.sent) == 0 && e.held.Len() < maxEarlyAnswer {
		return len(p), nil
	}
	return len(p), e.pass()
}

// pass waits for the request to be sent, and writes what was held back.
func (e *earlyAnswer) pass() error {
	if e.sent == nil {
		return nil
	}
	err := <-e.sent
	e.sent = nil
	if err != nil && e.held.Len() == 0 { // Otherwise the answer says why the server stopped reading.
		return err
	}
	_, err = e.held.WriteTo(e.to)
	return err
}

func (w sshWay) lfs(c *call, operation string) (action lfsAction, err error) {
	s, err := w.start(c, fmt.Sprintf("git-lfs-authenticate %s %s", w.remote.ServerPath(), operation))
	if err != nil {
		return lfsAction{}, err
	}
	defer s.Close()
	if json.NewDecoder(io.LimitReader(s.output, maxBatch)).Decode(&action) != nil {
		return lfsAction{}, errors.New("the server's git-lfs-authenticate gave no address")
	}
	if action.Href == "" {
		action.Href = strings.TrimSuffix(c.url(), ".git") + ".git/info/lfs"
	}
	return action, nil
}

// piped returns what produce writes. Closing that ends the session.
func piped(s *session, produce func(io.Writer) error) io.ReadCloser {
	r, w := io.Pipe()
	go func() { w.CloseWithError(produce(w)) }()
	return struct {
		io.Reader
		io.Closer
	}{r, closer(func() error { return errors.Join(r.Close(), s.Close()) })}
}

type closer func() error

func (c closer) Close() error { return c() }
