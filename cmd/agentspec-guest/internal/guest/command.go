package guest

import (
	"fmt"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/wire/channel"
)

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

func (g *guest) serveCommand(ch ssh.Channel, requests <-chan *ssh.Request) channel.Exit {
	order, err := channel.Read[channel.Start](ch)
	if err != nil {
		return failure(err)
	}
	if !order.Again {
		if err := g.installRoots(order); err != nil {
			return failure(err)
		}
		// No other command has run in a service's sandbox. In a container's, the files there are its client's.
		if order.Service == nil {
			g.removeSecrets()
		}
		if err := g.linkSelf(); err != nil {
			return failure(err)
		}
		if err := g.installSecrets(order.Secrets); err != nil {
			return failure(err)
		}
		if err := g.offerSudo(order); err != nil {
			return failure(fmt.Errorf("cannot offer sudo: %w", err))
		}
	}
	if err := g.network.forwardLocal(order.Forwards); err != nil {
		return failure(err)
	}
	p := order.Process
	g.adaptToRoot(&p)
	if p.Pids > 0 {
		reserveThreads()
	}
	streams, err := openStreams(p)
	if err != nil {
		return failure(err)
	}
	defer streams.close()
	// A current gVisor's terminal lacks only the signal of a new size, which a command beside the first gets from [guest.control].
	if streams.terminal && g.ownDiscipline && (!p.Beside || g.oldGVisor) {
		streams.guestLeads = !p.Beside // the guest can have only one terminal of its own
		streams.discipline, err = g.newDiscipline(streams, ch)
		if err != nil {
			return failure(err)
		}
	}
	streams.mayLinger = !p.Background && (p.Beside || g.hosted())
	c, exit := g.start(p, streams.child, streams.session())
	streams.closeChild()
	if exit != nil {
		return *exit
	}
	if p.Background {
		g.started.add(c)
	}
	_, _ = ch.SendRequest(channel.StartedRequest, false, nil)
	if streams.discipline != nil {
		streams.discipline.start(c)
	}
	go g.control(requests, c, streams, p)
	go streams.feed(ch)
	var output sync.WaitGroup
	output.Go(func() { streams.drain(ch, streams.output()) })
	if streams.stderr != nil {
		output.Go(func() { streams.drain(ch.Stderr(), streams.stderr) })
	}
	status := g.wait(c, p)
	if p.Background && !g.started.terminated() {
		_, _ = ch.SendRequest(channel.EndedRequest, false, ssh.Marshal(channel.Exit{Status: uint32(status)}))
	}
	streams.release()
	output.Wait()
	return channel.Exit{Status: uint32(status)}
}

func (g *guest) control(requests <-chan *ssh.Request, c *child, s *streams, p channel.Process) {
	for r := range requests {
		var size channel.Size
		var sig channel.Signal
		var hangUp channel.HangUp
		switch {
		case r.Type == channel.ResizeRequest && ssh.Unmarshal(r.Payload, &size) == nil:
			s.resize(size)
			if s.discipline == nil {
				c.signal(unix.SIGWINCH) // gVisor does not
			}
		case r.Type == channel.SignalRequest && ssh.Unmarshal(r.Payload, &sig) == nil:
			// After one of these the runner soon ends the sandbox by force, whether or not the command has ended.
			if !p.Beside && slices.Contains([]string{"SIGTERM", "SIGHUP", "SIGQUIT"}, sig.Name) {
				g.started.terminate()
			}
			if p.Service != nil && !p.Beside { // As in a container, it ends its own children as it sees fit.
				c.signalLeader(unix.SignalNum(sig.Name))
			} else {
				c.signal(unix.SignalNum(sig.Name))
			}
		case r.Type == channel.HangUpRequest && ssh.Unmarshal(r.Payload, &hangUp) == nil:
			s.hangUp(hangUp)
		}
		_ = r.Reply(false, nil)
	}
	c.signal(unix.SIGHUP)
}

func failure(err error) channel.Exit {
	return channel.Exit{Status: channel.StatusFailure, Failure: err.Error()}
}
