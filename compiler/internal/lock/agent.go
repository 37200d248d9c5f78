package lock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/fetch/pins"
)

// agentKey returns the name of the pin that the Plan's agent needs, or "" if it needs none.
func agentKey(s *spec.Spec) string {
	a := s.Plan.Agent
	isContainer := func(i *plan.Image) bool { return i.Kind != plan.MachineImage }
	if a == nil || a.Install.NPM == "" || !slices.ContainsFunc(images(s), isContainer) {
		return ""
	}
	return a.Install.NPM + "@" + a.Install.Version
}

// PinAgent pins the packages of the Plan's agent.
func (p *pinning) PinAgent(ctx context.Context) error {
	key := agentKey(p.Spec)
	if key == "" {
		return nil
	}
	agent := p.Plan.Agent
	pin := p.known.Agents[key]
	if pin == nil {
		if p.mode == Frozen {
			return notPinned(p.Spec, p.AgentAt, key)
		}
		own := packageRemotes(p.Spec)
		err := p.pinFrom(ctx, own, func(login pins.Login) (err error) {
			mayLogIn := func(name string) bool {
				isOwn := slices.ContainsFunc(own, func(r remote) bool { return r.Name == name })
				return spec.IsPresetPackage(name) || login == pins.LoggedIn && isOwn
			}
			pin, err = p.Registries.PinPackages(ctx, agent.Install, mayLogIn)
			return err
		})
		if err != nil {
			return p.Failure(p.AgentAt, "cannot pin agent "+agent.Name, err)
		}
	}
	if err := checkAgentPin(pin, agent.Install); err != nil {
		return p.Failure(p.AgentAt, "cannot use the pin of agent "+agent.Name, advice.Wrap(err, relockHint))
	}
	agent.Install.Pin = pin
	put(&p.next.Agents, key, pin)
	return nil
}

// checkAgentPin keeps a lock, which few reviewers read, from putting another package or version in the agent's place.
func checkAgentPin(pin *plan.AgentPin, in plan.Install) error {
	if unicode.IsDigit(rune(in.Version[0])) && pin.Version != in.Version {
		return fmt.Errorf("it is of version %s", pin.Version)
	}
	if pin.Registry != "" && !strings.HasPrefix(pin.Registry, "https://") {
		return errors.New("its registry is not an https URL")
	}
	for build, p := range pin.Packages {
		if p.Name != in.NPM && p.Name != in.Builds[build] || !strings.HasPrefix(p.Version+"-", pin.Version+"-") {
			return fmt.Errorf("%s@%s is no part of %s@%s", p.Name, p.Version, in.NPM, pin.Version)
		}
	}
	if !slices.EqualFunc(pin.With, in.With, func(p plan.Package, name string) bool { return p.Name == name }) {
		return errors.New("it does not have the dependencies that  with  names")
	}
	return nil
}
