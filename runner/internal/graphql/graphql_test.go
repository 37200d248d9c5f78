package graphql

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/internal/base/text"
)

func request(query string) string {
	data, _ := json.Marshal(map[string]string{"query": query})
	return string(data)
}

var bodies = map[string]string{
	request(`{ viewer { login } }`):                                                "query",
	request("query mutation { mutation { a } } # mutation { b }\r\n"):              "query",
	request(`mutation create { create: merge(s: "} create {") { create } }`):       "mutation merge",
	request(`mutation { __typename a b @skip(if: true) }`):                         "mutation a and mutation b",
	request(`mutation { ...F } fragment F on M { ... on M { ... { a ...F } } }`):   "mutation a",
	`{"operationName": "A", "variables": {}, "query": "query A{a} mutation B{b}"}`: "mutation b and query",
	"[" + request(`{a}`) + "," + request(`mutation{b}`) + "]":                      "mutation b and query",
	`{"query": "\u006dutation{b}"}`:                                                "mutation b",
	request(`subscription { a }`):                                                  "it has a subscription",
	request(`mutation { ...F }`):                                                   "no fragment named F",
	request(`mutation { ...F } fragment F on M { a } fragment F on M { b }`):       "two fragments",
	request(`fragment F on M { a }`):                                               "neither",
	request(`{a} garbage`):                                                         "cannot be parsed",
	request("{a} # \r mutation { b }"):                                             "control character",
	request("{a} # \u2028 mutation { b }"):                                         "control character",
	request(`{a(s: """ """")} mutation { b } #""")}`):                              "block string",
	request(strings.Repeat("{a", 100_000) + strings.Repeat("}", 100_000)):          "cannot be parsed",
	request("{a(b: " + strings.Repeat("[", 1_000_000) + ")}"):                      "cannot be parsed",
	`{"query": "{a}", "query": "mutation{b}"}`:                                     "comes twice",
	`{"query": "{a}", "Query": "mutation{b}"}`:                                     "unknown",
	`{"query": "{a}", "extensions": {"persistedQuery": {"sha256Hash": "00"}}}`:     "unknown",
	`{"query": ["mutation{b}"]}`:                                                   "not a string",
	`{"variables": {}}`:                                                            "neither",
	request(`{a}`) + request(`mutation{b}`):                                        "not JSON",
	"[[" + request(`mutation{b}`) + "]]":                                           "not a JSON object",
	"[]":                                                                           "batch",
	"[" + strings.Repeat(request(`{a}`)+",", maxBatch) + request(`{a}`) + "]":      "batch",
}

func TestOperations(t *testing.T) {
	for body, want := range bodies {
		operations, err := Operations([]byte(body))
		if got := text.Join(operations, "and"); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%.100s gives %q, %v; want %q", body, got, err, want)
		}
	}
}

func FuzzOperations(f *testing.F) {
	for body := range bodies {
		f.Add(body[:min(len(body), 200)])
	}
	f.Fuzz(func(t *testing.T, body string) {
		if operations, err := Operations([]byte(body)); (err == nil) != (len(operations) > 0) {
			t.Errorf("got %v and %v", operations, err)
		}
	})
}

func TestALongBatchIsNotBuiltInMemory(t *testing.T) {
	body := []byte("[" + strings.Repeat("0,", 100_000) + "0]")
	var err error
	allocations := testing.AllocsPerRun(1, func() { _, err = Operations(body) })
	if err == nil || allocations > 1000 {
		t.Errorf("it takes %v allocations, and gives %v", allocations, err)
	}
}
