package project

import (
	"context"
	"errors"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/fetch/pins"
	"github.com/agentspec/agentspec/project/internal/verify"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/targets"
)

// A Promise is one of the sandbox's, and whether it held.
type Promise struct {
	Name string `json:"promise"`
	Text string `json:"text"`
	Held bool   `json:"held"`
	Why  string `json:"why,omitempty"` // it did not
}

// Verified is what [Verify] finds.
type Verified struct {
	Target   plan.Target
	Promises []Promise
	Untried  []Promise // each with the reason
}

// Verify proves the sandbox's promises on this machine, with canaries and probes, on the first of the listed targets that
// is installed. With none it takes the one that a run would. From the spec at path, which may be empty, it takes only what
// shapes the sandbox, and none of its grants but sudo. It plants a canary among this process's variables.
// Then, if the spec needs no further approval, it tries git and the agent in the spec's own sandbox.
func Verify(ctx context.Context, path string, listed []plan.Target, o Options) (Verified, error) {
	ctx, end := o.begin(ctx, "verify")
	defer end()
	site, err := verify.Plant(o.Root, o.runner)
	if err != nil {
		return Verified{}, err
	}
	defer site.Close()
	policy, err := compiler.LoadPolicy(ctx, o.Policies...)
	if err != nil {
		return Verified{}, err
	}
	site.Plan.Overrides = map[plan.Target]plan.Override{}
	for _, t := range targets.All() {
		if artifact.Unseal(t).Hosted { // it runs no container's image, not even an empty one
			site.Plan.Overrides[t.Name] = plan.Override{Image: &plan.Image{Kind: plan.HostImage}}
		}
	}
	var spec *loaded
	if path != "" {
		if spec, err = shapeLike(ctx, site.Plan, path, o); err != nil {
			return Verified{}, err
		}
	}
	candidates := listed
	if len(candidates) == 0 {
		candidates = site.Plan.Targets
	}
	job, err := o.chooseTarget(ctx, site.Runner, candidates, func(t targets.Target) (runner.Job, error) {
		hasRoot, _ := t.Enforces(plan.Sudo)
		site.Plan.Sudo = hasRoot && spec != nil && spec.Plan().Sudo
		job, err := ownJob(ctx, site.Plan, policy)(t)
		job.MountSources = site.MountSources()
		return job, err
	})
	if err != nil {
		return Verified{}, err
	}
	job.Stderr = o.Progress
	if spec != nil {
		job.KernelSource = spec.KernelSource()
		if err := spec.approveProbes(ctx, artifact.Unseal(job.Artifact), len(listed) > 0); err != nil {
			return Verified{}, err
		}
	}
	findings, err := site.Run(ctx, site.Complete(job))
	verified := Verified{Target: job.Artifact.Target}
	if err != nil {
		return verified, err
	}
	untried := verify.NoTools("there is no spec")
	if path != "" {
		var tools []verify.Finding
		if tools, untried, err = tryTools(ctx, site, path, verified.Target, o); err != nil {
			untried = verify.NoTools(withHint(err))
		}
		findings = append(findings, tools...)
	}
	verified.Promises, verified.Untried = promisesOf(findings), promisesOf(untried)
	return verified, ctx.Err()
}

// withHint returns an error's text, and the next step if it names one.
func withHint(err error) string {
	if a, ok := errors.AsType[*advice.Error](err); ok && a.Hint != "" {
		return err.Error() + "; " + a.Hint
	}
	return err.Error()
}

func promisesOf(findings []verify.Finding) []Promise {
	promises := []Promise{}
	for _, f := range findings {
		promises = append(promises, Promise{string(f.Promise), f.Text, f.Held, f.Why})
	}
	return promises
}

// tryTools goes the way of a run, but asks for no approval and leaves the lock as it is.
func tryTools(ctx context.Context, site *verify.Site, path string, t plan.Target, o Options) (found, untried []verify.Finding, _ error) {
	o.Approve = nil
	p, err := Open(ctx, path, o)
	if err != nil {
		return nil, nil, err
	}
	request := Request{Targets: []plan.Target{t}, Command: []string{"true"}, KeepLock: true, Temporary: true}
	pinned, err := p.PinFor(ctx, request)
	if err != nil {
		return nil, nil, err
	}
	resolved, err := pinned.Resolve(ctx, request)
	if err != nil {
		return nil, nil, err
	}
	approved, err := resolved.Approve(ctx)
	if err != nil {
		return nil, nil, err
	}
	job, err := approved.job(ctx)
	if err != nil {
		return nil, nil, err
	}
	return site.Tools(ctx, resolved.workspace.runs, job)
}

// shapeLike gives the probes' Plan the targets, the kernel, the cluster and the machines' images of the spec at path.
func shapeLike(ctx context.Context, probes *plan.Plan, path string, o Options) (*loaded, error) {
	p, err := Open(ctx, path, o)
	if err != nil {
		return nil, err
	}
	l, err := p.use(ctx)
	if err != nil {
		return nil, err
	}
	own := l.Plan()
	if own.VM.Kernel != nil || len(own.Overrides) > 0 {
		if err := l.pin(ctx, compiler.PinMissing); err != nil {
			return nil, err
		}
	}
	probes.Source = own.Source
	probes.Targets = own.Targets
	probes.VM = own.VM
	probes.Kubernetes = own.Kubernetes
	for _, t := range targets.All() {
		suitsHost, _ := t.Enforces(plan.HostRoot)
		if image := own.ImageFor(t.Name); image.Kind == plan.MachineImage || image.Kind == plan.HostImage && suitsHost {
			probes.Overrides[t.Name] = plan.Override{Image: image}
		}
	}
	return l, nil
}

// approveProbes asks for approval where even the probes would use the user's logins on the spec's word: for
// a machine's private image, and for a cluster, unless the user has named that target.
func (l *loaded) approveProbes(ctx context.Context, a *artifact.Artifact, named bool) error {
	if a.Target.Cluster && !named {
		return l.asCheckedIn().requireApproval(ctx)
	}
	if a.Run.Image.Kind != plan.MachineImage {
		return nil
	}
	l.FindPrivate(ctx, l.fetching(""))
	if private := pins.Repository(a.Run.Image.Ref); l.MayUseLogin(private) {
		return l.approveLogin(ctx, private, "")
	}
	return nil
}
