package risk

import (
	"bytes"
	"image"
	"image/png"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/test/testenv"
)

func picture(t *testing.T, side int) string {
	var data bytes.Buffer
	testenv.Check(t, png.Encode(&data, image.NewGray(image.Rect(0, 0, side, side))))
	return data.String()
}

func TestTextCannotHideAsBinary(t *testing.T) {
	const script = "echo hello\necho hidden\nexit\n"
	noise := strings.Repeat("\x00\x01\xfe\x02", 1000)
	large := strings.Repeat("# a comment\n", store.MaxText/12+1)
	cases := []struct {
		name, before, after, mark string
		shown                     bool
	}{
		{"padded", "echo hello\n", script + noise, wasText, true},
		{"long", "echo hello\n", script + "\x00" + strings.Repeat("# x\n", headSize), wasText, true},
		{"grown", "echo hello\n", script + large, wasText, true},
		{"polyglot", "let a\n", "GIF89a=1/*" + noise + "*/;hidden()", wasText, true},
		{"shebang", "", "#!/bin/sh\n" + script + noise, binaryScript, true},
		{"new.js", "", "GIF89a=1/*" + noise + "*/;hidden()", binaryScript, true},
		{"again.sh", script + noise, "x\xff\n" + script + noise, binaryScript, true},
		{"command*", "", "GIF89a\xff\n" + script + noise, binaryScript, true},
		{"sourced", "", script + noise, "", true},
		{"notes", "", "one line" + strings.Repeat("\x00", 100), "", true},
		{"text-again", noise, script, "", true},
		{"changed.png", picture(t, 1), picture(t, 2), "", false},
		{"executable.png*", picture(t, 1), picture(t, 3), "", false},
		{"new.png", "", picture(t, 4), "", false},
		{"paper.pdf", "", "%PDF-1.7\n" + script + noise, "", false},
		{"program*", "", "\x7fELF\x02\x01\x01" + noise, "", false},
		{"fixture.bin", noise, noise + noise, "", false},
	}
	before := files{}
	after := files{}
	for _, c := range cases {
		if c.before != "" {
			before[c.name] = c.before
		}
		after[c.name] = c.after
	}
	f := newFixture(t, before, after)
	marks := f.marks(t, Rules{Tree: "/tree"})
	shown, err := Disguised(t.Context(), f.store, f.changes)
	testenv.Check(t, err)
	for _, c := range cases {
		name := strings.TrimSuffix(c.name, "*")
		if marks[name] != c.mark || shown[name] != c.shown {
			t.Errorf("%s: the mark is %q, and shown is %v; want %q and %v", name, marks[name], shown[name], c.mark, c.shown)
		}
	}
}
