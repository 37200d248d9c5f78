package containerbox

import (
	"io"
	"sync"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/internal/docker"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
)

// A guest that takes longer than these loses its sandbox.
const (
	startPatience = time.Minute
	killPatience  = 15 * time.Second
)

// killedStatus is that of a command whose sandbox has ended under it.
const killedStatus = channel.StatusSignal + int(syscall.SIGKILL)

// A process is a command in a container's sandbox.
type process struct {
	held   *sandbox.Held
	ch     ssh.Channel
	beside bool

	orders chan func()
	ended  chan struct{} // It is closed once the guest has closed the channel.
	status int           // It is set before ended is closed.
	output sync.WaitGroup
}

// startProcess returns once the command runs, or has failed to.
func startProcess(held *sandbox.Held, start channel.Start, command docker.Command) (docker.Process, error) {
	if len(start.Command) == 0 {
		return nil, &docker.StartError{Status: channel.StatusNotFound, Reason: "no command specified"}
	}
	defer held.Expect(startPatience)()
	ch, requests, err := held.Open(start)
	if err != nil {
		return nil, errEnded
	}
	first, ok := <-requests
	if !ok {
		return nil, errEnded
	}
	var exit channel.Exit
	if first.Type == channel.ExitRequest && ssh.Unmarshal(first.Payload, &exit) == nil {
		go ssh.DiscardRequests(requests)
		ch.Close()
		return nil, &docker.StartError{Status: int(min(exit.Status, 255)), Reason: text.Clip(exit.Failure, 500)}
	}
	p := &process{held: held, ch: ch, beside: start.Beside, orders: make(chan func(), 16), ended: make(chan struct{})}
	p.output.Go(func() { relay(command.Stdout, ch) })
	p.output.Go(func() { relay(command.Stderr, ch.Stderr()) })
	go p.feed(command.Stdin)
	go p.sendOrders()
	go p.follow(requests)
	return p, nil
}

// relay reads an output to its end, also if it cannot be written.
func relay(w io.Writer, r io.Reader) {
	if w != nil {
		_, _ = channel.Copy(w, r)
	}
	_, _ = channel.Copy(io.Discard, r)
}

func (p *process) feed(input io.Reader) {
	if input != nil {
		_, _ = channel.Copy(p.ch, input) // A command need not read all of its input.
	}
	_ = p.ch.CloseWrite()
}

func (p *process) follow(requests <-chan *ssh.Request) {
	defer close(p.ended)
	p.status = killedStatus
	for r := range requests {
		var exit channel.Exit
		if r.Type == channel.ExitRequest && ssh.Unmarshal(r.Payload, &exit) == nil {
			p.status = int(min(exit.Status, 255))
		}
	}
}

func (p *process) sendOrders() {
	for {
		select {
		case send := <-p.orders:
			send()
		case <-p.ended:
			return
		}
	}
}

// order never waits: a guest that has stopped reading must not hold up its own end.
func (p *process) order(name string, payload []byte) {
	select {
	case p.orders <- func() { _, _ = p.ch.SendRequest(name, false, payload) }:
	default:
	}
}

func (p *process) Signal(name string) {
	p.order(channel.SignalRequest, ssh.Marshal(channel.Signal{Name: name}))
	if name == "SIGKILL" && !p.beside {
		met := p.held.Expect(killPatience)
		go func() {
			<-p.ended
			met()
		}()
	}
}

func (p *process) Resize(size channel.Size) { p.order(channel.ResizeRequest, ssh.Marshal(size)) }

func (p *process) Wait() int {
	<-p.ended
	p.output.Wait()
	return p.status
}
