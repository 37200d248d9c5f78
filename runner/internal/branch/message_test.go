package branch

import (
	"strings"
	"testing"
)

func TestDefaultMessage(t *testing.T) {
	long := strings.Repeat("word ", 20) + "end"
	for prompt, want := range map[string]string{
		" \n":                       "Changes of agentspec run r",
		"Fix it\n":                  "Fix it",
		"## Fix  it\r\n\r\nBecause": "Fix it\n\nBecause",
		long:                        strings.Repeat("word ", 12) + "word...\n\n" + long,
		strings.Repeat("é", 73):     strings.Repeat("é", 69) + "...\n\n" + strings.Repeat("é", 73),
	} {
		if got := defaultMessage(prompt, "r"); got != want {
			t.Errorf("%q gives %q, want %q", prompt, got, want)
		}
	}
}
