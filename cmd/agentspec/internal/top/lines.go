package top

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/agentspec/agentspec/cmd/agentspec/internal/pager"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
)

// These bound what is kept of a pane.
const (
	maxLines     = 2000
	maxLineBytes = 2000
	maxPatch     = 1 << 20
)

// A line is text that is safe to show. Only [plain] makes one.
type line struct {
	text  string
	style text.Style
}

func plain(s string) line {
	return line{text: strings.ReplaceAll(text.Escape(text.Clip(s, maxLineBytes)), "\t", "    ")}
}

func styled(style text.Style, s string) line {
	l := plain(s)
	l.style = style
	return l
}

// A page is the lines of a pane. Long ones are wrapped, since the end of one may be an answer, or part of a change to apply.
type page struct {
	lines []line

	width int // for which rows was made
	rows  []line
}

// at returns the rows that the lines take in a window of some width.
func (p *page) at(width int) []line {
	if p.width == width {
		return p.rows
	}
	p.width = width
	p.rows = nil
	for _, l := range p.lines {
		if len(l.text) <= width {
			p.rows = append(p.rows, l)
			continue
		}
		for row := range strings.SplitSeq(ansi.Hardwrap(l.text, width, true), "\n") {
			p.rows = append(p.rows, line{row, l.style})
		}
	}
	return p.rows
}

// diffLines lists the changes with their marks, and then shows the start of the patch.
func diffLines(ctx context.Context, diff *runner.Diff) ([]line, error) {
	if len(diff.Changes) == 0 {
		return []line{plain("No file has changed.")}, nil
	}
	var lines []line
	for _, c := range diff.Changes[:min(len(diff.Changes), maxLines)] {
		summary := fmt.Sprintf("%-8s +%d -%d  %s", c.Kind, c.Added, c.Removed, text.Name(c.Path))
		if c.Mark != "" {
			lines = append(lines, styled(text.Yellow, "needs --allow: "+summary+": "+c.Mark))
		} else {
			lines = append(lines, plain(summary))
		}
	}
	var patch head
	if err := diff.Patch(ctx, &patch, false); err != nil && !patch.full {
		return nil, err
	}
	lines = append(lines, line{})
	var styler pager.Styler
	for s := range strings.Lines(string(patch.data)) {
		lines = append(lines, styled(styler.Next(s), strings.TrimSuffix(s, "\n")))
	}
	if patch.full || len(diff.Changes) > maxLines {
		lines = append(lines, styled(text.Yellow, "There is more, which  agentspec diff  shows."))
	}
	return lines, nil
}

// A head takes the start of a patch, and then fails.
type head struct {
	data []byte
	full bool
}

func (h *head) Write(p []byte) (int, error) {
	if h.full = len(h.data)+len(p) > maxPatch; h.full {
		return 0, errors.New("the patch is too long to show")
	}
	h.data = append(h.data, p...)
	return len(p), nil
}

// A tail keeps the last lines of a stream, and shows them a few times a second at most.
type tail struct {
	show  func([]line)
	empty string // is shown while there are none

	mu    sync.Mutex
	lines []line
	open  line        // a last one that has not ended
	due   *time.Timer // nil if all has been shown
}

const showEvery = 200 * time.Millisecond

func newTail(show func([]line), empty string) *tail {
	t := &tail{show: show, empty: empty}
	t.setOpen(line{})
	return t
}

func (t *tail) add(l line) {
	t.mu.Lock()
	t.lines = append(t.lines, l)
	if len(t.lines) > 2*maxLines {
		t.lines = slices.Delete(t.lines, 0, maxLines)
	}
	t.mu.Unlock()
	t.setOpen(line{})
}

func (t *tail) setOpen(l line) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open = l
	if t.due == nil {
		t.due = time.AfterFunc(showEvery, t.flush)
	}
}

func (t *tail) flush() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.due == nil {
		return
	}
	t.due.Stop()
	t.due = nil
	lines := slices.Clone(t.lines)
	if t.open.text != "" {
		lines = append(lines, t.open)
	}
	if len(lines) == 0 {
		lines = []line{plain(t.empty)}
	}
	t.show(lines)
}

// A transcript makes lines of what a command has printed, which may be meant for a terminal.
type transcript struct {
	*tail
	unended []byte
}

func (t *transcript) Write(p []byte) (int, error) {
	for part := range bytes.Lines(p) {
		t.unended = append(t.unended, part...)
		if bytes.HasSuffix(part, []byte("\n")) || len(t.unended) > 16*maxLineBytes {
			t.add(printed(t.unended))
			t.unended = t.unended[:0]
		}
	}
	t.setOpen(printed(t.unended))
	return len(p), nil
}

// printed drops a line's escape sequences, and what a carriage return has written over.
func printed(raw []byte) line {
	s := strings.TrimRight(ansi.Strip(string(raw)), "\r\n")
	return plain(s[strings.LastIndexByte(s, '\r')+1:])
}
