package tokens

import (
	"context"
	"sync"
)

// maxSocketCalls bounds the calls in flight on one socket. With more, the oldest is counted as it stands.
const maxSocketCalls = 256

// A Socket counts the calls on a WebSocket of OpenAI's Responses. Each is a message of the type response.create,
// and is answered by events. One goroutine may pass it the client's messages, and another the server's.
type Socket struct {
	meter *Meter

	// These are of the client's messages.
	message   scanner
	objects   int   // in this message
	last      event // of those
	uncounted int64 // bytes since the last call

	mu     sync.Mutex
	events scanner
	calls  []*Call // in flight, oldest first
	closed bool
}

// NewSocket returns a Socket, which the caller must close.
func (m *Meter) NewSocket() *Socket { return &Socket{meter: m} }

// Sent takes the next part of a message of the client's.
func (s *Socket) Sent(data []byte) {
	s.uncounted += int64(len(data))
	s.message.scan(data, func(e event) {
		s.objects++
		s.last = e
	})
}

// Admit is called when all of a message has been passed to Sent, and before the server has all of it.
// It waits until the budgets have room. If it fails, as with a [SpentError], the server must not get the rest.
func (s *Socket) Admit(ctx context.Context) error {
	e := s.last
	isPlainlyNoCall := s.objects == 1 && !e.ambiguous && e.kind != "" && e.kind != "response.create"
	s.message.take()
	s.objects = 0
	if isPlainlyNoCall {
		return s.meter.Check()
	}
	c, err := s.meter.admit(ctx, s.uncounted)
	if err != nil {
		return err
	}
	c.mu.Lock()
	c.requestSize = size(s.uncounted)
	c.mu.Unlock()
	s.uncounted = 0

	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, c)
	if s.closed || len(s.calls) > maxSocketCalls {
		s.endOldest()
	}
	return nil
}

// Received takes the next part of the server's messages.
func (s *Socket) Received(data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events.scan(data, s.add)
}

func (s *Socket) add(e event) {
	if len(s.calls) == 0 {
		if e.usage == nil && e.kind != "response.created" {
			return
		}
		// The server has begun a response to a message that was not taken for a call.
		c := &Call{meter: s.meter}
		s.meter.track(c)
		s.calls = append(s.calls, c)
	}
	c := s.calls[0]
	c.mu.Lock()
	c.reply.add(e)
	// An error during a response is about some other message: the response's own would be response.failed.
	rejected := e.kind == "error" && c.reply.events == 1
	c.mu.Unlock()
	if rejected || e.kind == "response.completed" || e.kind == "response.incomplete" || e.kind == "response.failed" {
		s.endOldest()
	}
}

func (s *Socket) endOldest() {
	s.calls[0].End()
	s.calls = s.calls[1:]
}

// Close counts the calls in flight as they stand.
func (s *Socket) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	if len(s.events.levels) > 0 {
		s.add(s.events.take())
	}
	for len(s.calls) > 0 {
		s.endOldest()
	}
}
