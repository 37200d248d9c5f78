package compiler

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/npm"
)

// agentPins are the pins of a lock, by package and version as a spec asks for them.
type agentPins map[string]*plan.AgentPin

func (pins agentPins) check() error {
	for key, pin := range pins {
		if err := npm.CheckPin(pin); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

// agentKey returns the name of the pin that the Plan's agent needs, or "" if it needs none.
func (s *Spec) agentKey() string {
	a := s.Plan.Agent
	if a == nil || a.Install.NPM == "" || !slices.ContainsFunc(s.images(), func(i *plan.Image) bool { return i.Kind != plan.MachineImage }) {
		return ""
	}
	return a.Install.NPM + "@" + a.Install.Version
}

// pinAgent pins the agent, which is named at f, from known or else from the registry, and notes that in lock.
func (s *Spec) pinAgent(ctx context.Context, f diag.Field, mode PinMode, known lockFile, lock *lockFile) (missing bool, err error) {
	key := s.agentKey()
	if key == "" {
		return false, nil
	}
	install := &s.Plan.Agent.Install
	pin := known.Agents[key]
	if missing = pin == nil; missing {
		if mode == PinFrozen {
			return false, s.notPinned(f, key)
		}
		client, err := npm.NewClient(ctx)
		if err == nil {
			pin, err = client.Resolve(ctx, *install)
		}
		if err != nil {
			return false, s.failure(f, "cannot pin agent "+s.Plan.Agent.Name, err)
		}
	}
	if err := belongs(pin, *install); err != nil {
		return false, s.failure(f, "cannot use the pin of agent "+s.Plan.Agent.Name, advice.Wrap(err, "write it anew with  agentspec lock"))
	}
	install.Pin, lock.Agents = pin, merged(lock.Agents, agentPins{key: pin})
	return missing, nil
}

// belongs keeps a lock, which few reviewers read, from putting another package or version in the agent's place.
func belongs(pin *plan.AgentPin, in plan.Install) error {
	if unicode.IsDigit(rune(in.Version[0])) && pin.Version != in.Version {
		return fmt.Errorf("it is of version %s", pin.Version)
	}
	for build, p := range pin.Packages {
		if p.Name != in.NPM && p.Name != in.Builds[build] || !strings.HasPrefix(p.Version+"-", pin.Version+"-") {
			return fmt.Errorf("%s@%s is no part of %s@%s", p.Name, p.Version, in.NPM, pin.Version)
		}
	}
	return nil
}
