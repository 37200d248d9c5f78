package dockerfile

import (
	"slices"
	"strings"
	"testing"
)

func TestWhatABuildCanUse(t *testing.T) {
	files := []string{"a.go", "b.txt", "dir/c.go", "dir/sub/d", "link", "with space"}
	all := strings.Join(files, ",")
	for _, c := range []struct{ text, ignore, want string }{
		{"FROM x\nRUN true\n# COPY . .", "", ""},
		{"FROM x\ncopy --chown=1 ./a.go /b.txt /to/", "", "a.go,b.txt"},
		{"FROM x\r\nCOPY a.go \\ \r\n# a comment\r\n\r\n  dir/ /to", "", "a.go,dir/c.go,dir/sub/d"},
		{"# escape=`\nFROM x\nCOPY a.go `\n b.txt /to", "", "a.go,b.txt"},
		{"FROM x\nADD *.go https://a.test/x /to", "", "a.go"},
		{"FROM x\nCOPY dir/${NAME} /to", "", "dir/c.go,dir/sub/d"},
		{"FROM x\nCOPY $NAME /to", "", all},
		{"FROM x\nCOPY [\"b.txt\", \"/to\"]", "", "b.txt"},
		{"FROM x\nCOPY [\"with space\", \"/to\"]", "", all},
		{"FROM x\nCOPY link/c.go /to", "", all},
		{"FROM x\nCOPY --from=y . /to\nRUN --mount=type=cache,target=/c true", "", ""},
		{"FROM x\nRUN --mount=type=bind,source=b.txt,target=/b true", "", "b.txt"},
		{"FROM x\nRUN --mount=target=/src true", "", all},
		{"FROM x\nCOPY . .", "dir\n*.txt\n!dir/sub\nl*\nw*", "a.go,dir/sub/d"},
		{"FROM x AS early\nCOPY a.go /\nFROM y AS dev\nFROM dev\nCOPY . .", "", "a.go"},
		{"FROM x AS dev\nRUN python <<E\nfrom a import b\nE\nCOPY a.go /", "", "a.go"},
		{"FROM x AS dev\nRUN psql <<E\nSELECT 1\nFROM users\nE\nCOPY a.go /", "", "a.go"},
	} {
		got, err := Parse([]byte(c.text), "dev", nil).Select(files, []byte(c.ignore), func(name string) bool { return name == "link" })
		if err != nil || strings.Join(got, ",") != c.want {
			t.Errorf("%q uses %q, %v; want %s", c.text, got, err, c.want)
		}
	}
}

func TestBase(t *testing.T) {
	for text, want := range map[string]string{
		"FROM scratch": "",
		"ARG V=1\nARG W=\"2\"\nFROM --platform=x a:${V}-$W-${X:-3}": "a:given-2-3",
		"FROM a AS one\nFROM b\nFROM One":                           "a",
	} {
		if got := Parse([]byte(text), "", map[string]string{"V": "given"}).Base; got != want {
			t.Errorf("%q starts from %q, not %q", text, got, want)
		}
	}
}

func TestValuesThatDoubleStop(t *testing.T) {
	env := map[string]string{"A": "x"}
	if Extend(env, slices.Repeat([]string{"A=$A${A}"}, 30)); len(env["A"]) > maxValue {
		t.Errorf("the value has %d bytes", len(env["A"]))
	}
}
