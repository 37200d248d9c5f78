package terminal

import (
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The control characters that start and end a control string, by their names in ECMA-48.
const (
	bel = 0x07
	can = 0x18
	sub = 0x1a
	esc = 0x1b
	dcs = 0x90
	st  = 0x9c
	osc = 0x9d
)

// maxHeader bounds the start of a control string, which is all that the filter ever holds back.
const maxHeader = 64

// GuardClipboard returns w itself, unless w is a terminal. For a terminal it returns a writer, for one goroutine,
// that leaves out the sequences with which a program writes the clipboard or asks for it.
func GuardClipboard(w io.Writer) io.Writer {
	_, lent := w.(*Terminal)
	file, isFile := w.(*os.File)
	if lent || isFile && Is(file) {
		return &clipboardFilter{to: w}
	}
	return w
}

type filterState int

const (
	inText         filterState = iota
	afterEscape                // An ESC is held back.
	inHeader                   // The start of a control string is held back.
	inDropped                  // The rest of a control string is being left out.
	droppedEscape              // That string had an ESC, which may be its end.
	inCodingSwitch             // A sequence that would change the terminal's encoding is being left out.
)

// A clipboardFilter reads output as a terminal for UTF-8 would.
//
// It holds back only what the terminal could not draw yet: part of a character, or the start of a sequence that may be
// one of those. What it writes never ends in such a start, so two streams to one terminal cannot make up a sequence
// between them. What it still holds when the output ends is dropped, for the same reason.
type clipboardFilter struct {
	to      io.Writer
	out     []byte // what the present write passes on
	partial []byte // a character that the last write cut short

	state      filterState
	kind       rune   // of the present control string: osc or dcs
	introducer string // how the string's start was spelled
	header     []byte // what has followed that
}

func (f *clipboardFilter) Write(p []byte) (int, error) {
	rest := p
	if len(f.partial) > 0 {
		rest = slices.Concat(f.partial, p)
	}
	f.out = f.out[:0]
	for utf8.FullRune(rest) {
		r, size := utf8.DecodeRune(rest)
		if size == 1 {
			r = rune(rest[0]) // Some terminals take a stray byte for a C1 control.
		}
		f.take(r, rest[:size])
		rest = rest[size:]
	}
	f.partial = slices.Clone(rest)
	if len(f.out) == 0 {
		return len(p), nil
	}
	if _, err := f.to.Write(f.out); err != nil {
		return 0, err
	}
	return len(p), nil
}

// take handles the character r, which was spelled raw.
func (f *clipboardFilter) take(r rune, raw []byte) {
	switch f.state {
	case inText:
		f.takeText(r, raw)
	case afterEscape:
		f.takeAfterEscape(r, raw)
	case inHeader:
		f.takeHeader(r, raw)
	case inDropped:
		f.takeDropped(r)
	case droppedEscape:
		f.takeDroppedEscape(r, raw)
	case inCodingSwitch:
		f.takeCodingSwitch(r, raw)
	}
}

// takeText also sees the bodies of the control strings that pass, since a terminal starts a new sequence anywhere.
func (f *clipboardFilter) takeText(r rune, raw []byte) {
	switch r {
	case esc:
		f.state = afterEscape
	case osc, dcs:
		f.startString(r, string(raw))
	default:
		f.out = append(f.out, raw...)
	}
}

func (f *clipboardFilter) takeAfterEscape(r rune, raw []byte) {
	switch {
	case r == ']':
		f.startString(osc, "\x1b]")
	case r == 'P':
		f.startString(dcs, "\x1bP")
	case r == '%':
		// Outside UTF-8, a byte within an ordinary character could start a control string.
		f.state = inCodingSwitch
	case r == esc || r == can || r == sub || r >= utf8.RuneSelf:
		// Terminals differ on whether these cancel the ESC, so it is left out.
		f.state = inText
		f.takeText(r, raw)
	case unicode.IsControl(r):
		// A terminal acts on this, and still waits for the rest of the sequence.
		f.out = append(f.out, raw...)
	default:
		f.out = append(f.out, esc, raw[0])
		f.state = inText
	}
}

// takeCodingSwitch leaves out the sequence up to its final character. See ECMA-35, section 15.4.
func (f *clipboardFilter) takeCodingSwitch(r rune, raw []byte) {
	if ' ' <= r && r <= '/' {
		return
	}
	f.state = inText
	if r < '0' || r > '~' {
		f.takeText(r, raw)
	}
}

func (f *clipboardFilter) startString(kind rune, introducer string) {
	f.state = inHeader
	f.kind = kind
	f.introducer = introducer
	f.header = f.header[:0]
}

func (f *clipboardFilter) takeHeader(r rune, raw []byte) {
	if r == esc || r == bel || r == st || r == can || r == sub {
		f.endHeader(r, raw)
		return
	}
	if r < utf8.RuneSelf && unicode.IsControl(r) {
		return // A terminal skips it, so it could split a number in two.
	}
	f.header = append(f.header, raw...)
	switch judge(f.kind, string(f.header)) {
	case undecided:
	case harmless:
		f.passHeader("")
	case malformed:
		if f.introducer[0] == esc {
			f.state = inDropped
			return
		}
		// It was most likely a byte of text in another encoding, so the text after it is kept.
		f.out = append(f.out, f.header[:len(f.header)-len(raw)]...)
		f.state = inText
		f.takeText(r, raw)
	case forClipboard:
		f.state = inDropped
	}
}

// endHeader handles a control string that has no body, such as the one that resets the cursor's colour.
func (f *clipboardFilter) endHeader(r rune, raw []byte) {
	complete := r != can && r != sub && f.kind == osc && judge(osc, string(f.header)+";") == harmless
	switch {
	case complete && r == esc:
		f.passHeader("\x1b\\") // Its end goes with it, or later digits could lengthen its number.
	case complete:
		f.passHeader(string(raw))
	}
	f.state = inText
	if r == esc {
		f.state = droppedEscape
	}
}

func (f *clipboardFilter) passHeader(end string) {
	f.out = append(f.out, f.introducer...)
	f.out = append(f.out, f.header...)
	f.out = append(f.out, end...)
	f.state = inText
}

func (f *clipboardFilter) takeDropped(r rune) {
	switch {
	case r == esc:
		f.state = droppedEscape
	case r == st || r == can || r == sub || r == bel && f.kind == osc:
		f.state = inText
	}
}

func (f *clipboardFilter) takeDroppedEscape(r rune, raw []byte) {
	switch {
	case r == '\\':
		f.state = inText
	case f.kind == dcs && (r == esc || r == ']'):
		f.state = inDropped // It is part of what tmux or screen would pass on.
	default:
		f.state = afterEscape
		f.takeAfterEscape(r, raw)
	}
}

// A verdict is what the start of a control string says about the whole.
type verdict int

const (
	undecided verdict = iota
	harmless
	forClipboard
	malformed // Terminals may differ on what it means.
)

var (
	// An OSC starts with a number, which is short enough not to overflow, or with one of a few letters.
	oscNumber   = regexp.MustCompile(`^0*([0-9]{0,5})(;|$)`)
	oscLetter   = regexp.MustCompile(`^[ILPRl]$`)
	iTermAction = regexp.MustCompile(`^([A-Za-z]*)([=;]?)$`)

	// The DCS strings that pass are sixel images, queries for a setting or a capability, and batched drawing. Any other may
	// be a wrapper, whose body tmux or screen hands to the outer terminal, in pieces if the program likes.
	dcsKnown = regexp.MustCompile(`^([0-9;]*q|[$+]q|=[12]s)$`)
	dcsStart = regexp.MustCompile(`^([0-9;]*|[$+]|=[12]?)$`)
)

// judge reads the start of a control string of some kind.
func judge(kind rune, header string) verdict {
	switch {
	case len(header) > maxHeader:
		return malformed
	case kind == osc:
		return judgeOSC(header)
	case dcsKnown.MatchString(header):
		return harmless
	case dcsStart.MatchString(header):
		return undecided
	}
	return malformed
}

func judgeOSC(header string) verdict {
	if oscLetter.MatchString(header) {
		return harmless
	}
	number := oscNumber.FindStringSubmatch(header)
	switch {
	case number == nil:
		return malformed
	case number[2] == "":
		return undecided
	}
	switch number[1] {
	case "52", "5522": // These are xterm's and kitty's.
		return forClipboard
	case "1337", "50": // iTerm2 takes both, with the name of an action.
		return judgeITermAction(header[len(number[0]):])
	}
	return harmless
}

func judgeITermAction(start string) verdict {
	action := iTermAction.FindStringSubmatch(start)
	switch {
	case action == nil:
		return malformed
	case strings.Contains(strings.ToLower(action[1]), "copy"): // Copy, CopyToClipboard and EndCopy.
		return forClipboard
	case action[2] == "":
		return undecided
	case action[1] == "":
		return malformed
	}
	return harmless
}
