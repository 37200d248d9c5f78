package state

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/gofrs/flock"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/answers"
)

// Terms say by what a later grant to a run is judged. The type of that name in package runner describes the fields.
type Terms struct {
	Revision string   `json:"revision,omitempty"`
	NoSpec   bool     `json:"noSpec,omitempty"`
	Policies []string `json:"policies,omitempty"`
}

// Access is what a run's agent could reach when the run was last started.
type Access struct {
	Rules egress.Rules `json:"rules,omitempty"` // those of Own too
	answers.Set
}

// RulesFor returns the rules by which the run's agent can reach a host by now, and whether the user has taken the host back.
func (run *Run) RulesFor(host egress.Host) (rules egress.Rules, denied bool, err error) {
	since, err := readAdded(run.Path(addedFile))
	if err != nil {
		return nil, false, err
	}
	rules, denied = run.Access.Then(since.Set).ForHost(slices.Concat(run.Access.Rules, since.Rules), host)
	return rules, denied, nil
}

// AddRules gives the run rules that its spec now has, until its next start.
func (run *Run) AddRules(ctx context.Context, rules egress.Rules) error {
	all, err := run.Workspace.lock(ctx, lockFile, fsutil.Lock)
	if err != nil {
		return err
	}
	defer all.Close()
	return run.addRules(rules)
}

// widenedFile marks a run that has been given rules of its spec. It is apart from the record, which a supervisor may be about to write.
const widenedFile = "widened"

// addRules needs the workspace's lock.
func (run *Run) addRules(rules egress.Rules) error {
	if err := os.WriteFile(run.Path(widenedFile), nil, 0o600); err != nil {
		return err
	}
	return run.editAdded(func(a *Added) { a.Rules = append(a.Rules, rules...) })
}

// WasWidened reports whether the run has ever been granted more than the keys of its caches say.
func (run *Run) WasWidened() bool {
	_, err := os.Lstat(run.Path(widenedFile))
	return run.Widened || !errors.Is(err, fs.ErrNotExist)
}

// Grant gives the run alone some rules, and records for its later starts the text that they stand for.
func (run *Run) Grant(ctx context.Context, text string, rules egress.Rules) error {
	return run.answer(ctx, answers.Set{Own: rules}, func(o *plan.OneOff) error {
		for _, rule := range rules {
			if rule.Preset == "" && !run.hasRoute(rule) {
				return advice.Errorf("stop the run, and resume it",
					"the spec now gives %s an address that run %s was not started with", rule.Host, run.Name)
			}
		}
		if !slices.Contains(o.Hosts, text) {
			o.Hosts = append(o.Hosts, text)
		}
		run.Widened = true
		return nil
	})
}

// hasRoute reports whether a rule leads only where the run's own do. The spec may have been edited since it was approved.
func (run *Run) hasRoute(rule egress.Rule) bool {
	route := egress.Rules{rule}.Route()
	if route == (egress.Route{}) || !run.State.Live() { // A resume has the spec approved anew.
		return true
	}
	since, _ := readAdded(run.Path(addedFile)) // A file that cannot be read adds nothing.
	named := slices.Concat(run.Access.Rules, since.Rules).ForHost(egress.Host(rule.Host))
	return !slices.ContainsFunc(rule.Ports, func(port uint16) bool { return named.ForPort(port).Route() != route })
}

// Deny takes a host from the run, and records that for its later starts.
func (run *Run) Deny(ctx context.Context, host egress.Pattern) error {
	return run.answer(ctx, answers.Set{}.Deny(host), func(o *plan.OneOff) error {
		*o = o.Deny(host)
		return nil
	})
}

// answer changes the grants of this run alone: those that its next start reads, and then those that its supervisor does.
func (run *Run) answer(ctx context.Context, said answers.Set, change func(*plan.OneOff) error) error {
	if run.IsPart() {
		return advice.Errorf("name run "+run.OwnerName, "run %s holds only a mount's changes", run.Name)
	}
	all, err := run.Workspace.lock(ctx, lockFile, fsutil.Lock)
	if err != nil {
		return err
	}
	defer all.Close()
	return run.Edit(ctx, func() error {
		if run.State != Running { // A supervisor that is starting the run is about to write both.
			lock := flock.New(run.Path(lockFile))
			defer lock.Close()
			if free, _ := lock.TryLock(); !free {
				return advice.Errorf("try again in a moment", "run %s is starting, ending or in use", run.Name)
			}
		}
		o, err := run.OneOff()
		if err != nil {
			return err
		}
		if err := change(&o); err != nil {
			return err
		}
		if err := run.SetOneOff(o); err != nil {
			return err
		}
		if err := run.editAdded(func(a *Added) { a.Set = a.Then(said) }); err != nil {
			return fmt.Errorf("cannot tell run %s: %w", run.Name, err)
		}
		return nil
	})
}
