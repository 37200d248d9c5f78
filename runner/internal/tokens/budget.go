package tokens

import (
	"context"
	"sync"
)

// largestReply is the room that a call holds for its output, which is known only afterwards.
const largestReply = 128_000

// A Budget bounds the tokens of one meter, or of several together.
//
// Each call in flight holds room for what it may cost, and a call waits while the others hold all that is left.
// So many calls at once pass the limit by no more than one call does.
type Budget struct {
	limit int64
	spent *SpentError

	mu      sync.Mutex
	used    int64
	held    int64
	dearest int64         // the cost of the dearest call so far
	freed   chan struct{} // is closed and replaced whenever a waiting call should look again
}

// A SpentError refuses a call because a budget has been spent.
type SpentError struct {
	Rule  string // where the user has set the budget
	Owner string // "run" or "batch"
}

// Error holds no number, since some agents look for 429 or 500 in an error's text, and then retry.
func (e *SpentError) Error() string { return "the " + e.Owner + " has spent its budget of tokens" }

// NewRunBudget returns the budget of limits.tokens, of which some may have been used before.
func NewRunBudget(limit, used int64) *Budget {
	return newBudget(limit, used, &SpentError{Rule: "limits.tokens", Owner: "run"})
}

// NewBatchBudget is like [NewRunBudget], for a budget that several runs share.
func NewBatchBudget(limit, used int64) *Budget {
	return newBudget(limit, used, &SpentError{Rule: "--batch-tokens", Owner: "batch"})
}

func newBudget(limit, used int64, spent *SpentError) *Budget {
	return &Budget{limit: limit, spent: spent, used: used, freed: make(chan struct{})}
}

// IsSpent reports whether nothing is left.
func (b *Budget) IsSpent() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used >= b.limit
}

// hold waits until there is room for a call with so much input, and returns how much it holds.
func (b *Budget) hold(ctx context.Context, input int64) (room int64, err error) {
	for {
		room, freed, err := b.tryHold(input)
		if freed == nil {
			return room, err
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// tryHold returns a channel to wait on if the calls in flight hold all that is left.
func (b *Budget) tryHold(input int64) (room int64, freed <-chan struct{}, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.used >= b.limit {
		return 0, nil, b.spent
	}
	if b.used+b.held >= b.limit {
		return 0, b.freed, nil
	}
	// A small request can be dear, if it refers to what the vendor has stored.
	room = max(input+largestReply, b.dearest)
	b.held += room
	return room, nil, nil
}

// settle gives back the room that a call held, and takes what it cost.
func (b *Budget) settle(room, cost int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held -= room
	b.used += cost
	b.dearest = max(b.dearest, cost)
	close(b.freed)
	b.freed = make(chan struct{})
}
