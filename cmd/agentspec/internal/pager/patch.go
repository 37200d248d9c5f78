package pager

import (
	"bytes"
	"io"
	"strings"

	"github.com/agentspec/agentspec/internal/base/text"
)

// A PatchWriter colours a patch, and spells out every control character in it.
type PatchWriter struct {
	w       io.Writer
	palette text.Palette
	line    []byte
	styler  Styler
}

// NewPatchWriter returns a writer to w, which must be flushed.
func NewPatchWriter(w io.Writer, palette text.Palette) *PatchWriter {
	return &PatchWriter{w: w, palette: palette}
}

func (p *PatchWriter) Write(data []byte) (int, error) {
	var out strings.Builder
	for line := range bytes.Lines(data) {
		p.line = append(p.line, line...)
		if line[len(line)-1] == '\n' {
			out.WriteString(p.paint())
		}
	}
	_, err := io.WriteString(p.w, out.String())
	return len(data), err
}

// Flush writes a last line that has no end.
func (p *PatchWriter) Flush() {
	if len(p.line) > 0 {
		_, _ = io.WriteString(p.w, p.paint())
	}
}

func (p *PatchWriter) paint() string {
	line := strings.TrimSuffix(string(p.line), "\n")
	p.line = p.line[:0]
	return p.palette.Paint(p.styler.Next(line), text.Escape(line)) + "\n"
}

// A Styler gives each line of a patch its style.
type Styler struct{ inHunk bool }

// Next returns the style of the line that follows those before.
func (s *Styler) Next(line string) (style text.Style) {
	switch {
	case strings.HasPrefix(line, "diff "):
		style = text.Bold
		s.inHunk = false
	case strings.HasPrefix(line, "@@"):
		style = text.Cyan
		s.inHunk = true
	case strings.HasPrefix(line, "#"):
		style = text.Yellow
	case !s.inHunk:
		style = text.Bold
	case strings.HasPrefix(line, "+"):
		style = text.Green
	case strings.HasPrefix(line, "-"):
		style = text.Red
	}
	return style
}
