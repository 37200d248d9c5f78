package suggest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/internal/spec"
)

// maxPaths is how many paths are listed for one method. Past it, the rule names the directory that holds them all.
const maxPaths = 12

// A need is what a rule for some host must allow. Its port is 0 for a look-up, and its path is empty for a connection.
type need struct {
	port         uint16
	method, path string
}

// needsOf returns what a block lacks for the attempts of its owner, by host. It leaves out what no rule could name.
func needsOf(block spec.EgressBlock, attempts []Attempt) map[egress.Host][]need {
	needs := map[egress.Host][]need{}
	for _, a := range attempts {
		host, err := egress.ParseHost(a.Host)
		if err != nil || a.Owner != block.Owner || a.Image != "" || host.IsLocal() {
			continue
		}
		n, ok := needOf(a)
		if ok && !n.passes(block.Rules.ForHost(host)) {
			needs[host] = append(needs[host], n)
		}
	}
	return needs
}

func needOf(a Attempt) (need, bool) {
	if a.Path == "" {
		return need{port: a.Port}, true
	}
	path, err := egress.CleanPath(a.Path)
	n := need{port: a.Port, method: a.Method, path: path}
	if err != nil || a.Method == "*" {
		return n, false
	}
	request, err := egress.ParseRequest(a.Method + " " + literal(path))
	return n, err == nil && request.Matches(n.method, n.path)
}

// literal spells a path so that no part of it is a wildcard.
func literal(path string) string { return strings.ReplaceAll(path, "*", "%2A") }

// passes reports whether the rules of one host meet the need.
func (n need) passes(rules egress.Rules) bool {
	if n.port != 0 {
		rules = rules.ForPort(n.port)
	}
	if n.path != "" {
		rules = rules.ForRequest(n.method, n.path)
	}
	return len(rules) > 0
}

func allPass(rules egress.Rules, host egress.Host, needs []need) bool {
	rules = rules.ForHost(host)
	return !slices.ContainsFunc(needs, func(n need) bool { return !n.passes(rules) })
}

// narrowestRule returns a rule that meets the needs of one host. It is open if the proxy saw no request on some connection.
func narrowestRule(host egress.Host, needs []need) egress.Rule {
	rule := egress.Rule{Host: egress.Pattern(host)}
	paths := map[string][]string{}
	open := false
	for _, n := range needs {
		if n.port == 0 {
			continue
		}
		rule.Ports = append(rule.Ports, n.port)
		paths[n.method] = append(paths[n.method], literal(n.path))
		open = open || n.path == ""
	}
	if len(rule.Ports) == 0 { // There were only look-ups.
		return egress.Rule{Host: rule.Host, Ports: []uint16{egress.HTTPSPort}}
	}
	slices.Sort(rule.Ports)
	rule.Ports = slices.Compact(rule.Ports)
	if open {
		return rule
	}
	for method, seen := range paths {
		for _, path := range folded(seen) {
			rule.Requests = append(rule.Requests, egress.Request(method+" "+path))
		}
	}
	slices.SortFunc(rule.Requests, cmp.Compare)
	return rule
}

func folded(paths []string) []string {
	slices.Sort(paths)
	paths = slices.Compact(paths)
	if len(paths) <= maxPaths {
		return paths
	}
	dir := paths[0]
	for !strings.HasSuffix(dir, "/") || !strings.HasPrefix(paths[len(paths)-1], dir) {
		dir = dir[:len(dir)-1]
	}
	return []string{dir + "**"}
}
