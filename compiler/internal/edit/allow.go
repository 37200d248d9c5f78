// Package edit adds a host to the text of a spec, and leaves the rest of the text as it is.
package edit

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// ParseDestination reads HOST, HOST:PORT, or a URL with no path.
func ParseDestination(s string) (egress.Pattern, uint16, error) {
	host := s
	port := "443"
	if u, err := url.Parse(s); err == nil && u.Host != "" && u.User == nil && strings.Trim(u.RequestURI(), "/") == "" {
		host = u.Host
		if u.Scheme == "http" {
			port = "80"
		}
	}
	if h, p, err := net.SplitHostPort(host); err == nil && !strings.Contains(host, "/") {
		host = h
		port = p
	}
	pattern, problem, hint := spec.HostPattern(host)
	if problem != "" {
		return "", 0, advice.Errorf("in the spec's egress.hosts, "+hint, "%s", problem)
	}
	n, err := strconv.ParseUint(port, 10, 16)
	if err != nil || n == 0 {
		return "", 0, advice.Errorf("write a number from 1 to 65535", "%q is not a port", port)
	}
	return pattern, uint16(n), nil
}

// OwnRule returns the rule that the spec's egress.hosts has for exactly this pattern.
func OwnRule(s *spec.Spec, host egress.Pattern) (egress.Rule, bool) {
	if i := slices.IndexFunc(s.Plan.Egress, func(r egress.Rule) bool { return r.Preset == "" && r.Host == host }); i >= 0 {
		return s.Plan.Egress[i], true
	}
	return egress.Rule{}, false
}

// Allow edits the spec's file so that host can be reached on port, and returns the
// rule for it. It only inserts text, and writes nothing that would not compile.
// Before it writes, approve is asked about the edited spec and the whole rule, to which the spec may add.
func Allow(
	ctx context.Context, s *spec.Spec, host egress.Pattern, port uint16, approve func(*spec.Spec, egress.Rule) error,
) (rule egress.Rule, edited bool, err error) {
	rule, exists := OwnRule(s, host)
	if exists && !rule.Open() {
		at := s.Plan.Source.Place(rule.Field).Label
		return rule, false, advice.Errorf("add to its requests there, or remove them to allow all",
			"%s:%d limits %s to some requests", at.File, at.Line, host)
	}
	if slices.Contains(rule.Ports, port) {
		return rule, false, approve(s, rule)
	}
	old, err := fsutil.ReadRegular(s.Path, spec.MaxSize)
	if err != nil {
		return rule, false, err
	}
	data := []byte(strings.Join(withPort(s.Plan.Source, rule, host, port), "\n"))
	if bytes.Contains(old, []byte("\r\n")) {
		data = bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n"))
	}
	if bom := []byte("\ufeff"); bytes.HasPrefix(old, bom) {
		data = append(bom, data...)
	}
	after, diags, err := spec.Compile(ctx, s.Plan.Source.File, data)
	if err != nil {
		return rule, false, err
	}
	if after.Plan == nil {
		d := diags[slices.IndexFunc(diags, func(d diag.Diagnostic) bool { return d.Severity == diag.Error })]
		return rule, false, advice.Errorf("edit egress.hosts by hand; "+d.Hint,
			"cannot add %s to %s: %s", host, d.File, d.Message)
	}
	info, err := os.Stat(s.Path)
	if err != nil {
		return rule, false, err
	}
	rule, _ = OwnRule(after, host)
	if err := approve(after, rule); err != nil {
		return rule, false, err
	}
	return rule, true, fsutil.WriteFile(s.Path, data, info.Mode().Perm())
}

// withPort returns the spec's lines with a port added to rule, or with a new rule if rule is zero.
func withPort(src *diag.Source, rule egress.Rule, host egress.Pattern, port uint16) []string {
	lines := slices.Clone(src.Lines)
	if list, ok := src.Places[rule.Field.Key("ports")]; ok && rule.Host != "" {
		line := lines[list.Value.Line-1]
		if at := list.Value.Column; at <= len(line) && line[at-1] == '[' {
			lines[list.Value.Line-1] = fmt.Sprintf("%s%d, %s", line[:at], port, line[at:])
			return lines
		}
	}
	rule.Ports = append(slices.Clone(rule.Ports), port)
	entry := fmt.Sprintf("%q: ports: [%s]", host, rule.PortList())
	at := src.Places[rule.Field].Value
	if rule.Host != "" && at.Line > 0 && strings.HasPrefix(lines[at.Line-1][at.Column-1:], "{}") {
		line := lines[at.Line-1]
		lines[at.Line-1] = fmt.Sprintf("%sports: [%s]%s", line[:at.Column], rule.PortList(), line[at.Column:])
		return lines
	}
	if slices.Equal(rule.Ports, []uint16{egress.HTTPSPort}) {
		entry = fmt.Sprintf("%q: {}", host)
	}
	// A block that opens at the end of a line gets the entry as its first.
	if hosts, ok := src.Places["egress.hosts"]; ok {
		line := lines[hosts.Value.Line-1]
		if hosts.Value.Column <= len(line) && strings.TrimSpace(line[hosts.Value.Column-1:]) == "{" {
			indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
			return slices.Insert(lines, hosts.Value.Line, indent+"\t"+entry)
		}
	}
	if lines[len(lines)-1] == "" {
		lines = lines[:len(lines)-1]
	}
	return append(lines, "egress: hosts: "+entry, "")
}
