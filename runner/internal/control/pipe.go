package control

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/terminal"
)

// Pipe runs a command beside the sandbox's own, with no terminal. Unless it exits 0, the error has what it said.
func (c Client) Pipe(e Exec, in io.Reader, out io.Writer) error {
	var payload bytes.Buffer
	if err := channel.Write(&payload, e); err != nil {
		return err
	}
	ch, requests, err := c.OpenChannel("session", nil)
	if err != nil {
		return err
	}
	defer ch.Close()
	if ok, err := ch.SendRequest(argvRequest, true, payload.Bytes()); err != nil || !ok {
		return cmp.Or(err, ErrNotRunning)
	}
	go func() {
		_, _ = io.Copy(ch, in)
		_ = ch.CloseWrite()
	}()
	var said []byte
	var writeErr error
	var output sync.WaitGroup
	output.Go(func() {
		if _, writeErr = io.Copy(out, ch); writeErr != nil {
			ch.Close()
			_, _ = io.Copy(io.Discard, ch)
		}
	})
	output.Go(func() {
		said, _ = io.ReadAll(io.LimitReader(ch.Stderr(), 500))
		_, _ = io.Copy(io.Discard, ch.Stderr())
	})
	exit := exitStatus{Status: channel.StatusFailure}
	for r := range requests {
		if r.Type == "exit-status" {
			_ = ssh.Unmarshal(r.Payload, &exit)
		}
	}
	output.Wait()
	if writeErr != nil || exit.Status == 0 {
		return writeErr
	}
	reason := strings.TrimPrefix(strings.TrimSpace(string(said)), "agentspec-guest: ")
	return errors.New(cmp.Or(text.Escape(reason), "the run ended meanwhile"))
}

// forwardImages hands the images that the user pastes at a terminal to the agent's sandbox, or to a service's.
// A sandbox that may write the clipboard could choose what is pasted, and so gets none.
func (c Client) forwardImages(keys io.Reader, stdio Stdio, service string) io.Reader {
	if _, isTerminal := keys.(*terminal.Terminal); !isTerminal || stdio.Clipboard {
		return keys
	}
	return terminal.ForwardImages(keys, func(name string, data []byte) (string, error) {
		var path terminal.KeptPath
		err := c.Pipe(Exec{Command: []string{inside.Guest, "keep", name}, Service: service}, bytes.NewReader(data), &path)
		return string(path), err
	})
}
