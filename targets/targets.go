// Package targets lowers a Plan to the native configuration of a sandbox.
//
// Take a [Target] from [All] or [Lookup], and give it to [Lower] with a Plan. That gives the same
// bytes on any machine, and refuses what the target cannot enforce. Nothing here touches the disk,
// the network or the clock; what a host cannot enforce is refused by package runner.
package targets

import (
	"fmt"
	"slices"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/targets/internal/apple"
	"github.com/agentspec/agentspec/targets/internal/engine"
	"github.com/agentspec/agentspec/targets/internal/kubernetes"
	"github.com/agentspec/agentspec/targets/internal/microvm"
	"github.com/agentspec/agentspec/targets/internal/oci"
	"github.com/agentspec/agentspec/targets/internal/seatbelt"
	"github.com/agentspec/agentspec/targets/internal/tart"
)

// A Target is a kind of sandbox. Only those from [All] and [Lookup] can be used, and their fields are for reading.
type Target struct {
	// Name is what a spec and the command line call it.
	Name plan.Target
	// RunForReal says that the project has run it, and not only generated its files.
	RunForReal bool
	// Tried says, for people, on what it was run, or else how it was checked.
	Tried string

	sealedTarget
}

type sealedTarget = artifact.Seal[artifact.Target]

// Enforces reports whether the target meets a requirement. It also says, for people, by what means or else why not.
func (t Target) Enforces(f plan.Requirement) (enforced bool, how string) {
	support := artifact.Unseal(t).Table[f]
	return support.Enforced, support.How
}

// All returns every target, in the order in which one is chosen for a spec that lists none.
func All() []Target {
	var all []Target
	for _, t := range slices.Concat(
		oci.Runtimes(), apple.Targets(), engine.Targets(), oci.Shims(),
		microvm.Targets(), tart.Targets(), seatbelt.Targets(), kubernetes.Targets(),
	) {
		all = append(all, Target{Name: t.Name, RunForReal: t.RunForReal, Tried: t.Tried, sealedTarget: artifact.Sealed(t)})
	}
	return all
}

// Lookup returns the target of that name. It fails if there is none.
func Lookup(name plan.Target) (Target, error) {
	var names []plan.Target
	var guess plan.Target // The best guess is the target whose program has that name.
	for _, t := range All() {
		if t.Name == name {
			return t, nil
		}
		names = append(names, t.Name)
		if guess == "" && slices.Contains(artifact.Unseal(t).Programs, string(name)) {
			guess = t.Name
		}
	}
	if guess == "" {
		guess, _ = text.Nearest(string(name), names)
	}
	hint := "the targets are " + text.Join(names, "and")
	if guess != "" {
		hint = fmt.Sprintf("did you mean %s? %s", guess, hint)
	}
	return Target{}, advice.Errorf(hint, "unknown target %q", name)
}
