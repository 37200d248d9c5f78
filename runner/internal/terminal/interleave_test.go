package terminal

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestOwnOutputWaitsForAPlace(t *testing.T) {
	const alert = "\x1b]9;look\x1b\\\a"
	// The alert and the line are asked for at "|". They belong at "A" and "L".
	for _, want := range []string{
		"|ALtext\n",
		"te|Axt\nLmore",
		"\x1b[3|1mALtext",
		"\x1b]0;✳ ti|tle\aALtext",
		"\x1b]0;title\x1b|\\ALtext",
		"\x1bPtmux;\x1b\x1b]9;x\a|\x1b\\ALtext",
		"\xe2\x9c|\xb3A\nL",
	} {
		synctest.Test(t, func(t *testing.T) {
			var screen testenv.Buffer
			in := NewInterleaver(&screen)
			command := in.Watch(&screen)
			before, after, _ := strings.Cut(strings.NewReplacer("A", "", "L", "").Replace(want), "|")
			_, _ = io.WriteString(command, before)
			in.Alert("look")
			in.Line("line\n")
			synctest.Wait()
			_, _ = io.WriteString(command, after)
			in.Close()
			if want := strings.NewReplacer("|", "", "A", alert, "L", "line\n").Replace(want); screen.String() != want {
				t.Errorf("got %q, want %q", screen.String(), want)
			}
		})
	}
}
