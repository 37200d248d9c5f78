package sandbox

import (
	"context"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/internal/host"
)

// A Held sandbox has no command of its own. It lasts until it is closed, whatever runs in it.
type Held struct {
	Guest

	finish func()
	gone   chan struct{}
}

// Hold starts a job's sandbox as far as its Before, which is the last field of the job that counts. ctx can cancel that.
func Hold(ctx context.Context, job Job) (*Held, error) {
	p := &runtime{Launch: job.Launch, tool: host.Tool{Dir: job.Dir, Env: job.Launch.HostEnv}}
	h := &Held{gone: make(chan struct{}), finish: sync.OnceFunc(func() { p.finish(false) })}
	err := start(ctx, p, job, func(conn ssh.Conn) error {
		h.Guest = Guest{conn, p.sockets}
		return nil
	})
	if err != nil {
		return nil, err
	}
	go func() {
		_ = h.conn.Wait() // However the channel has ended, the sandbox is of no more use.
		close(h.gone)
	}()
	return h, nil
}

// Gone is closed once the channel has ended, by Close or by itself.
func (h *Held) Gone() <-chan struct{} { return h.gone }

// Close returns once no process of the sandbox is left. It may be called again.
func (h *Held) Close() { h.finish() }

// Expect ends the channel unless met is called in time. It is for an answer that a guest which behaves always gives.
func (h *Held) Expect(within time.Duration) (met func()) {
	timer := time.AfterFunc(within, func() { h.conn.Close() })
	return func() { timer.Stop() }
}
