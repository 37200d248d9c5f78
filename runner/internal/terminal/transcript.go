package terminal

import (
	"fmt"
	"io"
	"sync"
)

// maxTranscript bounds what is kept of a command's output.
const maxTranscript = 64 << 20

// A Transcript passes on the start of a command's output, and says so if it drops the rest. It never fails.
type Transcript struct {
	To io.Writer

	mu      sync.Mutex
	written int
}

func (t *Transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.written < maxTranscript {
		_, _ = t.To.Write(p)
		t.written += len(p)
		if t.written >= maxTranscript {
			fmt.Fprintf(t.To, "\nagentspec: output past %d MiB is not kept\n", maxTranscript>>20)
		}
	}
	return len(p), nil
}
