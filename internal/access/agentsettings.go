package access

import (
	"slices"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access/grant"
	"github.com/agentspec/agentspec/internal/base/text"
)

// agentSettingsField is in the user's config.cue.
const agentSettingsField = diag.Field("copyAgentSettings")

func agentSettingPaths(settings []plan.AgentSetting) (paths []string) {
	for _, s := range settings {
		paths = append(paths, "~/"+s.Path)
	}
	return paths
}

func agentSettingGrants(p *plan.Plan, _ Facts) []grant.Grant {
	if len(p.AgentSettings) == 0 {
		return nil
	}
	words := "read a copy of your " + text.Join(agentSettingPaths(p.AgentSettings), "and") + ", without their keys"
	return []grant.Grant{{Kind: "settings", Text: words, Field: agentSettingsField}}
}

func (d *Demands) addAgentSettings(p *plan.Plan) {
	for _, path := range agentSettingPaths(p.AgentSettings) {
		d.Included = append(d.Included, Named{path, agentSettingsField})
	}
}

func (c *comparison) agentSettings() {
	if more := moreCopied(c.now.AgentSettings, c.before.AgentSettings); len(more) > 0 {
		c.add(Widened, "settings", agentSettingsField, plain("a copy of your ").then(list(more), plain(" can now be read")))
	}
	if fewer := moreCopied(c.before.AgentSettings, c.now.AgentSettings); len(fewer) > 0 {
		c.addGone(Narrowed, "settings", agentSettingsField, plain("less is now copied of your ").then(list(fewer)))
	}
}

// moreCopied returns the paths of which now copies something that before does not.
func moreCopied(now, before []plan.AgentSetting) []string {
	return agentSettingPaths(slices.DeleteFunc(slices.Clone(now), func(s plan.AgentSetting) bool {
		return slices.ContainsFunc(before, func(was plan.AgentSetting) bool {
			return was.Path == s.Path && was.Merged == s.Merged && len(missing(was.Omit, s.Omit)) == 0
		})
	}))
}
