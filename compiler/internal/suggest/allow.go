package suggest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/internal/edit"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/internal/base/text"
)

// Allow adds the narrowest rules with which a spec would have passed some denied attempts. s must have what its lock pins.
func Allow(ctx context.Context, s *spec.Spec, denied []Attempt, check Check) (Result, error) {
	d := &draft{spec: s, check: check}
	presets := newPresets(ctx, s)
	for _, block := range s.EgressBlocks() {
		needs := needsOf(block, denied)
		for _, host := range slices.Sorted(maps.Keys(needs)) {
			d.allowHost(ctx, block.Owner, host, needs[host], presets)
		}
	}
	for _, a := range denied {
		if a.Image != "" && s.Plan.Containers != nil && !d.spec.Plan.Containers.Allows(a.Image) {
			d.allowImage(ctx, a.Image)
		}
	}
	return d.finish(ctx)
}

func (d *draft) block(owner diag.Field) spec.EgressBlock {
	blocks := d.spec.EgressBlocks()
	return blocks[slices.IndexFunc(blocks, func(b spec.EgressBlock) bool { return b.Owner == owner })]
}

func (d *draft) allowHost(ctx context.Context, owner diag.Field, host egress.Host, needs []need, presets presets) {
	if addr, isAddr := host.Addr(); isAddr && egress.Classify(addr) != egress.Public {
		d.leaveOut(fmt.Sprintf("let %s reach %s", ownerName(owner), host), errors.New("that is no public address, so add it by hand"))
		return
	}
	if preset := presets.fitting(host, needs); preset != "" {
		lines := edit.WithPreset(d.block(owner), preset)
		if lines == nil { // It was added for another host.
			return
		}
		what := fmt.Sprintf("let %s fetch by preset %s, for %s", ownerName(owner), preset, host)
		if d.change(ctx, what, func() error { return d.set(ctx, lines) }) {
			return
		}
	}
	rule := narrowestRule(host, needs)
	what := fmt.Sprintf("let %s send any traffic to %s, port %s", ownerName(owner), host, rule.PortList())
	if !rule.Open() {
		what = fmt.Sprintf("let %s make %s to %s, port %s", ownerName(owner), text.Count(len(rule.Requests), "request"), host, rule.PortList())
	}
	d.change(ctx, what, func() error {
		for range len(rule.Ports) + 1 { // Each step adds a port, or the requests.
			if lines := edit.Towards(d.block(owner), rule); lines != nil {
				if err := d.set(ctx, lines); err != nil {
					return err
				}
			}
		}
		if !allPass(d.block(owner).Rules, host, needs) {
			return errNotSpelledOut
		}
		return nil
	})
}

func (d *draft) allowImage(ctx context.Context, image string) {
	if strings.Contains(image, "*") {
		return
	}
	d.change(ctx, "let the agent run the image "+image, func() error {
		return d.set(ctx, edit.IntoList(d.spec.Plan.Source, "containers.images", strconv.Quote(image)))
	})
}
