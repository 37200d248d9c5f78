package edit

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/internal/base/advice"
)

// withGrant returns the file's lines with a grant inserted, or nil if it has that. rule is its own for the host, or zero.
func withGrant(b spec.EgressBlock, rule egress.Rule, g spec.Grant) ([]string, error) {
	at := b.Source.Place(rule.Field).Label
	switch {
	case g.Preset != "":
		return WithPreset(b, g.Preset), nil
	case rule.Host == "":
		return withRule(b, g.Rule()), nil
	case len(g.Requests) == 0 && !rule.Open():
		return nil, advice.Errorf("add to its requests there, or remove them to allow all",
			"%s:%d limits %s to some requests", at.File, at.Line, g.Host)
	case len(g.Requests) == 0:
		return withPort(b, rule, g.Port), nil
	}
	missing := missingRequests(rule, g.Requests)
	if len(missing) == 0 && slices.Contains(rule.Ports, g.Port) {
		return nil, nil
	}
	// A file has one rule for a host, and its requests hold on each of its ports.
	if !slices.Equal(rule.Ports, []uint16{g.Port}) {
		return nil, advice.Errorf("edit that rule by hand, or allow the URL to one run alone",
			"%s:%d has a rule for %s with other ports, so adding the URL there would allow more", at.File, at.Line, g.Host)
	}
	if lines := IntoList(b.Source, rule.Field.Key("requests"), quoted(missing)); lines != nil {
		return lines, nil
	}
	return withRule(b, g.Rule()), nil
}

// Towards returns the file's lines with one step taken towards allowing all of a rule, or nil if it can take none.
// A rule that the file limits to some requests stays limited.
func Towards(b spec.EgressBlock, wanted egress.Rule) []string {
	rule := ownRule(b.Rules, wanted.Host)
	if rule.Host == "" {
		return withRule(b, wanted)
	}
	for _, port := range wanted.Ports {
		if lines := withPort(b, rule, port); lines != nil {
			return lines
		}
	}
	if missing := missingRequests(rule, wanted.Requests); len(missing) > 0 {
		return IntoList(b.Source, rule.Field.Key("requests"), quoted(missing))
	}
	return nil
}

func missingRequests(rule egress.Rule, wanted []egress.Request) []egress.Request {
	return slices.DeleteFunc(slices.Clone(wanted), func(w egress.Request) bool {
		return rule.Open() || slices.ContainsFunc(rule.Requests, func(r egress.Request) bool { return r.Covers(w) })
	})
}

// WithPreset returns the file's lines with a preset added, or nil if it has that.
func WithPreset(b spec.EgressBlock, name string) []string {
	if slices.Contains(b.Presets, name) {
		return nil
	}
	if lines := IntoList(b.Source, b.Field.Key("presets"), strconv.Quote(name)); lines != nil {
		return lines
	}
	return withLine(b, fmt.Sprintf("presets: [%q]", name))
}

func withPort(b spec.EgressBlock, rule egress.Rule, port uint16) []string {
	if slices.Contains(rule.Ports, port) {
		return nil
	}
	if lines := IntoList(b.Source, rule.Field.Key("ports"), fmt.Sprint(port)); lines != nil {
		return lines
	}
	rule.Ports = append(slices.Clone(rule.Ports), port)
	lines := slices.Clone(b.Source.Lines)
	at, own := ownValue(b.Source, rule.Field)
	if own && strings.HasPrefix(lines[at.Line-1][at.Column-1:], "{}") {
		line := lines[at.Line-1]
		lines[at.Line-1] = fmt.Sprintf("%sports: [%s]%s", line[:at.Column], rule.PortList(), line[at.Column:])
		return lines
	}
	return withRule(b, rule)
}

// withRule adds an entry of egress.hosts with the ports and the requests of a rule.
func withRule(b spec.EgressBlock, rule egress.Rule) []string {
	var fields []string
	if !slices.Equal(rule.Ports, []uint16{egress.HTTPSPort}) {
		fields = append(fields, "ports: ["+rule.PortList()+"]")
	}
	if !rule.Open() {
		fields = append(fields, "requests: ["+quoted(rule.Requests)+"]")
	}
	entry := fmt.Sprintf("%q: {%s}", rule.Host, strings.Join(fields, ", "))
	if len(fields) == 1 {
		entry = fmt.Sprintf("%q: %s", rule.Host, fields[0])
	}
	// A block that opens at the end of a line gets the entry as its first.
	if hosts, own := ownValue(b.Source, b.Field.Key("hosts")); own {
		line := b.Source.Lines[hosts.Line-1]
		if hosts.Column <= len(line) && strings.TrimSpace(line[hosts.Column-1:]) == "{" {
			indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
			return slices.Insert(slices.Clone(b.Source.Lines), hosts.Line, indent+"\t"+entry)
		}
	}
	return withLine(b, "hosts: "+entry)
}

// withLine adds a field of the block on a last line of its own.
func withLine(b spec.EgressBlock, field string) []string {
	lines := slices.Clone(b.Source.Lines)
	if lines[len(lines)-1] == "" {
		lines = lines[:len(lines)-1]
	}
	return append(lines, b.Labels+field, "")
}

// IntoList puts items first in the list at f. It returns nil unless the file spells that list out for f alone.
func IntoList(src *diag.Source, f diag.Field, items string) []string {
	list, own := ownValue(src, f)
	if !own {
		return nil
	}
	lines := slices.Clone(src.Lines)
	line := lines[list.Line-1]
	at := list.Column
	if at > len(line) || line[at-1] != '[' {
		return nil
	}
	switch rest := line[at:]; {
	case rest == "":
		items += ","
	case rest[0] != ']':
		items += ", "
	}
	lines[list.Line-1] = line[:at] + items + line[at:]
	return lines
}

// ownValue returns where the value of f is written, unless another field has that very text, as by a let or a comprehension.
// What is inserted there would be granted to them all.
func ownValue(src *diag.Source, f diag.Field) (at diag.Pos, own bool) {
	at = src.Places[f].Value
	for other, place := range src.Places {
		related := strings.HasPrefix(string(other), string(f)+".") || strings.HasPrefix(string(f), string(other)+".")
		if other != f && !related && place.Value == at {
			return at, false
		}
	}
	return at, at.Line > 0
}

func quoted(requests []egress.Request) string {
	var words []string
	for _, r := range requests {
		words = append(words, strconv.Quote(string(r)))
	}
	return strings.Join(words, ", ")
}
