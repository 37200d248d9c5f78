package access

import (
	"slices"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
)

// An isolation is what lies between the agent and the host's kernel.
type isolation int

const (
	unknown    isolation = iota
	profile              // the host's own processes, files and loopback
	namespaces           // the host's kernel
	userKernel
	machine
)

var isolations = map[plan.Target]isolation{
	"seatbelt": profile,
	"runc":     namespaces, "crun": namespaces, "podman": namespaces, "docker": namespaces, "containerd": namespaces,
	"kubernetes": namespaces, // what a runtime class adds cannot be told from its name
	"gvisor":     userKernel,
	"apple":      machine, "kata": machine, "firecracker": machine, "qemu": machine, "bochs": machine, "tart": machine,
}

// defaultTargets is what an empty list of targets means: all that need not be named, in the order in which run tries them.
var defaultTargets = []plan.Target{
	"gvisor", "runc", "crun", "apple", "podman", "docker", "containerd", "kata",
	"firecracker", "qemu", "tart", "seatbelt", "kubernetes",
}

func (c *comparison) targets() {
	const field = diag.Field("targets")
	before := c.before.Targets
	now := c.now.Targets
	if slices.Equal(before, now) {
		return
	}
	text := plain("the targets are now ").then(targetList(now), plain(", not "), targetList(before))
	if len(before) == 0 {
		before = defaultTargets
	}
	if len(now) == 0 {
		now = defaultTargets
	}
	change := Changed
	if len(missing(now, before)) == 0 && len(now) < len(before) {
		change = Narrowed
	}
	for _, t := range now {
		if why, ok := weakens(t, before, now); ok {
			change = Widened
			text = text.then(why)
			break
		}
	}
	c.addGone(change, "target", field, text)
}

// weakens reports whether t could now be chosen where something that isolates better was. Run takes the first that is installed.
func weakens(t plan.Target, before, now []plan.Target) (Phrase, bool) {
	precedes := func(list []plan.Target, other plan.Target) bool {
		at := slices.Index(list, t)
		otherAt := slices.Index(list, other)
		return at >= 0 && (otherAt < 0 || at < otherAt)
	}
	for _, old := range before {
		if isolations[old] > isolations[t] && precedes(now, old) && !precedes(before, old) {
			return Say(": %s can be chosen in place of %s, which isolates better", t, old), true
		}
	}
	isWeaker := func(old plan.Target) bool { return isolations[old] != unknown && isolations[old] < isolations[t] }
	if !slices.Contains(before, t) && !slices.ContainsFunc(before, isWeaker) {
		return Say(": %s is new, and isolates no better", t), true
	}
	return Phrase{}, false
}

func targetList(targets []plan.Target) Phrase {
	if len(targets) == 0 {
		return plain("any that is installed")
	}
	return list(targets)
}
