package project

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/text"
)

// OpenWithoutSpec is [Open] for a directory that has no spec. Each request must then name an image, or go on from a run
// that did. The agent that a request names needs no approval, and nothing is ever written in dir.
func OpenWithoutSpec(ctx context.Context, dir string, o Options) (*Project, error) {
	if o.Revision != "" {
		return nil, errors.New("a project with no spec takes none from a revision")
	}
	o.noSpec = true
	return Open(ctx, filepath.Join(dir, compiler.SpecName), o)
}

// PinFor is [Project.Pin] for one request. If that runs in another image than the spec's, the spec's image is
// not pinned and the lock is not written. What else the lock lacks is then pinned in the user's own state.
func (p *Project) PinFor(ctx context.Context, request Request) (*Pinned, error) {
	if p.path == "" {
		return nil, errNotOpened
	}
	image := request.OneOff.Image
	if image == "" && request.parent() != "" {
		workspace, err := p.Workspace()
		if err != nil {
			return nil, err
		}
		kept, _ := workspace.oneOffOf(request.parent()) // Resolve reports a run that cannot be read.
		image = kept.Image
	}
	switch {
	case image != "":
		return p.pinToRun(ctx, compiler.PinAside)
	case request.KeepLock:
		return p.pinToRun(ctx, compiler.PinPrivately)
	}
	return p.Pin(ctx)
}

// parent names the run that r resumes or forks, if any.
func (r Request) parent() string { return cmp.Or(r.Resume, r.Fork.Run) }

func (w *Workspace) oneOffOf(name string) (plan.OneOff, error) {
	run, err := w.runs.Find(name)
	if err != nil {
		return plan.OneOff{}, err
	}
	return run.OneOff()
}

// settleOneOff makes the request's grants independent of the current directory, and adds those of the run that it goes on from.
func (r *Resolved) settleOneOff(o Options) error {
	typed, err := absolute(r.request.OneOff)
	if err != nil {
		return err
	}
	var kept plan.OneOff
	parent := r.request.parent()
	if parent != "" {
		kept, err = r.workspace.oneOffOf(parent)
		if err != nil {
			return err
		}
	}
	kept = without(kept, typed)
	for _, m := range kept.Mounts {
		// The user named what the path led to then. Since then, the agent's own changes may have put a symlink there.
		if now := fsutil.RealPath(m.Source); now != m.Source {
			return advice.Errorf("if you mean that, give it again:  --mount "+text.Shell(now+":"+m.Path+":"+string(m.Mode)),
				"run %s has a one-off mount of %s, which now leads to %s", parent, m.Source, now)
		}
	}
	if !kept.IsZero() {
		o.tellf("going on with the flags of run %s: %s", parent, text.Some(kept.Flags()))
	}
	r.request.OneOff = joined(kept, typed)
	if o.noSpec && r.request.OneOff.Image == "" {
		return advice.Errorf("name an image, or write a spec with  agentspec init", "a run with no spec needs an image")
	}
	return nil
}

// absolute returns o with the defaults of its mounts filled in, and with one spelling for each host that it denies.
func absolute(o plan.OneOff) (_ plan.OneOff, err error) {
	o.Denied = slices.Clone(o.Denied)
	for i, hosts := range o.Denied {
		if o.Denied[i], err = egress.ParsePattern(string(hosts)); err != nil {
			return o, err
		}
	}
	o.Mounts = slices.Clone(o.Mounts)
	for i := range o.Mounts {
		m := &o.Mounts[i]
		if m.Source == "" || m.Path == "" {
			return o, errors.New("a mount needs a source, and a path in the sandbox")
		}
		m.Mode = cmp.Or(m.Mode, plan.ReadOnly)
		if path.IsAbs(m.Path) || filepath.IsLocal(strings.TrimPrefix(m.Path, "~/")) { // The compiler refuses any other.
			m.Path = path.Clean(m.Path)
		}
		if m.Source == "~" || strings.HasPrefix(m.Source, "~/") {
			continue
		}
		if err := git.CheckTypedPath(m.Source); err != nil {
			return o, err
		}
		m.Source, err = filepath.Abs(m.Source)
		if err != nil {
			return o, err
		}
	}
	return o, nil
}

