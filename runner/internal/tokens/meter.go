package tokens

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
)

// A Meter counts the calls of all of one run's sandboxes. Several goroutines may use it at once.
type Meter struct {
	budgets  []*Budget
	changed  chan struct{}
	decoders chan struct{} // holds a value for each in use

	mu       sync.Mutex
	reading  Reading
	inFlight map[*Call]bool // nil once the meter is closed
}

// A Reading is what a meter shows.
type Reading struct {
	Count   Count
	Refused bool // a call has been, because a budget was spent
}

// NewMeter returns a meter that goes on from an earlier count. A budget that other meters share must come last,
// so that a call holds none of it while it waits for its own.
func NewMeter(earlier Count, budgets ...*Budget) *Meter {
	return &Meter{
		budgets: budgets, changed: make(chan struct{}, 1), decoders: make(chan struct{}, maxDecoders),
		reading: Reading{Count: earlier}, inFlight: map[*Call]bool{},
	}
}

// Reading returns the count of the calls that have ended.
func (m *Meter) Reading() Reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.reading
}

// Changed has a value when the reading may have changed since the last value was taken.
func (m *Meter) Changed() <-chan struct{} { return m.changed }

// Close counts the calls that are still in flight as they stand, and admits no more.
func (m *Meter) Close() {
	m.mu.Lock()
	calls := slices.Collect(maps.Keys(m.inFlight))
	m.inFlight = nil
	m.mu.Unlock()
	for _, c := range calls {
		c.End()
	}
}

// IsSpent reports whether one of the budgets is.
func (m *Meter) IsSpent() bool { return slices.ContainsFunc(m.budgets, (*Budget).IsSpent) }

// Check returns a [SpentError] if one of the budgets is spent. The caller must then refuse what it was asked.
func (m *Meter) Check() error {
	for _, b := range m.budgets {
		if b.IsSpent() {
			m.noteRefusal()
			return b.spent
		}
	}
	return nil
}

// admit waits until each budget has room for a request of that size, and returns its call. It may fail with a [SpentError].
func (m *Meter) admit(ctx context.Context, size int64) (*Call, error) {
	c := &Call{meter: m}
	for _, b := range m.budgets {
		room, err := b.hold(ctx, estimate(min(size, largestRequest)))
		if _, spent := errors.AsType[*SpentError](err); spent {
			m.noteRefusal()
		}
		if err != nil {
			c.End()
			return nil, err
		}
		c.held = append(c.held, room)
	}
	if !m.track(c) {
		c.End()
		return nil, net.ErrClosed
	}
	return c, nil
}

// track has [Meter.Close] end a call. It reports false if that is too late.
func (m *Meter) track(c *Call) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.inFlight == nil {
		return false
	}
	m.inFlight[c] = true
	return true
}

func (m *Meter) forget(c *Call) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.inFlight, c)
}

// settle adds a cost, and gives back the room that was held for it in the first of the budgets.
func (m *Meter) settle(cost Count, held []int64) {
	m.update(func(r *Reading) { r.Count = r.Count.plus(cost) })
	for i, b := range m.budgets {
		var room int64
		if i < len(held) {
			room = held[i]
		}
		b.settle(room, cost.Spent())
	}
}

func (m *Meter) noteRefusal() { m.update(func(r *Reading) { r.Refused = true }) }

func (m *Meter) update(change func(*Reading)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.reading
	change(&m.reading)
	if m.reading == before {
		return
	}
	select {
	case m.changed <- struct{}{}:
	default:
	}
}
