package create

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// A sample is a body that a real client has sent. Those in testdata are from Docker's CLI 29.5, Compose 5.5, and
// Testcontainers for Go 0.45 and for Node 12.2, with the registry and the workspace renamed.
type sample struct{ client, kind, body string }

func samples(t testing.TB) (all []sample) {
	files, err := filepath.Glob("testdata/clients/*.txt")
	testenv.Check(t, err)
	for _, file := range files {
		data, err := os.ReadFile(file)
		testenv.Check(t, err)
		for line := range strings.Lines(string(data)) {
			kind, body, _ := strings.Cut(line, " ")
			all = append(all, sample{strings.TrimSuffix(filepath.Base(file), ".txt"), kind, body})
		}
	}
	return all
}

// parseAs returns the warnings for a body of some kind.
func parseAs(kind, body string) (warnings []string, err error) {
	switch kind {
	case "container":
		r, err := Parse([]byte(body))
		return r.Warnings, err
	case "network":
		n, err := ParseNetwork([]byte(body))
		return n.Warnings, err
	case "exec":
		_, err = ParseExec([]byte(body))
	case "volume":
		_, err = ParseVolume([]byte(body))
	case "connection":
		_, err = ParseConnection([]byte(body))
	default:
		err = fmt.Errorf("%q is no kind of body", kind)
	}
	return nil, err
}

// outline says what a request asks for besides its command.
func outline(r Request) string {
	var words []string
	for _, b := range r.Published {
		words = append(words, fmt.Sprintf("port %d:%d", b.HostPort, b.Port))
	}
	for _, e := range r.Networks {
		words = append(words, strings.Join(append([]string{"network", e.Network}, e.Aliases...), " "))
	}
	for _, m := range r.Mounts {
		words = append(words, fmt.Sprintf("%s %s:%s", m.Kind, m.Source, m.Target))
		if m.ReadOnly {
			words[len(words)-1] += ":ro"
		}
	}
	return strings.Join(words, ", ")
}

func TestRealClientsGetNoErrorAndNoWarning(t *testing.T) {
	var outlines []string
	for _, s := range samples(t) {
		if warnings, err := parseAs(s.kind, s.body); err != nil || warnings != nil {
			t.Errorf("%s: got %v and %q for %s", s.client, err, warnings, s.body)
		}
		if r, err := Parse([]byte(s.body)); err == nil {
			outlines = append(outlines, s.client+": "+outline(r))
		}
	}
	for _, want := range []string{
		"cli: port 0:8080, network bridge",
		"cli: network back first",
		"cli: network bridge, bind /workspace/out:/out",
		"cli: network bridge, volume notes:/other",
		"compose: network shop_default shop-db-1 db, bind /workspace/init.sql:/docker-entrypoint-initdb.d/init.sql:ro, volume shop_data:/var/lib/postgresql/data",
		"testcontainers-go: port 0:5432, network reaper_default",
		"testcontainers-node: port 0:5432, network bridge",
	} {
		if !slices.Contains(outlines, want) {
			t.Errorf("no request is read as %q; there are:\n%s", want, strings.Join(outlines, "\n"))
		}
	}
}