// without returns what is left of kept once typed has taken the place of some of it.
func without(kept, typed plan.OneOff) plan.OneOff {
	for name := range typed.Env {
		delete(kept.Env, name)
	}
	kept.Mounts = slices.DeleteFunc(kept.Mounts, func(old plan.Mount) bool {
		return slices.ContainsFunc(typed.Mounts, func(m plan.Mount) bool { return m.Path == old.Path })
	})
	for _, hosts := range typed.Denied {
		kept = kept.Deny(hosts)
	}
	if typed.Image != "" {
		kept.Image = ""
		kept.ImagePin = nil
	}
	return kept
}

// joined returns the grants of both a and b, in one order, and shares no map or slice with either.
func joined(a, b plan.OneOff) plan.OneOff {
	both := plan.OneOff{
		Env:      map[string]string{},
		Mounts:   slices.Concat(a.Mounts, b.Mounts),
		Hosts:    slices.Compact(slices.Sorted(slices.Values(slices.Concat(a.Hosts, b.Hosts)))),
		Denied:   slices.Compact(slices.Sorted(slices.Values(slices.Concat(a.Denied, b.Denied)))),
		Ports:    slices.Compact(slices.Sorted(slices.Values(slices.Concat(a.Ports, b.Ports)))),
		Image:    cmp.Or(b.Image, a.Image),
		ImagePin: cmp.Or(b.ImagePin, a.ImagePin),
	}
	maps.Copy(both.Env, a.Env)
	maps.Copy(both.Env, b.Env)
	slices.SortStableFunc(both.Mounts, func(x, y plan.Mount) int { return strings.Compare(x.Path, y.Path) })
	return both
}

// addOneOff gives p the grants of one run, and keeps the spec without them for approval.
func (p *personal) addOneOff(ctx context.Context, o plan.OneOff) error {
	if o.IsZero() {
		return nil
	}
	how := p.fetching(p.agent)
	with, warnings, err := p.WithOneOff(ctx, o, how)
	if err != nil {
		return err
	}
	p.options.warn(warnings)
	p.toApprove = p.Spec
	if p.options.noSpec { // The user has named the agent too, and only their config.cue is left.
		p.toApprove, err = p.original.Personalize(ctx, "", how)
		if err != nil {
			return err
		}
	}
	with.FindPrivate(ctx, how)
	// Another image can need the agent's packages, and a login for those is not among what the user has named.
	for _, private := range with.Plan().Private {
		asked := p.toApprove.Plan()
		if private.Registry == plan.NPMRegistry && !p.options.noSpec && !slices.ContainsFunc(asked.Private, private.Same) {
			asked.Private = append(slices.Clone(asked.Private), private)
		}
	}
	p.loaded = p.with(with)
	p.oneOff = o
	return nil
}

// planToApprove returns the Plan without what the user has granted to this run alone.
func (p *personal) planToApprove() *plan.Plan { return cmp.Or(p.toApprove, p.Spec).Plan() }

// mountInstallation is [compiler.Spec.MountAgent]. Naming image "host" approves those mounts, unless the spec chooses the program.
func (p *personal) mountInstallation() (launcher []string) {
	if p.toApprove != nil && (p.oneOff.Image == "" || p.DefinesAgent()) {
		p.toApprove.MountAgent()
	}
	return p.MountAgent()
}

// oneOffToKeep returns the grants of this run with what their names stand for: real paths, and the image's pin.
func (p *personal) oneOffToKeep() plan.OneOff {
	o := p.oneOff
	o.Mounts = slices.Clone(o.Mounts)
	for i, typed := range o.Mounts {
		for _, m := range p.Plan().Mounts {
			if m.Path == typed.Path {
				o.Mounts[i].Source = p.mountSources[m.Source]
			}
		}
	}
	if o.Image != "" {
		o.ImagePin = p.Plan().Image.Pin
	}
	return o
}

// planToLower returns the Plan without the values of this run's own variables. The runner gives those to the command, so they
// reach no artifact, and no image that setup makes. A target lays out the sandbox by HOME and PATH, so those two stay.
func (p *personal) planToLower() *plan.Plan {
	if len(p.oneOff.Env) == 0 {
		return p.Plan()
	}
	lowered := *p.Plan()
	lowered.Env = map[string]string{}
	maps.Copy(lowered.Env, p.planToApprove().Env)
	for _, name := range []string{"HOME", "PATH"} {
		if value, set := p.oneOff.Env[name]; set {
			lowered.Env[name] = value
		}
	}
	return &lowered
}
