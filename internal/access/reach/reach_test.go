package reach

import (
	"fmt"
	"slices"
	"testing"

	"github.com/agentspec/agentspec/compiler/egress"
)

func TestPatternsAreComparedByWhatTheyMatch(t *testing.T) {
	for _, c := range []struct {
		before, now egress.Request
		example     string
	}{
		{"GET /a/**", "GET /a", ""},
		{"GET /a/**", "GET /a/*/b/**", ""},
		{"* /**/b", "PUT /a/**/b", ""},
		{"GET /*.tar*", "GET /v*.tar.gz", ""},
		{"GET /%61", "GET /a", ""},
		{"GET /a/*", "GET /a/**", "GET https://a.test/a/example/example"},
		{"GET /a/*/**", "GET /a/**", "GET https://a.test/a"},
		{"GET /a/example", "GET /a/*", "GET https://a.test/a/0"},
		{"GET /%2A", "GET /*", "GET https://a.test/example"},
		{"POST /a", "* /a", "GET https://a.test/a"},
		{"* /**", anything, "CONNECT a.test:443"},
	} {
		rules := func(q egress.Request) egress.Rules {
			return egress.Rules{{Host: "a.test", Ports: []uint16{443}, Requests: slices.DeleteFunc([]egress.Request{q}, func(q egress.Request) bool { return q == anything })}}
		}
		example := ""
		for _, g := range Gains(rules(c.before), rules(c.now)) {
			example += fmt.Sprint(g.Example)
		}
		if example != c.example {
			t.Errorf("from %q to %q: got %q, want %q", c.before, c.now, example, c.example)
		}
	}
}

func TestWhatIsTooMuchWorkToProveIsAGain(t *testing.T) {
	before, now := egress.Rule{Host: "a.test", Ports: []uint16{443}}, egress.Rule{Host: "a.test", Ports: []uint16{443}}
	for i := range 3000 {
		before.Requests = append(before.Requests, egress.Request(fmt.Sprintf("GET /%04d/**", i)))
		now.Requests = append(now.Requests, egress.Request(fmt.Sprintf("GET /%04d/narrower", i)))
	}
	if gains := Gains(egress.Rules{before}, egress.Rules{now}); len(gains) != 1 || gains[0].Example != nil {
		t.Errorf("got %d gains, want one without an example", len(gains))
	}
}
