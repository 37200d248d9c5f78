package imagebuild

import (
	"context"
	"maps"
	"path/filepath"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/host"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/targets"
)

// A layer adds to an image. It is built once, in a sandbox with neither the workspace nor mounts nor secrets.
type layer struct {
	title string // as in "setup"
	key   string // differs whenever the files would
	// files, if set, returns directories of the host by where they go. It is called only for a build,
	// and may make them in scratch.
	// What goes below /tmp is not part of the result.
	files  func(ctx context.Context, scratch string) (map[string]string, error)
	run    []string // lines for sh, run as root in /
	shown  []string // what the user is told for each, if not the line itself
	env    map[string]string
	egress egress.Rules

	imageEnv []string // as in [artifact.Run], as far as it applies by then
}

// add puts a layer on top of img.
func (b Builder) add(ctx context.Context, img *Image, l *layer) error {
	builder, err := layerArtifact(img.Artifact, b.SetupTargets, l)
	if err != nil {
		return err
	}
	below := img.Dir
	key := layerKey(l, below, builder)
	cached := true
	build := func(file string) error {
		cached = false
		return b.build(ctx, l, builder, below, file)
	}
	err = img.hold(ctx, func() (string, error) { return b.images().Derived(ctx, key, below, build) })
	if err != nil {
		return err
	}
	debug.Decide(ctx, "layer", "title", l.title, "cached", cached, "key", key)

	variant := img.Artifact.Run.Variant(b.Platform)
	variant.Digest = key
	pin := &plan.Pin{Digest: img.Artifact.Run.Image.Pin.Digest, Platforms: map[plan.Platform]plan.Variant{b.Platform: variant}}
	img.Artifact = new(*img.Artifact)
	img.Artifact.Run.Image.Pin = pin
	return nil
}

// build writes a layer to a file, in the sandbox of the artifact builder.
func (b Builder) build(ctx context.Context, l *layer, builder *artifact.Artifact, below, file string) error {
	defer debug.Stage(ctx, "build a layer")()
	job := LayerJob{Artifact: builder, Below: below, Title: l.title, Run: l.run, Shown: l.shown, Output: file}
	withoutEnv := *builder
	withoutEnv.Run.Env = nil
	job.Steps = layerKey(l, below, &withoutEnv)
	job.Variables = plan.Digest(artifact.CacheKey(builder.Run.Env))
	if l.files != nil {
		files, err := l.files(ctx, filepath.Dir(file))
		if err != nil {
			return err
		}
		job.Files = files
	}
	return b.Host.RunLayer(ctx, job)
}

// layerKey names a layer on top of the unpacked image below. Every workspace shares the layers.
func layerKey(l *layer, below string, builder *artifact.Artifact) plan.Digest {
	run := builder.Run.ForCacheKey()
	run.Image = plan.Image{Pin: run.Image.Pin} // Its name makes no difference.
	return plan.Digest(artifact.CacheKey(run, filepath.Base(below), l.key, l.run))
}

// layerArtifact returns the sandbox in which a layer of a's image is built.
func layerArtifact(a *artifact.Artifact, setupTargets []targets.Target, l *layer) (*artifact.Artifact, error) {
	run := a.Run
	p := &plan.Plan{
		Image:  run.Image,
		Env:    maps.Clone(run.Env),
		Egress: l.egress,
		Limits: plan.Limits{Time: run.Limits.Time, Tokens: run.Limits.Tokens},
		VM:     run.VM,
		Source: a.Source,
	}
	t, err := setupTarget(a.Target, setupTargets, p)
	if err != nil {
		return nil, err
	}
	if t.Name == run.Target {
		p.Limits = run.Limits
		p.Overrides = map[plan.Target]plan.Override{t.Name: {Waive: run.Waive}}
	}
	maps.Copy(p.Env, map[string]string{"APT_CONFIG": inside.AptConfig, "DEBIAN_FRONTEND": "noninteractive"})
	maps.Copy(p.Env, l.env)
	lowered, err := targets.Lower(p, t)
	if err != nil {
		return nil, err
	}
	builder := artifact.Unseal(lowered)
	builder.Run.ImageEnv = l.imageEnv
	return builder, nil
}

// setupTarget returns the target that builds a layer from p: own, unless its sandboxes cannot write their image.
func setupTarget(own artifact.Target, candidates []targets.Target, p *plan.Plan) (targets.Target, error) {
	if !own.Borrows {
		return targets.Lookup(own.Name)
	}
	var fit []plan.Target
	for _, candidate := range candidates {
		t := artifact.Unseal(candidate)
		if t.Borrows || !t.Table[plan.Setup].Enforced || targets.Check(p, candidate).Err() != nil {
			continue
		}
		if host.Available(t) {
			return candidate, nil
		}
		fit = append(fit, t.Name)
	}
	hint := "use an image that needs no setup and has the agent, since no target that could add to it is allowed"
	if len(fit) > 0 {
		hint = "install " + text.Join(fit, "or")
	}
	return targets.Target{}, advice.Errorf(hint,
		"for target %s, images are added to on this machine, which has no runtime for that", own.Name)
}
