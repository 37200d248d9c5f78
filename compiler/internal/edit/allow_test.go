package edit

import (
	"testing"

	"github.com/agentspec/agentspec/compiler/egress"
)

func FuzzParseDestination(f *testing.F) {
	for _, s := range []string{"a.test", "http://a.test", "[::1]:80", "*.a.test:8443", "a\"b", "https://a.test/x"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		host, port, err := ParseDestination(s)
		if again, _ := egress.ParsePattern(string(host)); err == nil && (again != host || host == "" || port == 0) {
			t.Fatalf("%q gives %q, port %d", s, host, port)
		}
	})
}
