package runner

import (
	"sync"

	"github.com/agentspec/agentspec/runner/audit"
)

// An Event is something that happened in a [Session]: a [Notice], [Stage], [Started], [Request], [Dropped] or [Ended].
// Later releases may add more types.
type Event interface{ event() }

// A Notice is something that the user should know and that is no error. Its text is not escaped.
type Notice struct{ Message string }

// A Stage says that a stage of the run begins. The names are for showing progress, and may change between releases.
type Stage struct{ Name string }

// Started says that the command has begun.
type Started struct{ Info Info }

// A Request is a verdict of the proxy, as [Run.Log] gives it.
type Request struct{ audit.Entry }

// Dropped stands for events that were left out because the reader had fallen behind.
type Dropped struct{ Count int }

// Ended is the last event of a session that leaves a run. Its changes have been recorded by then.
type Ended struct{ Info Info }

func (Notice) event()  {}
func (Stage) event()   {}
func (Started) event() {}
func (Request) event() {}
func (Dropped) event() {}
func (Ended) event()   {}

// maxUnread is how many events a reader may fall behind by.
const maxUnread = 1024

// An eventQueue never blocks its senders. It keeps room for Started and Ended, which are never dropped.
type eventQueue struct {
	events chan Event

	mu      sync.Mutex
	dropped int
	closed  bool
}

func newEventQueue() *eventQueue {
	const reserved = 6 // a Dropped can come before the last ordinary event, before Started and before Ended
	return &eventQueue{events: make(chan Event, maxUnread+reserved)}
}

func (q *eventQueue) send(e Event) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return
	}
	switch e.(type) {
	case Started, Ended:
	default:
		if len(q.events) >= maxUnread {
			q.dropped++
			return
		}
	}
	q.reportDropped()
	q.events <- e
}

func (q *eventQueue) reportDropped() {
	if q.dropped > 0 {
		q.events <- Dropped{q.dropped}
		q.dropped = 0
	}
}

func (q *eventQueue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.reportDropped()
	q.closed = true
	close(q.events)
}
