package guest

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/channel"
)

// becomeInit readies this process to outlive whatever the command does.
func becomeInit() error {
	// At its end a command's leftovers are killed with kill(-1), which must never reach a host.
	if os.Getpid() != 1 {
		return errors.New("not the first process of a sandbox")
	}
	// Catching signals, unlike ignoring them, is not inherited.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGPIPE, unix.SIGABRT)
	return nil
}

// reserveThreads makes the threads that the guest will need while it still can:
// once the command has used up the limit on processes, Go dies for want of one.
func reserveThreads() {
	const threads = 6
	var locked sync.WaitGroup
	locked.Add(threads)
	for range threads {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		}()
	}
	locked.Wait()
}

// Serve speaks the channel on standard input and output until the runner hangs up.
func Serve(args []string) (int, error) {
	if err := becomeInit(); err != nil {
		return 0, err
	}
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return 0, err
	}
	signer, err := ssh.NewSignerFromKey(key)
	if err != nil {
		return 0, err
	}
	config := &ssh.ServerConfig{Config: channel.Config(), ServerVersion: channel.Version, NoClientAuth: true}
	config.AddHostKey(signer)
	conn, channels, requests, err := ssh.NewServerConn(channel.Conn(os.Stdin, os.Stdout), config)
	if err != nil {
		return 0, err
	}
	if r := <-requests; r != nil {
		_ = r.Reply(true, []byte(strings.Join(preflight(r.Payload), "; ")))
	}
	if info, err := os.Stat("/"); err == nil && info.Mode()&0o200 == 0 { // as Podman makes it
		_ = os.Chmod("/", 0o755)
	}
	go refreshSecrets(requests)
	network := sync.OnceValue(func() error { return serveNetwork(conn) })
	for next := range channels {
		if next.ChannelType() != channel.CommandChannel && next.ChannelType() != channel.FilesChannel {
			_ = next.Reject(ssh.UnknownChannelType, next.ChannelType())
			continue
		}
		ch, requests, err := next.Accept()
		if err != nil {
			return 0, err
		}
		if next.ChannelType() == channel.FilesChannel {
			go ssh.DiscardRequests(requests)
			go serveFiles(ch)
			continue
		}
		if err := network(); err != nil {
			return 0, fmt.Errorf("cannot offer the proxy: %w", err)
		}
		go func() {
			defer ch.Close()
			_, _ = ch.SendRequest(channel.ExitRequest, false, ssh.Marshal(serveCommand(ch, requests, slices.Contains(args, channel.OwnDiscipline))))
		}()
	}
	return 0, nil
}

func serveCommand(ch ssh.Channel, requests <-chan *ssh.Request, ownDiscipline bool) channel.Exit {
	order, err := channel.Read[channel.Start](ch)
	if err == nil {
		err = errors.Join(installRoots(order), installSecrets(order.Secrets))
	}
	if err != nil {
		return failure(err)
	}
	p := order.Process
	if p.Pids > 0 {
		reserveThreads()
	}
	var echo io.Writer
	if ownDiscipline {
		echo = ch
	}
	streams, err := openStreams(p, echo)
	if err != nil {
		return failure(err)
	}
	pid, exit := start(p, streams.child, streams.session())
	streams.closeChild()
	if exit != nil {
		return *exit
	}
	_, _ = ch.SendRequest(channel.StartedRequest, false, nil)

	go control(requests, pid, streams)
	go streams.feed(ch)
	var output sync.WaitGroup
	output.Go(func() { _, _ = io.Copy(ch, streams.output()) })
	if streams.stderr != nil {
		output.Go(func() { _, _ = io.Copy(ch.Stderr(), streams.stderr) })
	}
	status := wait(pid, p.Limit)
	streams.release()
	output.Wait()
	return channel.Exit{Status: uint32(status)}
}

func control(requests <-chan *ssh.Request, pid int, s *streams) {
	for r := range requests {
		var size channel.Size
		var sig channel.Signal
		var hangUp channel.HangUp
		switch {
		case r.Type == channel.ResizeRequest && ssh.Unmarshal(r.Payload, &size) == nil:
			s.resize(size)
		case r.Type == channel.SignalRequest && ssh.Unmarshal(r.Payload, &sig) == nil:
			_ = unix.Kill(-pid, unix.SignalNum(sig.Name))
		case r.Type == channel.HangUpRequest && ssh.Unmarshal(r.Payload, &hangUp) == nil:
			s.hangUp(hangUp)
		}
		_ = r.Reply(false, nil)
	}
}

func failure(err error) channel.Exit {
	return channel.Exit{Status: channel.StatusFailure, Failure: err.Error()}
}
