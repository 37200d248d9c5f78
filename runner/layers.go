package runner

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/fetch/image"
	"github.com/agentspec/agentspec/internal/host"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/terminal"
	"github.com/agentspec/agentspec/runner/internal/workspace"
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

// layersOf lists those of a job, in order. Each is asked for only when the image below it is there.
func (r *Runner) layersOf(ctx context.Context, job Job, platform plan.Platform) (layers []func(below string) *layer, err error) {
	features, err := r.featureLayers(ctx, job)
	for _, l := range features {
		layers = append(layers, func(string) *layer { return l })
	}
	if setup := job.artifact.Run.Setup; len(setup.Run) > 0 {
		layers = append(layers, func(string) *layer {
			return &layer{title: "setup", run: setup.Run, env: setup.Env, egress: setup.Egress, imageEnv: job.artifact.Run.ImageEnv}
		})
	}
	if job.artifact.Run.Agent != nil {
		layers = append(layers, func(below string) *layer { return r.agentLayer(job, platform, below) })
	}
	return layers, err
}

// finishedImage returns the job's image with all its layers, and holds it until release. From then on the job names that image.
func (r *Runner) finishedImage(ctx context.Context, job *Job, h artifact.Host, release func(func())) (string, error) {
	if job.imageDir != "" {
		return job.imageDir, nil
	}
	held := func(get func() (string, error)) (string, error) {
		for retried := false; ; retried = true { // it may be pruned between the two
			dir, err := get()
			if err != nil || dir == "" {
				return dir, err
			}
			hold, err := image.Hold(ctx, dir)
			if err == nil {
				release(func() { hold.Close() })
			}
			if retried || !errors.Is(err, fs.ErrNotExist) {
				return dir, err
			}
		}
	}
	layers, err := r.layersOf(ctx, *job, h.Platform)
	if err != nil {
		return "", err
	}
	dir, err := held(func() (string, error) { return r.unpackedImage(ctx, *job, h.Platform) })
	for _, next := range layers {
		if err != nil || dir == "" {
			break
		}
		l, below := next(dir), dir
		if l == nil {
			continue
		}
		run := job.artifact.Run
		var builder *targets.Artifact
		if builder, err = layerBuilder(*job, l); err != nil {
			break
		}
		key := layerKey(l, below, builder)
		dir, err = held(func() (string, error) {
			return r.images().Derived(ctx, key, below, func(file string) error { return r.build(ctx, *job, l, builder, below, file) })
		})
		variant := run.Variant(h.Platform)
		variant.Digest, job.artifact = key, new(*job.artifact)
		job.artifact.Run.Image.Pin = &plan.Pin{Digest: run.Image.Pin.Digest, Platforms: map[plan.Platform]plan.Variant{h.Platform: variant}}
	}
	return dir, err
}

func (r *Runner) images() image.Cache { return image.Cache(filepath.Join(r.dirs.Cache, "images")) }

// setupTarget returns the target that builds a layer from p: the job's own, unless its sandboxes cannot write their image.
func setupTarget(job Job, p *plan.Plan) (targets.Target, error) {
	own := job.artifact.Target
	if !own.Borrows {
		return targets.Lookup(own.Name)
	}
	var fit []plan.Target
	for _, candidate := range job.SetupTargets {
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
	return targets.Target{}, advice.Errorf(hint, "for target %s, images are added to on this machine, which has no runtime for that", own.Name)
}

// layerBuilder returns the sandbox in which a layer of the job's image is built.
func layerBuilder(job Job, l *layer) (*targets.Artifact, error) {
	run := job.artifact.Run
	p := &plan.Plan{Image: run.Image, Env: maps.Clone(run.Env), Egress: l.egress, Limits: plan.Limits{Time: run.Limits.Time}, VM: run.VM, Source: job.artifact.Source}
	t, err := setupTarget(job, p)
	if err != nil {
		return nil, err
	}
	if t.Name == run.Target {
		p.Limits = run.Limits
		p.Overrides = map[plan.Target]plan.Override{t.Name: {Waive: run.Waive}}
	}
	maps.Copy(p.Env, map[string]string{"APT_CONFIG": inside.AptConfig, "DEBIAN_FRONTEND": "noninteractive"})
	maps.Copy(p.Env, l.env)
	a, err := targets.Lower(p, t)
	if err != nil {
		return nil, err
	}
	artifact.Unseal(a).Run.ImageEnv = l.imageEnv
	return a, nil
}

// build writes a layer to a file, in the sandbox a.
func (r *Runner) build(ctx context.Context, job Job, l *layer, a *targets.Artifact, below, file string) (err error) {
	var files map[string]string
	if l.files != nil {
		if files, err = l.files(ctx, filepath.Dir(file)); err != nil {
			return err
		}
	}
	_, err = r.inScratch(ctx, Job{
		Artifact: a, KernelSource: job.KernelSource, Command: []string{inside.Guest, "find", "/"}, imageDir: below,
		build: func(_ context.Context, s *supervisor, g sandbox.Guest) error {
			start, skip := s.work.Start, slices.Concat(systemPaths, []string{inside.Workspace, "/tmp", "/var/tmp"})
			start.AsRoot, start.Dir = true, "/"
			if err := mark(g, start, []string{"/"}, skip); err != nil {
				return err
			}
			for _, at := range slices.Sorted(maps.Keys(files)) {
				if err := workspace.SendCopy(g.Files, files[at], at, false); err != nil {
					return err
				}
			}
			all := steps{phase: "setup", title: l.title, run: l.run, shown: l.shown, start: start, vault: s.vault, notify: r.notify, progress: job.Stderr}
			if err := s.takeSteps(g, all); err != nil {
				return err
			}
			return saveLayer(g, skip, file, func(string) bool { return true })
		},
	})
	return err
}

// unpackedImage returns the cached root file system of the job, or "" if it is no container's.
func (r *Runner) unpackedImage(ctx context.Context, job Job, platform plan.Platform) (string, error) {
	if kind := job.artifact.Run.Image.Kind; kind == plan.HostImage || kind == plan.MachineImage {
		return "", nil
	}
	img := job.artifact.Run.Image
	from := image.Origin{Image: img, Workspace: r.workspace, Login: job.loginFor(img.Ref) && img.Kind == plan.RegistryImage}
	return r.images().Unpacked(ctx, from, platform, terminal.NewProgress(job.Stderr))
}
