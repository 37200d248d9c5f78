package access

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access/grant"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

type comparison struct {
	before, now Summary
	found       Findings
	whole       *comparison // that of the two specs, if this one is of a service
}

// Compare returns how now differs from before, with what widened first.
func Compare(before, now Summary) Findings {
	c := &comparison{before: before, now: now}
	for _, r := range table {
		if r.compare != nil {
			r.compare(c)
		}
	}
	c.settings()
	return c.found.sorted()
}

// add notes a finding at a field of the later spec.
func (c *comparison) add(change Change, kind string, f diag.Field, text Phrase) *Finding {
	c.found = append(c.found, Finding{Change: change, Kind: kind, Text: text, Field: f, Place: PlaceOf(c.now.source, f)})
	return &c.found[len(c.found)-1]
}

// addGone notes a finding at a field that the later spec may lack.
func (c *comparison) addGone(change Change, kind string, f diag.Field, text Phrase) *Finding {
	finding := c.add(change, kind, f, text)
	if at := PlaceOf(c.before.source, f); at.Line > 0 && !c.now.has(f) {
		finding.Place = Place{at.File, at.Line, true}
	}
	return finding
}

// has reports whether f is written in the spec. An index says nothing of which item is there.
func (s Summary) has(f diag.Field) bool {
	return s.source != nil && s.source.Places[f] != diag.Place{} && !strings.HasSuffix(string(f), "]")
}

// missing returns the values of some that are not in all, each once.
func missing[T comparable](some, all []T) (list []T) {
	have := map[T]bool{}
	for _, v := range all {
		have[v] = true
	}
	for _, v := range some {
		if !have[v] {
			have[v] = true
			list = append(list, v)
		}
	}
	return list
}

func (c *comparison) ports() {
	for _, port := range missing(c.now.Ports, c.before.Ports) {
		c.add(Widened, "port", "ports", plain(fmt.Sprintf("port %d is now served to this machine", port)))
	}
	for _, port := range missing(c.before.Ports, c.now.Ports) {
		c.addGone(Narrowed, "port", "ports", plain(fmt.Sprintf("port %d is no longer served", port)))
	}
}

// caches compares the caches. A cache lets one run leave something for the next, outside of any diff.
func (c *comparison) caches() {
	outside := func(dir string, all []string) bool {
		return !slices.ContainsFunc(all, func(other string) bool { return fsutil.Within(dir, other) })
	}
	for i, dir := range c.now.Caches {
		if outside(dir, c.before.Caches) {
			c.add(Widened, "cache", diag.Field("caches").Index(i), Say("%s is now kept between runs", dir))
		}
	}
	before, now := c.layouts()
	for i, dir := range c.before.Caches {
		field := diag.Field("caches").Index(i)
		place := before.resolve(dir)
		stillHidden := slices.ContainsFunc(now.covers, func(cover string) bool {
			return fsutil.Within(place, now.resolve(cover))
		})
		switch {
		case fsutil.Within(place, inside.Workspace) && !stillHidden:
			c.addGone(Widened, "cache", field, Say("%s is no longer a cache, which shows what the workspace has there", place))
		case outside(dir, c.now.Caches):
			c.addGone(Narrowed, "cache", field, Say("%s is no longer kept between runs", dir))
		}
	}
}

func (c *comparison) limits() {
	before := c.before.Limits
	now := c.now.Limits
	unset := plan.Limits{CPUs: plan.MachineCPUs, Memory: plan.MachineMemory, Disk: plan.MachineDisk}
	onMachine := slices.ContainsFunc(c.before.Targets, func(t plan.Target) bool { return isolations[t] == machine })
	for _, f := range plan.AllLimits() {
		field := diag.Field(f)
		name := strings.TrimPrefix(string(f), "limits.")
		was := before.Value(f)
		is := now.Value(f)
		switch {
		case was == is:
		case is == 0:
			c.addGone(Widened, "limit", field, plain(fmt.Sprintf("%s is no longer limited to %s", name, before.Describe(f))))
		case was == 0 && onMachine && unset.Value(f) > 0 && is > unset.Value(f):
			c.add(Widened, "limit", field,
				plain(fmt.Sprintf("%s is raised from a virtual machine's %s to %s", name, unset.Describe(f), now.Describe(f))))
		case was == 0:
			c.add(Narrowed, "limit", field, plain(fmt.Sprintf("%s is now limited to %s", name, now.Describe(f))))
		case is > was:
			c.add(Widened, "limit", field,
				plain(fmt.Sprintf("%s is raised from %s to %s", name, before.Describe(f), now.Describe(f))))
		default:
			c.add(Narrowed, "limit", field,
				plain(fmt.Sprintf("%s is lowered from %s to %s", name, before.Describe(f), now.Describe(f))))
		}
	}
}

func (c *comparison) waivers() {
	// "limits" and its five parts waive the same.
	parts := slices.DeleteFunc(plan.AllLimits(), func(f plan.Requirement) bool { return f == plan.Tokens })
	waived := func(f plan.Requirement, all []plan.Requirement) bool {
		return f.WaivedBy(all) || f == "limits" && len(missing(parts, all)) == 0
	}
	for _, t := range slices.Sorted(maps.Keys(c.now.Waivers)) {
		for _, w := range c.now.Waivers[t] {
			if !waived(w, c.before.Waivers[t]) {
				c.add(Widened, "waiver", grant.WaiverField(t),
					Say("%s may now run without %s being enforced", string(t), string(w)))
			}
		}
	}
	for _, t := range slices.Sorted(maps.Keys(c.before.Waivers)) {
		for _, w := range c.before.Waivers[t] {
			if !waived(w, c.now.Waivers[t]) {
				c.addGone(Narrowed, "waiver", grant.WaiverField(t), Say("%s no longer has the waiver %s", string(t), string(w)))
			}
		}
	}
}

func (c *comparison) private() {
	for _, p := range c.now.Private {
		if !slices.ContainsFunc(c.before.Private, p.Same) {
			c.add(Widened, "login", p.Field, Say("%s can now be fetched with the login of whoever runs this, and read", p.Name))
		}
	}
	for _, p := range c.before.Private {
		if !slices.ContainsFunc(c.now.Private, p.Same) {
			c.addGone(Narrowed, "login", p.Field, Say("%s is no longer fetched with a login", p.Name))
		}
	}
}
