package suggest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/internal/edit"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
)

// A grant is one whose use shows in a log.
type grant struct {
	owner  diag.Field
	name   string // It is unique, and stays the same when the text changes.
	field  diag.Field
	usedBy func(Attempt) bool
}

// DropUnused removes the grants that no allowed attempt has used, of those owners that have run. s must have what its lock pins.
func DropUnused(ctx context.Context, s *spec.Spec, allowed []Attempt, owners []diag.Field, check Check) (Result, error) {
	d := &draft{spec: s, check: check}
	// Only the pinned spec has the rules of mirrors. A spec that has been compiled again is compared with one like it.
	if err := d.set(ctx, s.Plan.Source.Lines); err != nil {
		return Result{}, err
	}
	for _, g := range grantsOf(s) {
		used := slices.ContainsFunc(allowed, func(a Attempt) bool { return a.Owner == g.owner && g.usedBy(a) })
		if !used && slices.Contains(owners, g.owner) {
			d.change(ctx, "drop "+g.name, func() error { return d.drop(ctx, g.name) })
		}
	}
	return d.finish(ctx)
}

// drop removes one grant, and sees that it has done nothing else.
func (d *draft) drop(ctx context.Context, name string) error {
	before := d.spec
	grants := grantsOf(before)
	i := slices.IndexFunc(grants, func(g grant) bool { return g.name == name })
	if i < 0 {
		return errNotSpelledOut
	}
	if err := d.set(ctx, edit.Without(before.Plan.Source, grants[i].field)); err != nil {
		return err
	}
	if !slices.EqualFunc(slices.Delete(grants, i, i+1), grantsOf(d.spec), func(a, b grant) bool { return a.name == b.name }) {
		return errNotSpelledOut
	}
	if widened := access.Compare(summary(before), summary(d.spec)).Only(access.Widened); len(widened) > 0 {
		return errors.New("it also bounds what another rule allows")
	}
	return nil
}

func summary(s *spec.Spec) access.Summary {
	return access.Summarize(s.Plan, access.Facts{Path: func(path string) string { return path }, Unpinned: s.Mirrored()})
}

// grantsOf lists secrets first, since a host cannot be dropped while a secret is brokered to it.
func grantsOf(s *spec.Spec) []grant {
	p := s.Plan
	grants := slices.Concat(brokered("", p.Secrets, p.Agent), brokered("prepare", p.Prepare.Secrets, nil))
	for _, service := range p.Services {
		grants = append(grants, brokered(service.Field, service.Secrets, nil)...)
	}
	for _, block := range s.EgressBlocks() {
		grants = append(grants, egressGrants(block)...)
	}
	if p.Containers != nil {
		for i, pattern := range p.Containers.Images {
			only := &plan.Containers{Images: []plan.ImagePattern{pattern}}
			grants = append(grants, grant{
				name: "the image " + string(pattern), field: diag.Field("containers.images").Index(i),
				usedBy: func(a Attempt) bool { return a.Image != "" && only.Allows(a.Image) },
			})
		}
	}
	return grants
}

// brokered leaves out the agent's credentials, a cloud's login, and any secret that the sandbox also holds itself.
func brokered(owner diag.Field, secrets []plan.Secret, agent *plan.Agent) (grants []grant) {
	for _, s := range secrets {
		if s.Broker == nil || s.Cloud != "" || s.Env || s.File != "" || agent != nil && slices.Contains(agent.Credentials, s.Name) {
			continue
		}
		grants = append(grants, grant{
			owner: owner, name: fmt.Sprintf("the secret %s of %s", s.Name, ownerName(owner)), field: s.Field,
			usedBy: func(a Attempt) bool { return slices.Contains(a.Secrets, s.Name) },
		})
	}
	return grants
}

func egressGrants(block spec.EgressBlock) (grants []grant) {
	for _, r := range block.Rules {
		if r.Preset == "" {
			name := fmt.Sprintf("the host %s of %s", r.Host, ownerName(block.Owner))
			grants = append(grants, grant{owner: block.Owner, name: name, field: r.Field, usedBy: reaches(egress.Rules{r})})
		}
	}
	for i, preset := range block.Presets {
		rules := rulesOfPreset(block, preset)
		usedBy := reaches(rules)
		if len(rules) == 0 { // Without its mirror, any request may have been for it.
			usedBy = func(Attempt) bool { return true }
		}
		name := fmt.Sprintf("the preset %s of %s", preset, ownerName(block.Owner))
		grants = append(grants, grant{owner: block.Owner, name: name, field: block.Field.Key("presets").Index(i), usedBy: usedBy})
	}
	return grants
}

// reaches does not judge requests, since a rule also gives its address to the other rules of its host.
func reaches(rules egress.Rules) func(Attempt) bool {
	return func(a Attempt) bool {
		return a.Image == "" && len(rules.ForHost(egress.Host(a.Host)).ForPort(a.Port)) > 0
	}
}
