package sandbox

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/terminal"
)

// A Guest is the far end of a sandbox's channel. All that comes from it is hostile.
type Guest struct {
	conn    ssh.Conn
	sockets *sockets // nil unless it hands its sockets over
}

// Files has the guest carry out an order, and returns the stream that belongs to it.
func (g Guest) Files(order channel.FileOrder) (io.ReadWriteCloser, error) {
	ch, requests, err := g.conn.OpenChannel(channel.FilesChannel, nil)
	if err != nil {
		return nil, err
	}
	go ssh.DiscardRequests(requests)
	return ch, channel.Write(ch, order)
}

// Dial connects to a port of the sandbox's loopback.
func (g Guest) Dial(port uint16) (net.Conn, error) { return g.DialAt(netip.Addr{}, port) }

// DialAt is [Guest.Dial] for one address of the loopback. The zero address stands for 127.0.0.1, and then ::1.
func (g Guest) DialAt(addr netip.Addr, port uint16) (net.Conn, error) {
	to := channel.Destination{Port: uint32(port)}
	if addr.IsValid() {
		to.Host = addr.String()
	}
	if g.sockets != nil {
		return g.sockets.dial(ssh.Marshal(to))
	}
	ch, requests, err := g.conn.OpenChannel(channel.PortChannel, ssh.Marshal(to))
	if err != nil {
		return nil, err
	}
	return channel.NewStream(ch, requests), nil
}

// Open starts a command, and returns its channel.
func (g Guest) Open(start channel.Start) (ssh.Channel, <-chan *ssh.Request, error) {
	ch, requests, err := g.conn.OpenChannel(channel.CommandChannel, nil)
	if err != nil {
		return nil, nil, err
	}
	return ch, requests, channel.Write(ch, start)
}

// Run runs a command with no input to its end. Both of its outputs go to out, which must be safe for that.
func (g Guest) Run(start channel.Start, out io.Writer) (exit channel.Exit, err error) {
	ch, requests, err := g.Open(start)
	if err != nil {
		return exit, err
	}
	defer ch.Close()
	_ = ch.CloseWrite()
	if start.Limit > 0 { // the guest should have ended it by then
		defer time.AfterFunc(start.Limit+stopGrace, func() { g.conn.Close() }).Stop()
	}
	var output sync.WaitGroup
	output.Go(func() { _, _ = io.Copy(out, ch) })
	output.Go(func() { _, _ = io.Copy(out, ch.Stderr()) })
	err = errors.New("the sandbox ended before its command did")
	for r := range requests {
		if r.Type == channel.ExitRequest {
			err = ssh.Unmarshal(r.Payload, &exit)
		}
	}
	output.Wait()
	return exit, err
}

// SendSecret gives a file its new value.
func (g Guest) SendSecret(f channel.SecretFile) {
	_, _, _ = g.conn.SendRequest(channel.SecretRequest, false, ssh.Marshal(f))
}

// keepImage returns what puts a pasted image where the command p can read it.
func (g Guest) keepImage(p channel.Process) terminal.KeepImage {
	return func(name string, data []byte) (string, error) {
		helper := p
		helper.Command = []string{inside.Guest, "keep", name}
		helper.Dir = "/"
		helper.Terminal = nil
		helper.Beside = true
		helper.Again = true
		ch, requests, err := g.Open(channel.Start{Process: helper})
		if err != nil {
			return "", err
		}
		defer ch.Close()
		go ssh.DiscardRequests(requests)
		if _, err := ch.Write(data); err != nil {
			return "", err
		}
		_ = ch.CloseWrite()
		var path terminal.KeptPath
		_, err = io.Copy(&path, ch)
		return string(path), err
	}
}
