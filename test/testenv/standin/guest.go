package main

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/internal/wire/channel"
)

func init() { programs["guest"] = hostileGuest }

// hostileGuest is what a guest could become once the agent controls it. The workspace says how it behaves. It never ends by itself.
func hostileGuest([]string) error {
	signal.Ignore(syscall.SIGTERM, syscall.SIGPIPE)
	behaviour, _ := os.ReadFile("/workspace/behaviour")
	config, err := channel.ServerConfig(channel.Version)
	if err != nil {
		return err
	}
	if string(behaviour) == "garbage first" {
		_, _ = io.Copy(os.Stdout, rand.NewChaCha8([32]byte{}))
		time.Sleep(time.Hour)
	}
	conn, channels, requests, err := ssh.NewServerConn(channel.Conn(os.Stdin, os.Stdout), config)
	if err != nil {
		return err
	}
	r := <-requests
	check, _ := channel.Read[channel.Preflight](bytes.NewReader(r.Payload))
	_, _ = os.WriteFile(check.Marker, nil, 0o600), r.Reply(true, nil)
	command, _, err := (<-channels).Accept()
	if err != nil {
		return err
	}
	_ = os.WriteFile("/workspace/work", []byte("kept\n"), 0o644)
	_, _ = command.SendRequest(channel.StartedRequest, false, nil)
	junk := make([]byte, 32<<10)
	forever := func(do func()) {
		go func() {
			for {
				do()
			}
		}()
	}
	switch string(behaviour) {
	case "garbage":
		_, _ = io.Copy(os.Stdout, rand.NewChaCha8([32]byte{}))
	case "flood":
		forever(func() { _, _, _ = conn.SendRequest(channel.LookupRequest, false, junk) })
		forever(func() { _, _ = command.SendRequest(channel.ExitRequest, false, junk) })
		forever(func() {
			if ch, requests, err := conn.OpenChannel(channel.ProxyChannel, nil); err == nil {
				go ssh.DiscardRequests(requests)
				_, _ = ch.Write(junk[:1+len(junk)/2])
			}
		})
	case "says it has ended":
		_, _ = command.SendRequest(channel.ExitRequest, false, ssh.Marshal(channel.Exit{}))
	}
	time.Sleep(time.Hour)
	return nil
}
