package spec

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
)

// A Grant is what the user names to allow. The type of that name in package compiler describes the fields.
type Grant struct {
	Text     string
	Preset   string
	Host     egress.Pattern
	Port     uint16
	Requests []egress.Request
}

// Rule returns the rule for a grant that is no preset.
func (g Grant) Rule() egress.Rule {
	return egress.Rule{Host: g.Host, Ports: []uint16{g.Port}, Requests: g.Requests}
}

// IsPreset reports whether egress.presets takes a name.
func IsPreset(name string) bool {
	if strings.ContainsAny(name, ".:") { // Most hosts are told without loading the presets.
		return false
	}
	_, found := builtIn().Presets[name]
	return found
}

// An EgressBlock is an egress field of a file, to which a grant can be added. The file need not have it yet.
type EgressBlock struct {
	Source  *diag.Source
	Owner   diag.Field // that holds it, in a spec
	Field   diag.Field
	Labels  string // that lead to it from the top of the file, as CUE
	Rules   egress.Rules
	Presets []string
}

// EgressBlocks returns the agent's, and then those of its phases, its containers and its services.
func (s *Spec) EgressBlocks() []EgressBlock {
	type owner struct{ Egress struct{ Presets []string } }
	var fields struct {
		owner
		Setup, Prepare, Containers owner
		Services                   map[string]owner
	}
	_ = json.Unmarshal(s.JSON, &fields) // The spec was decoded from it.
	p := s.Plan
	var blocks []EgressBlock
	add := func(f diag.Field, labels string, rules egress.Rules, o owner) {
		blocks = append(blocks, EgressBlock{
			Source: p.Source, Owner: f, Field: f.Key("egress"), Labels: labels + "egress: ", Rules: rules, Presets: o.Egress.Presets,
		})
	}
	add("", "", p.Egress, fields.owner)
	if len(p.Setup.Run) > 0 {
		add("setup", "setup: ", p.Setup.Egress, fields.Setup)
	}
	if len(p.Prepare.Run) > 0 {
		add("prepare", "prepare: ", p.Prepare.Egress, fields.Prepare)
	}
	if p.Containers != nil {
		add("containers", "containers: ", p.Containers.Egress, fields.Containers)
	}
	for _, service := range p.Services {
		add(service.Field, fmt.Sprintf("services: %q: ", service.Name), service.Egress, fields.Services[service.Name])
	}
	return blocks
}

// EgressBlock returns that of the entry of repos for exactly one workspace, and its mistakes. dir holds the configuration.
func (c Config) EgressBlock(dir, workspace string) (EgressBlock, diag.List) {
	key := workspace
	for _, f := range slices.Sorted(maps.Keys(c.repos)) {
		if c.repos[f] == workspace {
			key = c.repoKeys[f]
		}
	}
	f := diag.Field("repos").Key(key)
	in := c.grants[f].Egress
	block := EgressBlock{Source: c.src, Field: f.Key("egress"), Labels: fmt.Sprintf("repos: %q: egress: ", key), Presets: in.Presets}
	if block.Source == nil {
		block.Source = diag.NewSource(filepath.Join(dir, ConfigName), "")
	}
	check := checker{src: block.Source}
	check.egress(scope{base: f, rules: &block.Rules, env: map[string]string{}}, in)
	return block, check.diags
}
