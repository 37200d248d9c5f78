package access

import (
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

var modeWords = map[plan.Mode]string{
	plan.ReadOnly:  "read-only",
	plan.ReadWrite: "writable",
	plan.Copy:      "a copy whose changes come back as a diff",
}

func (c *comparison) mounts() {
	before, now := c.layouts()
	for _, m := range now.mounts {
		whole := Say("%s now shows the host's %s, "+modeWords[m.Mode], m.Path, m.Source)
		covered := now.shownBy(before, m)
		old, existed := before.at(m.Path)
		switch {
		case !existed:
			c.add(direction(covered, true), "mount", m.Field, whole)
		case old.Source != m.Source:
			c.add(direction(covered, before.shownBy(now, old)), "mount", m.Field, whole.then(Say(", in place of %s", old.Source)))
		case old.Mode == m.Mode:
			if !covered {
				c.add(Widened, "mount", m.Field, Say("%s now shows a part of %s that another mount hid", m.Path, m.Source))
			}
		case old.Mode == plan.Copy:
			c.add(Widened, "mount", m.Field,
				Say("%s is no longer a copy: it is "+modeWords[m.Mode]+", ignored files included", m.Path))
		default:
			c.add(direction(covered, before.shownBy(now, old)), "mount", m.Field, Say("%s is now "+modeWords[m.Mode], m.Path))
		}
	}
	for _, m := range before.mounts {
		_, stays := now.at(m.Path)
		place := before.resolve(m.Path)
		switch {
		case fsutil.Within(place, inside.Workspace) && !now.hasMountAt(place):
			c.addGone(Widened, "mount", m.Field, Say("%s is no longer mounted, which shows what the workspace has there", place))
		case !stays:
			c.addGone(direction(true, before.shownBy(now, m)), "mount", m.Field,
				Say("%s no longer shows the host's %s", m.Path, m.Source))
		}
	}
	if before.home == "" && len(now.mounts) > 0 {
		c.unknownHome(before, now)
	}
}

// unknownHome stands in for the comparison of a path below "~/" with an absolute one, where the earlier home is not known.
func (c *comparison) unknownHome(before, now layout) {
	for _, cover := range before.covers {
		if c.sameHome() && slices.Contains(now.covers, cover) {
			continue
		}
		for _, m := range before.mounts {
			if mayOverlap(cover, m.Path) {
				text := Say("%s may have hidden a part of %s, and may no longer: the sandbox's home was not known", cover, m.Path)
				c.add(Widened, "mount", m.Field, text)
				return
			}
		}
	}
}

// DependsOnHome reports whether p's mounts could lie over each other in a way that only its pinned image can tell.
func DependsOnHome(p *plan.Plan) bool {
	s := Summarize(p, AsWritten)
	return s.dependsOnHome() || slices.ContainsFunc(s.Services, func(service Service) bool { return service.Sandbox.dependsOnHome() })
}

func (s Summary) dependsOnHome() bool {
	l := layoutOf(s)
	return l.home == "" && slices.ContainsFunc(l.covers, func(cover string) bool {
		return slices.ContainsFunc(l.mounts, func(m plan.Mount) bool { return mayOverlap(cover, m.Path) })
	})
}

// mayOverlap reports whether one path is below "~/" and the other is where an image could have its home.
func mayOverlap(a, b string) bool {
	return strings.HasPrefix(a, "~/") && nearHome(b) || strings.HasPrefix(b, "~/") && nearHome(a)
}

func direction(nothingGained, nothingLost bool) Change {
	switch {
	case !nothingGained:
		return Widened
	case nothingLost:
		return Changed
	}
	return Narrowed
}

// A layout is where one spec puts things in the sandbox.
type layout struct {
	home   string // empty if it is not known
	mounts []plan.Mount
	covers []string // the paths, as they are spelled, of all that can lie over a part of a mount
}

// layouts returns the layouts of the two specs.
// An approval that was stored without its home gets the later spec's home, if nothing could have moved it.
func (c *comparison) layouts() (before, now layout) {
	before = layoutOf(c.before)
	now = layoutOf(c.now)
	if before.home == "" && c.sameHome() {
		before.home = now.home
	}
	return before, now
}

func layoutOf(s Summary) layout {
	l := layout{home: s.Home, mounts: s.Mounts, covers: slices.Clone(s.Caches)}
	for _, m := range s.Mounts {
		l.covers = append(l.covers, m.Path)
	}
	for _, secret := range s.Run.Secrets {
		if secret.InFile() {
			l.covers = append(l.covers, secret.File)
		}
	}
	return l
}

// sameHome reports whether the two specs agree on all that decides the home.
func (c *comparison) sameHome() bool {
	deciding := func(s Summary) []Setting {
		return slices.DeleteFunc(slices.Clone(s.Settings), func(v Setting) bool {
			return v.Kind != "image" && v.Name != "env.HOME"
		})
	}
	return digest(deciding(c.before)) == digest(deciding(c.now))
}

func (l layout) resolve(path string) string {
	if l.home == "" {
		return path
	}
	return InHome(path, l.home)
}

// at returns the mount whose path is spelled so.
func (l layout) at(path string) (plan.Mount, bool) {
	i := slices.IndexFunc(l.mounts, func(m plan.Mount) bool { return m.Path == path })
	if i < 0 {
		return plan.Mount{}, false
	}
	return l.mounts[i], true
}

func (l layout) hasMountAt(resolved string) bool {
	return slices.ContainsFunc(l.mounts, func(m plan.Mount) bool { return l.resolve(m.Path) == resolved })
}

// shownBy reports whether one mount of other gives all the access that m gives in l.
func (l layout) shownBy(other layout, m plan.Mount) bool {
	own := l.hidden(m)
	return slices.ContainsFunc(other.mounts, func(o plan.Mount) bool {
		if !below(m.Source, o.Source) || m.Writable() && !o.Writable() {
			return false
		}
		// A copy leaves out ignored files and the .git, so it shows less than a read-only mount.
		if o.Mode == plan.Copy && (m.Mode != plan.Copy || m.Source != o.Source) {
			return false
		}
		return !slices.ContainsFunc(other.hidden(o), func(part string) bool {
			stillHidden := slices.ContainsFunc(own, func(h string) bool { return below(part, h) })
			return (below(part, m.Source) || below(m.Source, part)) && !stillHidden
		})
	})
}

// hidden returns the parts of m's source over which something else lies.
func (l layout) hidden(m plan.Mount) (parts []string) {
	for _, cover := range l.covers {
		if rest, ok := strings.CutPrefix(l.resolve(cover), l.resolve(m.Path)+"/"); ok {
			parts = append(parts, m.Source+"/"+rest)
		}
	}
	return parts
}

// below is [fsutil.Within] for paths that may start with "..".
func below(path, dir string) bool {
	return fsutil.Within(path, dir) && !slices.Contains(strings.Split(path[len(dir):], "/"), "..")
}
