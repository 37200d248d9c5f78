package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/fetch/image"
	"github.com/agentspec/agentspec/internal/policy"
	"github.com/agentspec/agentspec/internal/specfile"
	"github.com/agentspec/agentspec/internal/verify"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/targets"
)

var verifyCommand = command{
	name: "verify", arguments: "[--target T] [--json]",
	summary: "Prove the sandbox's promises on this machine, with canaries and probes",
	example: "agentspec verify --target docker",
	define: func(flags *pflag.FlagSet) action {
		target := flags.String("target", "", "verify target `T` (default: the one that run would take)")
		asJSON := flags.Bool("json", false, "print the findings as JSON")
		return func(ctx context.Context, in invocation) error {
			named, err := lookupTargets(strings.Fields(*target)...)
			if err != nil {
				return err
			}
			name, findings, err := verifyTarget(ctx, in, named)
			if err != nil {
				return err
			}
			return showFindings(name, findings, *asJSON)
		}
	},
}

// verifyTarget takes from the spec, if there is one, only what shapes the sandbox, and none of its grants.
func verifyTarget(ctx context.Context, in invocation, named []targets.Target) (plan.Target, []verify.Finding, error) {
	site, err := verify.Plant(notify)
	if err != nil {
		return "", nil, err
	}
	defer site.Close()
	probes := &project{Spec: &specfile.Spec{Plan: site.Plan}, mountSources: site.MountSources()}
	site.Plan.Overrides = map[plan.Target]plan.Override{}
	for _, t := range targets.All() {
		if artifact.Unseal(t).Hosted { // it runs no container's image, not even an empty one
			site.Plan.Overrides[t.Name] = plan.Override{Image: &plan.Image{Kind: plan.HostImage}}
		}
	}
	ceiling, err := policy.Load(ctx)
	if err != nil {
		return "", nil, err
	}
	probes.policy = ceiling.OnlyTargets()
	var p *project
	if _, err := in.specPath(); err == nil {
		p, err = in.load(ctx, false)
		if err == nil && (p.Plan.VM.Kernel != nil || len(p.Plan.Overrides) > 0) {
			err = p.pin(ctx, specfile.PinMissing)
		}
		if err != nil {
			return "", nil, err
		}
		probes.Workspace, site.Plan.Source, site.Plan.VM, site.Plan.Targets = p.Workspace, p.Plan.Source, p.Plan.VM, p.Plan.Targets
		site.Plan.Kubernetes = p.Plan.Kubernetes
		for _, t := range targets.All() {
			suitsHost, _ := t.Enforces(plan.HostRoot)
			if image := p.Plan.ImageFor(t.Name); image.Kind == plan.MachineImage || image.Kind == plan.HostImage && suitsHost {
				site.Plan.Overrides[t.Name] = plan.Override{Image: image}
			}
		}
	}
	job, err := probes.chooseTarget(ctx, site.Runner, named)
	if err != nil {
		return "", nil, err
	}
	if p != nil {
		if err := p.approveProbes(ctx, job, len(named) > 0); err != nil {
			return "", nil, err
		}
	}
	findings, err := site.Run(ctx, site.Complete(job))
	return job.Artifact.Target, findings, err
}

// approveProbes asks for approval where even the probes would use the user's logins on the spec's word: for
// a machine's private image, and for a cluster, unless the user has named that target.
func (p *project) approveProbes(ctx context.Context, job runner.Job, named bool) error {
	a := artifact.Unseal(job.Artifact)
	if a.Target.Cluster && !named {
		return p.requireApproval(ctx)
	}
	if a.Run.Image.Kind != plan.MachineImage {
		return nil
	}
	p.FindPrivate(ctx, p.memos())
	if private := image.Repository(a.Run.Image.Ref); p.MayUseLogin(private) {
		return p.approveLogin(ctx, private)
	}
	return nil
}

func showFindings(target plan.Target, findings []verify.Finding, asJSON bool) error {
	broken := slices.DeleteFunc(slices.Clone(findings), func(f verify.Finding) bool { return f.Held })
	if asJSON {
		if err := printJSON(struct {
			Target   plan.Target      `json:"target"`
			Held     bool             `json:"held"`
			Promises []verify.Finding `json:"promises"`
		}{target, len(broken) == 0, findings}); err != nil {
			return err
		}
	} else {
		paint := palette(os.Stdout).Paint
		for _, f := range findings {
			if f.Held {
				fmt.Println(paint(text.Green, "held  "), f.Text)
			} else {
				fmt.Println(paint(text.Red, "BROKEN"), f.Text+":", text.Escape(f.Why))
			}
		}
		notifyf("%d of %d promises held on %s", len(findings)-len(broken), len(findings), target)
	}
	if len(broken) > 0 {
		return exitStatus(exitFinding)
	}
	return nil
}
