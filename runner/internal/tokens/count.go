// Package tokens counts what a run's models read and write, and holds that to a budget.
package tokens

// A Count is a number of tokens of each kind. The type Tokens in package runner describes the fields.
type Count struct {
	Input     int64 `json:"input"`
	Output    int64 `json:"output"`
	Cached    int64 `json:"cached"`
	Estimated bool  `json:"estimated,omitempty"`
}

// Spent returns what counts towards a budget.
func (c Count) Spent() int64 { return c.Input + c.Output }
