package tokens

import (
	"cmp"
	"encoding/json"
)

// A report is a usage object of any of the vendors. A figure that is negative or beyond 32 bits makes it unreadable.
type report struct {
	// These are Anthropic's. Its three kinds of input do not overlap.
	InputTokens  uint32   `json:"input_tokens"`
	OutputTokens uint32   `json:"output_tokens"`
	CacheWrite   uint32   `json:"cache_creation_input_tokens"`
	CacheRead    uint32   `json:"cache_read_input_tokens"`
	Iterations   []report `json:"iterations"` // The figures beside these leave out a compaction on the server.

	// OpenAI's Responses have the first two above, and these. Details are parts of the totals.
	InputDetails details `json:"input_tokens_details"`
	TotalTokens  uint32  `json:"total_tokens"`

	// These are of Chat Completions.
	PromptTokens     uint32  `json:"prompt_tokens"`
	CompletionTokens uint32  `json:"completion_tokens"`
	PromptDetails    details `json:"prompt_tokens_details"`

	// These are Gemini's. The cached tokens are a part of the prompt, and the thoughts are no part of the candidates.
	Prompt        uint32 `json:"promptTokenCount"`
	ToolUsePrompt uint32 `json:"toolUsePromptTokenCount"`
	CachedContent uint32 `json:"cachedContentTokenCount"`
	Candidates    uint32 `json:"candidatesTokenCount"`
	Thoughts      uint32 `json:"thoughtsTokenCount"`
	Total         uint32 `json:"totalTokenCount"`
}

type details struct {
	Cached uint32 `json:"cached_tokens"`
}

// A usage is the figures of a report, under the same names for every vendor. Zero means that one was not given.
type usage struct {
	input      int64
	cachedPart int64 // of input
	cacheWrite int64 // besides input
	cacheRead  int64 // besides input
	output     int64
	total      int64 // of input and output
}

func parseReport(data []byte) (r report, ok bool) {
	ok = data != nil && json.Unmarshal(data, &r) == nil
	return r, ok
}

// isRunning reports whether r is of a form that may come with every part of a stream, as a total so far.
func (r report) isRunning() bool { return r.PromptTokens > 0 || r.CompletionTokens > 0 || r.Total > 0 }

// isFiltered reports whether r is Gemini's and lacks its total. A request can ask for only some of a reply's fields.
func (r report) isFiltered() bool {
	return r.Total == 0 && max(r.Prompt, r.ToolUsePrompt, r.CachedContent, r.Candidates, r.Thoughts) > 0
}

func (r report) usage() usage {
	u := usage{
		input:      max(int64(r.InputTokens), int64(r.PromptTokens), int64(r.Prompt)+int64(r.ToolUsePrompt)),
		cachedPart: int64(max(r.InputDetails.Cached, r.PromptDetails.Cached, r.CachedContent)),
		output:     max(int64(r.OutputTokens), int64(r.CompletionTokens), int64(r.Candidates)+int64(r.Thoughts)),
		total:      int64(max(r.TotalTokens, r.Total)),
	}
	if r.PromptTokens == 0 { // Some gateways add Anthropic's figures to a prompt that includes them.
		u.cacheWrite = int64(r.CacheWrite)
		u.cacheRead = int64(r.CacheRead)
	}
	var steps usage
	for _, step := range r.Iterations {
		steps.input += int64(step.InputTokens)
		steps.cacheWrite += int64(step.CacheWrite)
		steps.cacheRead += int64(step.CacheRead)
		steps.output += int64(step.OutputTokens)
	}
	return u.updated(steps)
}

// updated returns u with the figures that a later report gives.
func (u usage) updated(later usage) usage {
	return usage{
		input:      cmp.Or(later.input, u.input),
		cachedPart: cmp.Or(later.cachedPart, u.cachedPart),
		cacheWrite: cmp.Or(later.cacheWrite, u.cacheWrite),
		cacheRead:  cmp.Or(later.cacheRead, u.cacheRead),
		output:     cmp.Or(later.output, u.output),
		total:      cmp.Or(later.total, u.total),
	}
}

func (u usage) count() Count {
	cachedPart := min(u.cachedPart, u.input)
	return Count{
		Input:  u.input - cachedPart + u.cacheWrite,
		Cached: cachedPart + u.cacheRead,
		// Some servers show their reasoning only in the total.
		Output: max(u.output, u.total-u.input-u.cacheWrite-u.cacheRead),
	}
}
