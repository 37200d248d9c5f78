// Package tokens counts what a run's models read and write, and holds that to a budget. Begin with [Meter].
//
// A count comes from the usage that a vendor reports in its reply. The sandbox decides what is asked and when the
// connection ends, so it can keep that report from coming. What is missing is then estimated from the bytes.
package tokens

const (
	// bytesPerToken is about right for English and for code.
	bytesPerToken = 4
	// largestRequest is the size of a request that fills a large context window. No request is estimated at more.
	largestRequest = 1_000_000 * bytesPerToken
)

// A Count is a number of tokens of each kind. The type Tokens in package runner describes the fields.
type Count struct {
	Input     int64 `json:"input"`
	Output    int64 `json:"output"`
	Cached    int64 `json:"cached"`
	Estimated bool  `json:"estimated,omitempty"`
}

// Spent returns what counts towards a budget.
func (c Count) Spent() int64 { return c.Input + c.Output }

func (c Count) plus(other Count) Count {
	return Count{
		Input:     c.Input + other.Input,
		Output:    c.Output + other.Output,
		Cached:    c.Cached + other.Cached,
		Estimated: c.Estimated || other.Estimated,
	}
}

// estimate returns the tokens in so many bytes of text. It rounds up, so that no part is too small to count.
func estimate(size int64) int64 { return (size + bytesPerToken - 1) / bytesPerToken }
