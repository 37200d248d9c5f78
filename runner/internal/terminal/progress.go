package terminal

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/agentspec/agentspec/internal/base/text"
)

const (
	barWidth    = 20
	redrawEvery = 100 * time.Millisecond
)

// Progress shows a bar for each stage on a terminal, and a line for each elsewhere.
type Progress struct {
	out *os.File
	bar bool

	mu          sync.Mutex
	stage       string
	done, total int64
	drawn       time.Time
}

// NewProgress returns a Progress that writes to out.
func NewProgress(out *os.File) *Progress {
	return &Progress{out: out, bar: Is(out) && os.Getenv("TERM") != "dumb"}
}

// Begin starts a stage of total bytes.
func (p *Progress) Begin(stage string, total int64) {
	p.End()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stage = text.Escape(stage)
	p.done = 0
	p.total = max(total, 1)
	if !p.bar {
		fmt.Fprintf(p.out, "agentspec: %s (%.1f MB)\n", p.stage, float64(total)/1e6)
	}
	p.draw()
}

// Write counts bytes as done.
func (p *Progress) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done = min(p.total, p.done+int64(len(b)))
	if time.Since(p.drawn) > redrawEvery {
		p.draw()
	}
	return len(b), nil
}

// End leaves the last stage's bar on the screen.
func (p *Progress) End() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar && p.stage != "" {
		p.draw()
		fmt.Fprintln(p.out)
	}
	p.stage = ""
}

func (p *Progress) draw() {
	if !p.bar {
		return
	}
	filled := int(barWidth * p.done / p.total)
	bar := fmt.Sprintf(" [%-*s] %.1f/%.1f MB", barWidth, strings.Repeat("=", filled), float64(p.done)/1e6, float64(p.total)/1e6)
	columns, _ := Size(p.out)
	fmt.Fprintf(p.out, "\r%s%s\x1b[K", text.Clip(p.stage, max(0, int(columns)-len(bar)-4)), bar)
	p.drawn = time.Now()
}
