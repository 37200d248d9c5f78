package access

import (
	"cmp"
	"slices"
)

func (c *comparison) settings() {
	before := map[string]Setting{}
	now := map[string]bool{}
	for _, s := range c.before.Settings {
		before[s.Name] = s
	}
	c.updatePreset(before)
	for _, s := range c.now.Settings {
		was, existed := before[s.Name]
		now[s.Name] = true
		if !existed || !slices.Equal(was.Values, s.Values) || was.Digest != s.Digest {
			change, why := c.directionOf(s.Weight, Widened)
			c.add(change, s.Kind, s.Field, s.difference(was).then(why))
		}
	}
	for _, s := range c.before.Settings {
		if !now[s.Name] {
			change, why := c.directionOf(s.Weight, Narrowed)
			gone := "%s is no longer set"
			switch s.Kind {
			case unpinned:
				gone = "%s no longer reaches an unknown mirror"
			case "image": // another takes its place
				change, why = c.directionOf(c.mainImage(), Widened)
			}
			c.addGone(change, s.Kind, s.Field, Say(gone, s.Name).then(why))
		}
	}
}

// updatePreset gives the settings of an approval what its agent's preset has gained since. That is agentspec's change, and not the spec's.
func (c *comparison) updatePreset(before map[string]Setting) {
	i := slices.IndexFunc(c.now.Settings, func(s Setting) bool {
		return s.earlierDigest != "" && s.earlierDigest == before[s.Name].Digest
	})
	if i < 0 {
		return
	}
	agent := c.now.Settings[i]
	before[agent.Name] = agent
	for _, s := range c.now.Settings {
		if _, existed := before[s.Name]; !existed && slices.Contains(agent.earlierLacked, s.Name) {
			before[s.Name] = s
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
