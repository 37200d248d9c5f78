package terminal

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/agentspec/agentspec/internal/base/text"
)

const maxEchoedLine = 4 << 10

// An Echo passes a command's output on, and also prints its lines where a [Tail] shows nothing, as in a log of CI.
type Echo struct {
	out  *os.File // nil if it is a terminal
	next io.WriteCloser

	mu      sync.Mutex
	pending []byte
}

// NewEcho returns an Echo that prints to out. Closing it closes next.
func NewEcho(out *os.File, next io.WriteCloser) *Echo {
	if redraws(out) {
		out = nil
	}
	return &Echo{out: out, next: next}
}

func (e *Echo) Write(p []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.pending = append(e.pending, p...)
	whole := bytes.LastIndexAny(e.pending, "\r\n") + 1
	if len(e.pending)-whole > maxEchoedLine {
		whole = len(e.pending)
	}
	e.print(whole)
	return e.next.Write(p)
}

// print prints the first n of the pending bytes.
func (e *Echo) print(n int) {
	for _, line := range lines(string(e.pending[:n])) {
		if e.out != nil {
			fmt.Fprintf(e.out, "  | %s\n", text.Escape(strings.ReplaceAll(line, "\t", " ")))
		}
	}
	e.pending = e.pending[n:]
}

// Close prints the last line, if that is unfinished.
func (e *Echo) Close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.print(len(e.pending))
	return e.next.Close()
}
