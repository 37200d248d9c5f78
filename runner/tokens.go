package runner

import "github.com/agentspec/agentspec/runner/internal/tokens"

// Tokens is what a run's models have read and written, as the proxy counted it from their replies.
type Tokens struct {
	Input  int64 `json:"input"`  // not read from the vendor's cache; what was written to the cache is part of it
	Output int64 `json:"output"` // with reasoning
	Cached int64 `json:"cached"` // input that was read from the cache

	// Estimated says that some traffic reported no usage, so that a part of the count comes from its size.
	Estimated bool `json:"estimated,omitempty"`
}

// Spent returns what counts towards a budget: Input and Output.
func (t Tokens) Spent() int64 { return tokens.Count(t).Spent() }

// A TokenBudget bounds the tokens of all the jobs that are given it, as limits.tokens does those of one run.
type TokenBudget struct{ budget *tokens.Budget }

// NewTokenBudget returns a budget of limit tokens, of which some may have been spent before.
func NewTokenBudget(limit, spent int64) *TokenBudget {
	return &TokenBudget{tokens.NewBatchBudget(limit, spent)}
}

// IsSpent reports whether nothing is left. It is false for nil.
func (b *TokenBudget) IsSpent() bool { return b != nil && b.budget.IsSpent() }
