package terminal

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/agentspec/agentspec/internal/base/text"
)

const tailBytes = 256 << 10

// A Tail keeps the end of a command's output. On a terminal it shows the last line as it goes.
type Tail struct {
	out  *os.File // nil unless it is a terminal
	mask func(string) string

	mu    sync.Mutex
	data  []byte
	drawn time.Time
}

// NewTail returns one that passes all that it shows through mask.
func NewTail(out *os.File, mask func(string) string) *Tail {
	if !redraws(out) {
		out = nil
	}
	return &Tail{out: out, mask: mask}
}

// redraws reports whether a line of out can be drawn over.
func redraws(out *os.File) bool { return out != nil && Is(out) && os.Getenv("TERM") != "dumb" }

func lines(s string) []string {
	return strings.FieldsFunc(s, func(r rune) bool { return r == '\n' || r == '\r' })
}

func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p...)
	t.data = t.data[max(0, len(t.data)-tailBytes):]
	if t.out != nil && time.Since(t.drawn) > redrawEvery {
		if whole := lines(t.mask(string(t.data[:bytes.LastIndexAny(t.data, "\r\n")+1]))); len(whole) > 0 {
			columns, _ := Size(t.out)
			last := text.Escape(strings.ReplaceAll(whole[len(whole)-1], "\t", " "))
			fmt.Fprintf(t.out, "\r  %s\x1b[K", text.Clip(last, max(0, int(columns)-6)))
		}
		t.drawn = time.Now()
	}
	return len(p), nil
}

// End clears what is shown, and returns at most n last lines.
func (t *Tail) End(n int) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.out != nil {
		fmt.Fprint(t.out, "\r\x1b[K")
	}
	all := lines(t.mask(string(t.data)))
	all = all[max(0, len(all)-n):]
	for i := range all {
		all[i] = text.Clip(all[i], 500)
	}
	return all
}
