package terminal

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/ansi/parser"
)

// Emulating a terminal is slow, and most output scrolls away before anyone looks. So output that holds only text and
// colours waits until the screen is asked for, and the lines that would have scrolled away by then are dropped.

const (
	trimEvery = 1 << 20
	maxUnseen = 4 << 20
)

// unseen is output that the emulator has not had yet.
type unseen struct {
	data    []byte
	checked int // so much of it is known to be plain
	trimmed int // its length after it was last trimmed

	taken *ansi.Parser // It has read all that was taken, and so is in the same state as the emulator's.
}

// add takes more output. It reports whether all can go on waiting, if so many lines are kept.
func (u *unseen) add(p []byte, lines int) (canWait bool) {
	u.data = append(u.data, p...)
	if u.taken != nil && u.taken.State() != parser.GroundState {
		return false // What looks like text is the rest of a sequence, which may be a query.
	}
	for u.checked < len(u.data) {
		rest := u.data[u.checked:]
		if !utf8.FullRune(rest) {
			break
		}
		if rest[0] >= utf8.RuneSelf {
			_, size := utf8.DecodeRune(rest)
			if size == 1 { // Outside a character, such a byte can start a sequence.
				return false
			}
			u.checked += size
			continue
		}
		if c := rest[0]; c >= ' ' || c == '\n' || c == '\r' || c == '\t' {
			u.checked++
			continue
		}
		length, whole := styleLength(rest)
		if !whole && length < len(rest) || length > maxSequence {
			return false
		}
		if !whole {
			break
		}
		u.checked += length
	}
	if len(u.data) > u.trimmed+trimEvery {
		u.trim(lines)
	}
	return len(u.data) < maxUnseen
}

// styleLength returns how far p reads as a sequence that sets colours or the like, and whether that is all of one.
func styleLength(p []byte) (length int, whole bool) {
	for i, c := range p {
		switch {
		case i == 0 && c == 0x1b, i == 1 && c == '[', i > 1 && c >= '0' && c <= ';':
		case i > 1 && c == 'm':
			return i + 1, true
		default:
			return i, false
		}
	}
	return len(p), false
}

// trim keeps the last lines, and the styles that hold where they start.
func (u *unseen) trim(lines int) {
	defer func() { u.trimmed = len(u.data) }()
	cut := u.checked
	for range lines {
		if cut = bytes.LastIndex(u.data[:cut], []byte("\r\n")); cut < 0 {
			return
		}
	}
	styles := lastStyles(u.data[:cut])
	u.checked += len(styles) - cut
	u.data = append(append(u.data[:0], styles...), u.data[cut:]...)
}

// lastStyles returns sequences that leave the same style as plain output does: the last of each kind since it was reset.
func lastStyles(output []byte) []byte {
	var styles [][]byte
	seen := map[string]bool{}
	for !seen["\x1b[0m"] && !seen["\x1b[m"] {
		at := bytes.LastIndexByte(output, 0x1b)
		if at < 0 {
			break
		}
		length, _ := styleLength(output[at:])
		if style := output[at : at+length]; !seen[string(style)] {
			seen[string(style)] = true
			styles = append(styles, style)
		}
		output = output[:at]
	}
	slices.Reverse(styles)
	return slices.Concat(styles...)
}

// take returns all that waits.
func (u *unseen) take() []byte {
	data, taken := u.data, u.taken
	*u = unseen{} // If the parser panics, it is replaced as the emulator is.
	if taken == nil {
		taken = ansi.NewParser()
	}
	for _, c := range data {
		taken.Advance(c)
	}
	u.taken = taken
	return data
}
