package terminal

import "math/bits"

type sequenceState int

const (
	outside            sequenceState = iota
	escaped                          // An ESC has come.
	inIntermediates                  // An ESC has come, and then a character such as "(".
	inControlSequence                // This is what follows "ESC [".
	inSystemCommand                  // This is what follows "ESC ]".
	inOtherString                    // This is the body of a DCS, SOS, PM or APC.
	otherStringEscaped               // That body had an ESC, which may be its end.
)

// A position is where output in UTF-8 has got to, in the grammar of ECMA-48.
// The parser of x/ansi does not serve here: it takes a byte within "✳" for the end of a window's title.
type position struct {
	state   sequenceState
	missing int  // how many bytes the present character still lacks
	midLine bool // text has been written since the last line feed
}

// between reports whether the output is within neither a sequence nor a character.
func (p *position) between() bool { return p.state == outside && p.missing == 0 }

func (p *position) advance(b byte) {
	switch ones := bits.LeadingZeros8(^b); {
	case ones == 1:
		p.missing = max(p.missing-1, 0)
	case 2 <= ones && ones <= 4:
		p.missing = ones - 1
	default:
		p.missing = 0
	}
	if p.state == outside && (b == '\n' || b >= ' ') {
		p.midLine = b != '\n'
	}
	p.state = p.state.after(b)
}

func (s sequenceState) after(b byte) sequenceState {
	switch {
	case b == can || b == sub, s == otherStringEscaped && b == '\\', s == inSystemCommand && b == bel:
		return outside
	case s == inOtherString || s == otherStringEscaped: // What tmux passes on has whole sequences in its body.
		if b == esc {
			return otherStringEscaped
		}
		return inOtherString
	case b == esc:
		return escaped
	case s == outside, s == inSystemCommand, b < ' ', b > '~':
		return s
	case s == inControlSequence:
		if b < '@' {
			return s
		}
		return outside
	case b < '0':
		return inIntermediates
	case s == escaped:
		return introducedBy(b)
	}
	return outside
}

func introducedBy(b byte) sequenceState {
	switch b {
	case '[':
		return inControlSequence
	case ']':
		return inSystemCommand
	case 'P', 'X', '^', '_':
		return inOtherString
	}
	return outside
}
