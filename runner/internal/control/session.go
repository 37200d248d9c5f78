package control

import (
	"bytes"
	"fmt"
	"io"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/terminal"
)

// The payloads of RFC 4254.
type (
	ptyRequest struct {
		Term                         string
		Columns, Rows, Width, Height uint32
		Modes                        string
	}
	windowChange struct{ Columns, Rows, Width, Height uint32 }
	oneString    struct{ Text string }
	exitStatus   struct{ Status uint32 }
)

func serveSession(next ssh.NewChannel, run Run) {
	client, requests, err := next.Accept()
	if err != nil {
		return
	}
	defer client.Close()
	var e Exec
	for r := range requests {
		var pty ptyRequest
		var s oneString
		switch {
		case r.Type == "pty-req" && ssh.Unmarshal(r.Payload, &pty) == nil:
			e.Terminal = &channel.Size{Columns: pty.Columns, Rows: pty.Rows}
			e.Abilities = []string{"TERM=" + pty.Term}
			_ = r.Reply(true, nil)
			continue
		case r.Type == attachRequest && e.Terminal != nil && run.Console() != nil:
			_ = r.Reply(true, nil)
			attach(client, requests, run.Console(), *e.Terminal)
			return
		case r.Type == "shell":
			e.Command = []string{inside.Guest, "shell"}
		case r.Type == "exec" && ssh.Unmarshal(r.Payload, &s) == nil:
			e.Command = []string{inside.Guest, "shell", "-c", s.Text}
		case r.Type == "subsystem" && ssh.Unmarshal(r.Payload, &s) == nil && s.Text == "sftp":
			e.Command = []string{inside.Guest, "sftp"}
		case r.Type == argvRequest:
			asked, _ := channel.Read[Exec](bytes.NewReader(r.Payload))
			e.Command = asked.Command
			e.Dir = asked.Dir
			e.Abilities = asked.Abilities
			e.Service = asked.Service
			e.Root = asked.Root
		}
		_ = r.Reply(len(e.Command) > 0, nil)
		if len(e.Command) > 0 {
			exit := relay(client, requests, run, e)
			if exit.Failure != "" {
				fmt.Fprintf(client.Stderr(), "agentspec: %s\r\n", text.Escape(text.Clip(exit.Failure, 500)))
			}
			_ = client.CloseWrite()
			_, _ = client.SendRequest("exit-status", false, ssh.Marshal(exitStatus{min(exit.Status, 255)}))
			return
		}
	}
}

// relay joins a session to a command. Of the guest's requests, none is passed on.
func relay(client ssh.Channel, requests <-chan *ssh.Request, run Run, e Exec) channel.Exit {
	exit := channel.Exit{Status: channel.StatusFailure, Failure: "the sandbox has ended"}
	command, events, err := run.Exec(e)
	if err != nil {
		return channel.Exit{Status: channel.StatusFailure, Failure: err.Error()}
	}
	defer command.Close()
	go func() {
		defer command.Close()
		for r := range requests {
			var size windowChange
			var sig oneString
			if r.Type == "window-change" && ssh.Unmarshal(r.Payload, &size) == nil {
				resized := channel.Size{Columns: size.Columns, Rows: size.Rows}
				_, _ = command.SendRequest(channel.ResizeRequest, false, ssh.Marshal(resized))
			} else if r.Type == "signal" && ssh.Unmarshal(r.Payload, &sig) == nil {
				_, _ = command.SendRequest(channel.SignalRequest, false, ssh.Marshal(channel.Signal{Name: "SIG" + sig.Text}))
			}
			_ = r.Reply(false, nil)
		}
	}()
	go func() {
		_, _ = io.Copy(command, client)
		_ = command.CloseWrite()
	}()
	var output sync.WaitGroup
	output.Go(func() { _, _ = io.Copy(client, command) })
	output.Go(func() { _, _ = io.Copy(client.Stderr(), command.Stderr()) })
	for r := range events {
		if r.Type == channel.ExitRequest {
			_ = ssh.Unmarshal(r.Payload, &exit)
		}
	}
	output.Wait()
	return exit
}

func attach(client ssh.Channel, requests <-chan *ssh.Request, console *terminal.Console, size channel.Size) {
	shown, leave := console.Attach(size)
	go func() {
		defer leave()
		for r := range requests {
			var size windowChange
			if r.Type == "window-change" && ssh.Unmarshal(r.Payload, &size) == nil {
				console.Resize(channel.Size{Columns: size.Columns, Rows: size.Rows})
			}
			_ = r.Reply(false, nil)
		}
	}()
	go func() { _, _ = io.Copy(console.Keys(), client) }()
	for output := range shown {
		_, _ = client.Write(output)
	}
}
