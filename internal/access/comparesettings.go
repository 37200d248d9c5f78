package access

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access/grant"
)

// A settingMap holds settings by their names.
type settingMap map[string]Setting

func byName(list []Setting) settingMap {
	m := settingMap{}
	for _, s := range list {
		m[s.Name] = s
	}
	return m
}

// sameAs reports whether s is as it was. That is zero if it was not set.
func (s Setting) sameAs(was Setting) bool {
	sameRest := s.Digest == was.Digest || s.Rest != "" && s.Rest == was.Rest
	return was.Name != "" && slices.Equal(s.Values, was.Values) && sameRest
}

func (c *comparison) settings() {
	before := byName(c.before.Settings)
	now := byName(c.now.Settings)
	updateAgent(before, now)
	// An agent's command follows from its other settings.
	sameAgent := now["agent"].sameAs(before["agent"]) && slices.Equal(now["agent.args"].Values, before["agent.args"].Values)
	for _, s := range c.now.Settings {
		if !s.sameAs(before[s.Name]) && (s.Name != "command" || s.Field != "agent" || sameAgent) {
			c.settingChanged(s, before[s.Name])
		}
	}
	for _, s := range c.before.Settings {
		if _, stays := now[s.Name]; !stays {
			c.settingGone(s, now)
		}
	}
	if !now["agent"].sameAs(before["agent"]) {
		c.newAgentKeys()
	}
}

// newAgentKeys finds a secret of the spec's that has been made a credential of the agent. It would no longer make other code wider.
func (c *comparison) newAgentKeys() {
	for _, s := range c.now.Run.Secrets {
		existed := slices.ContainsFunc(c.before.Run.Secrets, func(was plan.Secret) bool { return was.Name == s.Name })
		isNewKey := slices.Contains(c.now.AgentKeys, s.Name) && !slices.Contains(c.before.AgentKeys, s.Name)
		isBuiltIn := c.now.agent != nil && slices.Contains(c.now.agent.BuiltIn, s.Field)
		if existed && isNewKey && !isBuiltIn {
			c.add(Widened, "secret", s.Field, Say("%s is now a credential of the agent, so other code can use it without review", s.Name))
		}
	}
}

func (c *comparison) settingChanged(s, was Setting) {
	change, why := c.directionOf(s.Weight, Widened)
	text := s.difference(was)
	if variable, ok := s.presetVariable(); ok {
		text = presetEnvPhrase(s, variable, s.Values)
	}
	finding := c.add(change, s.Kind, s.Field, text.then(why))
	// What a spec adds to an agent keeps a line of its own.
	if part := c.partOf(s, c.now); part.Kind != grant.Agent || slices.Contains(c.now.agent.BuiltIn, s.Field) {
		finding.part = part
	}
}

func (c *comparison) settingGone(s Setting, now settingMap) {
	change, why := c.directionOf(s.Weight, Narrowed)
	text := Say("%s is no longer set", s.Name)
	variable, ofPreset := s.presetVariable()
	_, hasAgent := now["agent"]
	switch {
	case s.Kind == unpinned:
		text = Say("%s no longer reaches an unknown mirror", s.Name)
	case s.Kind == "image": // Another takes its place.
		change, why = c.directionOf(c.mainImage(), Widened)
	case ofPreset: // It has gone with a grant.
		text = presetEnvPhrase(s, variable, nil)
		change, why = Narrowed, Phrase{}
	case !hasAgent && c.before.isOfAgent(s):
		change, why = Narrowed, Phrase{}
	}
	c.addGone(change, s.Kind, s.Field, text.then(why)).part = c.partOf(s, c.before)
}

// isOfAgent reports whether a setting is there because s has an agent.
func (s Summary) isOfAgent(setting Setting) bool {
	top, _, _ := strings.Cut(setting.Name, ".")
	hasAgent := slices.ContainsFunc(s.Settings, func(other Setting) bool { return other.Name == "agent" })
	return top == "agent" || top == "command" && hasAgent
}

// partOf returns the bundle with which a setting of side has come or gone, if any.
func (c *comparison) partOf(s Setting, side Summary) grant.Part {
	if variable, ok := s.presetVariable(); ok {
		return grant.Part{Bundle: ownerOf(variable)}
	}
	stays := c.before.agent != nil && c.now.agent != nil && c.before.agent.Name == c.now.agent.Name
	if side.agent != nil && side.isOfAgent(s) && !stays {
		return grant.Part{Bundle: grant.Bundle{Kind: grant.Agent, Name: side.agent.Name}}
	}
	return grant.Part{}
}

// updateAgent gives the settings of an approval what agentspec has since added to those of the same agent. That is no change of the spec's.
func updateAgent(before, now settingMap) {
	agent := now["agent"]
	var added []string
	switch before["agent"].Digest {
	case "":
		return
	case agent.Digest:
		added = agent.covers
	case agent.earlierDigest:
		added = slices.Concat(agent.covers, agent.earlierLacked)
		before["agent"] = agent
	}
	for _, name := range added {
		if s, ok := now[name]; ok && before[name].Name == "" {
			before[name] = s
		}
	}
}

func (c *comparison) mainImage() Weight {
	if i := slices.IndexFunc(c.now.Settings, func(s Setting) bool { return s.Name == "image" }); i >= 0 {
		return c.now.Settings[i].Weight
	}
	return Code
}

// directionOf returns the direction of a change to a setting, and the reason. If the setting grants, the direction is granting.
func (c *comparison) directionOf(w Weight, granting Change) (Change, Phrase) {
	switch {
	case w == Granting:
		return granting, Phrase{}
	case w != Code:
		return Widened, Phrase{}
	case cmp.Or(c.whole, c).now.hasSecrets():
		return Widened, plain(", while secrets are granted")
	}
	return Changed, Phrase{}
}

// OtherCode returns the direction of a change to code that runs in the sandbox of s, and the words that give the reason.
func (s Summary) OtherCode() (Change, Phrase) {
	return (&comparison{now: s}).directionOf(Code, Widened)
}

// difference says how s differs from was, which is zero if there was none.
func (s Setting) difference(was Setting) Phrase {
	name := Say("%s", s.Name)
	added := missing(s.Values, was.Values)
	removed := missing(was.Values, s.Values)
	switch {
	case s.Kind == unpinned:
		return name.then(plain(" is not in the lock, so it can now reach whichever mirror is found"))
	case slices.Equal(s.Values, was.Values):
		return name.then(Say(" is still %s, but what it stands for has changed", s.Values[0]))
	case len(s.Values) == 1 && len(was.Values) == 1:
		return name.then(Say(" is now %s, not %s", s.Values[0], was.Values[0]))
	case len(s.Values) == 1 && len(was.Values) == 0:
		return name.then(Say(" is now %s", s.Values[0]))
	case len(added) > 0 && len(removed) > 0:
		return name.then(plain(" now has "), list(added), plain(" in place of "), list(removed))
	case len(added) > 0:
		return name.then(plain(" now has "), list(added))
	case len(removed) > 0:
		return name.then(plain(" no longer has "), list(removed))
	}
	return name.then(plain(" is now in the order "), list(s.Values))
}
