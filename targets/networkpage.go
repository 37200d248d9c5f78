package targets

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access/grant"
	"github.com/agentspec/agentspec/internal/base/text"
)

const presetRedirects = "If a package preset's host answers a download with a redirect, the sandbox may fetch exactly that URL, once, " +
	"at **any public address**. The sandbox adds only a range of bytes to that request, which is logged."

const vendorTools = "A request's body is not judged. It can ask for the tools that the agent's vendor runs on its own servers, " +
	"such as web fetch, web search and remote MCP servers. **Those tools can reach any host**, " +
	"and carry there what the sandbox has read."

var networkColumns = []string{"Host", "Ports", "May send", "Address", "From"}

// network lists the rules of one scope. A preset or a built-in agent is one line, and [page.bundles] gives its rules.
func (p *page) network(title string, rules egress.Rules) {
	p.line("\n## " + title)
	if len(rules) == 0 {
		p.line("\nNone.")
		return
	}
	var bundles []grant.Bundle
	var own egress.Rules
	contents := map[grant.Bundle]*grant.Contents{}
	for _, r := range rules {
		part := grant.PartOfRule(r, p.builtIn)
		if part == (grant.Part{}) {
			own = append(own, r)
			continue
		}
		if contents[part.Bundle] == nil {
			contents[part.Bundle] = &grant.Contents{}
			bundles = append(bundles, part.Bundle)
		}
		contents[part.Bundle].Add(part)
		if row := ruleCells(r); !slices.ContainsFunc(p.bundled, func(other []string) bool { return slices.Equal(other, row) }) {
			p.bundled = append(p.bundled, row)
		}
	}
	if len(bundles) > 0 {
		p.line("")
	}
	for _, b := range bundles {
		line := fmt.Sprintf("- The %s %s: %s %s", b.Kind, text.Code(b.Name), b.Kind.Verb(), codeList(contents[b].Hosts))
		if contents[b].Private {
			line += ", even at a **private** address"
		}
		p.line(line)
	}
	if len(own) > 0 {
		p.line("")
		p.table(networkColumns...)
	}
	for _, r := range own {
		p.row(ruleCells(r)...)
	}
	if slices.ContainsFunc(rules, func(r egress.Rule) bool { return strings.HasPrefix(r.Preset, egress.AgentPreset) }) {
		p.line("\n" + vendorTools)
	}
	p.redirects = p.redirects || slices.ContainsFunc(rules, egress.Rule.FollowsRedirects)
}

// bundles ends a page with the rules of its presets and its agent, each once.
func (p *page) bundles() {
	if len(p.bundled) == 0 {
		return
	}
	p.section("What the presets and the agent stand for", networkColumns...)
	for _, row := range p.bundled {
		p.row(row...)
	}
	if p.redirects {
		p.line("\n" + presetRedirects)
	}
}

func ruleCells(r egress.Rule) []string {
	host := text.Code(string(r.Host))
	traffic := "**anything**"
	address := "public"
	origin := "`egress.hosts`"
	if r.Host == egress.Any {
		host = "**any host**"
	}
	if !r.Open() {
		traffic = codeList(r.Requests)
	}
	if strings.HasPrefix(r.Preset, egress.CloudPreset) {
		traffic += ", with that cloud's login only"
	}
	if r.MaxUpload > 0 {
		traffic += fmt.Sprintf(", at most %v in a run", plan.Bytes(r.MaxUpload))
	}
	if r.Address.IsValid() {
		address = "**" + r.Address.String() + "**"
	} else if r.Private {
		address = "public or **private**"
	}
	if agent, ok := strings.CutPrefix(r.Preset, egress.AgentPreset); ok {
		origin = "agent " + text.Code(agent)
	} else if field, ok := strings.CutPrefix(r.Preset, egress.CloudPreset); ok {
		origin = text.Code(field)
	} else if r.Preset != "" {
		origin = "preset " + text.Code(r.Preset)
	}
	return []string{host, r.PortList(), traffic, address, origin}
}
