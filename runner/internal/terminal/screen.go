package terminal

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
)

// A screen is what a command's output has done to the terminal that outlasts the command.
type screen struct {
	pending      []byte // an escape sequence that the last write cut short
	modes        map[string]bool
	keyboard     bool   // the kitty protocol or xterm's modifyOtherKeys
	keyboardMode string // the sequence that set it
	styled       bool
	queried      bool
}

// modeDefaults lists the DEC private modes that would hinder a shell, and their usual state:
// cursor keys, wrapping, the cursor, mouse and focus reports, pasting, batching and the alternate screens.
var modeDefaults = []struct {
	mode string
	on   bool
}{
	{"1", false}, {"7", true}, {"25", true}, {"1000", false}, {"1002", false}, {"1003", false}, {"1004", false},
	{"1006", false}, {"1015", false}, {"2004", false}, {"2026", false}, {"47", false}, {"1047", false}, {"1049", false},
}

const maxSequence = 64

var (
	controlSequence = regexp.MustCompile(`^\x1b\[([0-?]*)([ -/]*)([@-~])`)
	stringQuery     = regexp.MustCompile(`^\x1b(\][0-9;a-z]*\?|P[+$]q|_G|Z)`)
	unfinished      = regexp.MustCompile(`^\x1b(\[[0-?]*[ -/]*|\][0-9;a-z]*|P[+$]?|_)?$`)
)

func (s *screen) observe(p []byte) {
	if len(s.pending) > 0 {
		p, s.pending = append(s.pending, p...), nil
	}
	for {
		at := bytes.IndexByte(p, 0x1b)
		if at < 0 {
			return
		}
		head := p[at:min(len(p), at+maxSequence)]
		if length, isStyle := styleLength(head); isStyle { // Most are, and the patterns are slow.
			s.styled = len(bytes.Trim(head[2:length-1], "0")) > 0
		} else if m := controlSequence.FindSubmatch(head); m != nil {
			s.control(string(m[1]), string(m[2])+string(m[3]))
		} else if stringQuery.Match(head) {
			s.queried = true
		} else if len(head) < maxSequence && unfinished.Match(head) {
			s.pending = slices.Clone(head)
		}
		p = p[at+1:]
	}
}

func (s *screen) control(parameters, final string) {
	if strings.HasPrefix(parameters, ">") && (final == "m" || final == "u") {
		s.keyboardMode = "\x1b[" + parameters + final
	}
	modes, private := strings.CutPrefix(parameters, "?")
	switch {
	case final == "m" && strings.HasPrefix(parameters, ">"):
		s.keyboard = strings.Contains(parameters, ";") && !strings.HasSuffix(parameters, ";0")
	case final == "m":
		s.styled = strings.Trim(parameters, "0") != ""
	case private && (final == "h" || final == "l"):
		if s.modes == nil {
			s.modes = map[string]bool{}
		}
		for _, d := range modeDefaults {
			if slices.Contains(strings.Split(modes, ";"), d.mode) {
				s.modes[d.mode] = final == "h"
			}
		}
	case final == "u" && parameters != "" && !private:
		s.keyboard = parameters[0] != '<'
	case final == "c", final == "n", final == "t", final == "$p",
		final == "u" && private, final == "q" && strings.HasPrefix(parameters, ">"):
		s.queried = true
	}
}

func setMode(mode string, on bool) string {
	if on {
		return "\x1b[?" + mode + "h"
	}
	return "\x1b[?" + mode + "l"
}

// reset returns the sequences that undo what is left set, which after a clean exit is nothing.
func (s *screen) reset() string {
	var b strings.Builder
	if s.keyboard {
		b.WriteString("\x1b[<u\x1b[>4m")
	}
	for _, d := range modeDefaults {
		if on, seen := s.modes[d.mode]; seen && on != d.on {
			b.WriteString(setMode(d.mode, d.on))
		}
	}
	if s.styled {
		b.WriteString("\x1b[m")
	}
	return b.String()
}

// restore returns the sequences that set the same modes on another terminal.
func (s *screen) restore() string {
	var b strings.Builder
	for _, d := range modeDefaults {
		if on, seen := s.modes[d.mode]; seen && on != d.on && d.mode != "2026" {
			b.WriteString(setMode(d.mode, on))
		}
	}
	if s.keyboard {
		b.WriteString(s.keyboardMode)
	}
	return b.String()
}
