package terminal

import (
	"bytes"
	"io"
	"regexp"
	"time"
)

const (
	pasteStart = "\x1b[200~"
	pasteEnd   = "\x1b[201~"

	// maxPaste is the longest paste that is held back to see whether it names images.
	maxPaste = 8 << 10
	// replyPause is the silence after which a terminal's reply is taken to be over.
	replyPause = 500 * time.Millisecond
)

var (
	// A terminal's replies that can hold a program's own text are control strings. These start one.
	stringStarts = []string{"\x1b]", "\x1bP", "\x1b_", "\x1b^", "\x1bX"}
	// mayBePaths matches the start of a paste that could still turn out to be paths.
	mayBePaths = regexp.MustCompile(`^\s*((/|~|'|"|f)[^\x00-\x08\x0b\x0c\x0e-\x1f]*)?(\x1b(\[(2(01?)?)?)?)?$`)
)

// A pasteFilter passes a terminal's input on, and lets a function rewrite the user's bracketed pastes.
type pasteFilter struct {
	in      io.Reader
	rewrite func(paste string) string

	ready   []byte // This can be passed on.
	held    []byte // This is a paste, from its start, whose end has not come yet.
	last    byte   // This is the latest byte of input.
	inReply bool   // A control string has begun since the last silence.
	err     error
}

// ForwardImages returns the input of a terminal with each pasted path of an image replaced by what keep returns for it.
// keep puts the image in the sandbox. A paste for which it fails stays as it was.
func ForwardImages(in io.Reader, keep KeepImage) io.Reader {
	return &pasteFilter{in: in, rewrite: keep.rewrite}
}

func (f *pasteFilter) Read(p []byte) (int, error) {
	for len(f.ready) == 0 && f.err == nil && len(p) > 0 {
		// Only time spent waiting here is silence. The sandbox can delay the next call, by not reading.
		began := time.Now()
		var n int
		n, f.err = f.in.Read(p)
		if time.Since(began) >= replyPause {
			f.inReply = false
		}
		f.take(p[:n])
		if f.err != nil {
			f.release()
		}
	}
	if len(f.ready) == 0 {
		return 0, f.err
	}
	n := copy(p, f.ready)
	f.ready = f.ready[n:]
	return n, nil
}

func (f *pasteFilter) take(input []byte) {
	for i, c := range input {
		f.noteReply(c)
		if f.held == nil && !bytes.HasPrefix(input[i:], []byte(pasteStart)) {
			f.ready = append(f.ready, c)
			continue
		}
		f.held = append(f.held, c)
		if bytes.HasSuffix(f.held, []byte(pasteEnd)) || len(f.held) > maxPaste {
			f.endPaste()
		}
	}
	// A key such as Ctrl-C must not wait for an end that may never come.
	if f.held != nil && !mayBePaths.Match(f.held[len(pasteStart):]) {
		f.release()
	}
}

// noteReply sees each byte of input. An 8-bit introducer counts only where it cannot be the end of a character.
func (f *pasteFilter) noteReply(c byte) {
	isC1 := c == osc || c == dcs || c == 0x9f || c == 0x9e || c == 0x98
	if isC1 && (f.last < 0x80 || f.last == 0xc2 || f.held == nil) {
		f.inReply = true
	}
	for _, start := range stringStarts {
		if f.last == start[0] && c == start[1] {
			f.inReply = true
		}
	}
	f.last = c
}

func (f *pasteFilter) endPaste() {
	body, whole := bytes.CutSuffix(f.held[len(pasteStart):], []byte(pasteEnd))
	if whole && !f.inReply {
		f.held = []byte(pasteStart + f.rewrite(string(body)) + pasteEnd)
	}
	f.release()
}

func (f *pasteFilter) release() {
	f.ready = append(f.ready, f.held...)
	f.held = nil
}
