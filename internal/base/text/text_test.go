package text

import (
	"encoding/json"
	"os/exec"
	"testing"
)

var hostile = []string{"", "plain", "a b", "it's", "$(x) `y`", "\x1b[2J", "a\nb", "\xff", "\u009b", "\u202e", "\U000e0041", "\u3164", `\'`}

func TestShellWordsMeanThemselves(t *testing.T) {
	for _, s := range hostile {
		word := Shell(s)
		if got, err := exec.Command("bash", "-c", "printf %s "+word).Output(); err != nil || string(got) != s || Escape(word) != word {
			t.Errorf("%q is quoted as %q, which is %q (%v)", s, word, got, err)
		}
	}
}

func TestEscapedJSONKeepsItsValue(t *testing.T) {
	for _, s := range hostile {
		var want, got string
		data, _ := json.Marshal(s)
		_ = json.Unmarshal(data, &want)
		safe := EscapeJSON(string(data))
		if err := json.Unmarshal([]byte(safe), &got); err != nil || got != want || Escape(safe) != safe {
			t.Errorf("%q became %s", s, safe)
		}
	}
}
