package terminal

import "testing"

func TestScreen(t *testing.T) {
	for _, c := range []struct {
		output, reset string
		queried       bool
	}{
		{"plain \x1b[31mred\x1b[0m \x1b[?1049h\x1b[?25l\x1b[?25h\x1b[?1049l\x1b]0;title\a", "", false},
		{"\x1b[?1000;1006h\x1b[1m\x1b[>1u", "\x1b[<u\x1b[>4m\x1b[?1000l\x1b[?1006l\x1b[m", false},
		{"\x1b[c", "", true},
		{"\x1b]11;?\a", "", true},
		{"\x1b[?2026$p", "", true},
	} {
		for _, size := range []int{1, len(c.output)} {
			var s screen
			for rest := c.output; rest != ""; rest = rest[size:] {
				s.observe([]byte(rest[:size]))
			}
			if s.reset() != c.reset || s.queried != c.queried {
				t.Errorf("%q in writes of %d: reset %q, queried %v", c.output, size, s.reset(), s.queried)
			}
		}
	}
}
