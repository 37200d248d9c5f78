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
	Field   diag.Field
	Labels  string // that lead to it from the top of the file, as CUE
	Rules   egress.Rules
	Presets []string
}

// EgressBlock returns the agent's.
func (s *Spec) EgressBlock() EgressBlock {
	var fields struct{ Egress struct{ Presets []string } }
	_ = json.Unmarshal(s.JSON, &fields) // The spec was decoded from it.
	return EgressBlock{Source: s.Plan.Source, Field: "egress", Labels: "egress: ", Rules: s.Plan.Egress, Presets: fields.Egress.Presets}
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
