package access

import (
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/access/grant"
)

// Folded returns the findings as people read them: those about one preset or agent are one finding, which has them as its details.
func (all Findings) Folded() (lines Findings) {
	for _, f := range all {
		if !f.isGrantOfBundle() {
			lines = append(lines, f)
			continue
		}
		i := slices.IndexFunc(lines, func(line Finding) bool { return line.holds(f) && line.Change == f.Change })
		if i < 0 {
			i = len(lines)
			line := f
			line.Kind = string(f.part.Kind)
			line.Example = nil
			lines = append(lines, line)
		}
		lines[i].Details = append(lines[i].Details, f)
	}
	lines = lines.withSettingsFolded()
	for i := range lines {
		if lines[i].Details != nil {
			lines[i].Text = lines[i].lead.then(lines[i].describeBundle())
		}
	}
	return lines
}

// withSettingsFolded moves the settings that came or went with a bundle into its line. A narrowed line takes only what is narrowed too.
func (all Findings) withSettingsFolded() Findings {
	moved := make([]bool, len(all))
	for k, f := range all {
		if f.Details != nil || f.part == (grant.Part{}) {
			continue
		}
		i := slices.IndexFunc(all, func(line Finding) bool {
			return line.holds(f) && (line.Change == Widened || line.Change == f.Change)
		})
		if i >= 0 {
			all[i].Details = append(all[i].Details, f)
			moved[k] = true
		}
	}
	var rest Findings
	for k, f := range all {
		if !moved[k] {
			rest = append(rest, f)
		}
	}
	return rest
}

func (f Finding) isGrantOfBundle() bool { return f.part.Host != "" || f.part.Secret != "" }

// holds reports whether f is the line of the bundle that other belongs to, in the same scope of the same spec.
func (f Finding) holds(other Finding) bool {
	return f.Details != nil && f.part.Bundle == other.part.Bundle && f.spec == other.spec && f.scope() == other.scope()
}

func (f Finding) scope() string {
	if f.part.Kind == grant.Agent {
		return ""
	}
	scope, _, _ := strings.Cut(string(f.Field), "egress.presets")
	return scope
}

func (f Finding) describeBundle() Phrase {
	var contents grant.Contents
	for _, detail := range f.Details {
		contents.Add(detail.part)
	}
	text := Say("%s can now ", f.part.Name)
	conjunction := ", and "
	if f.Change == Narrowed {
		conjunction = ", or "
		text = Say("%s can no longer ", f.part.Name)
	}
	if len(contents.Hosts) > 0 {
		text = text.then(plain(f.part.Kind.Verb()+" "), list(contents.Hosts))
	}
	if contents.Private && f.Change == Widened {
		text = text.then(plain(", even at a private address"))
	}
	if len(contents.Hosts) > 0 && len(contents.Secrets) > 0 {
		text = text.then(plain(conjunction))
	}
	if len(contents.Secrets) > 0 {
		text = text.then(plain("use "), list(contents.Secrets))
	}
	return text
}
