package supervise

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/fetch/image"
	"github.com/agentspec/agentspec/internal/imagebuild"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/terminal"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// imageHost is what package imagebuild gets of a supervisor, for one job.
type imageHost struct {
	supervisor Supervisor
	job        Job
	build      *build // nil unless the image is for a run
}

func (s Supervisor) imageBuilder(job Job, platform plan.Platform) imagebuild.Builder {
	return imagebuild.Builder{
		Artifact:      job.Artifact,
		Platform:      platform,
		Workspace:     filepath.Join(s.Workspace.Path, job.specDir),
		CacheDir:      s.Workspace.Dirs.Cache,
		NPMRegistry:   job.NPMRegistry,
		SetupTargets:  job.SetupTargets,
		MayUseLogin:   job.MayUseLogin,
		AgentOptional: len(job.Command) > 0,
		Host:          imageHost{supervisor: s, job: job},
	}
}

func (h imageHost) Notify(message string)    { h.supervisor.Workspace.Tell(message) }
func (h imageHost) Progress() image.Progress { return terminal.NewProgress(h.job.Progress) }

func (h imageHost) VisibleFiles(ctx context.Context, spec plan.Workspace) ([]string, error) {
	dir := h.supervisor.Workspace.Path
	spec.Exclude = h.job.patternsFromTop(spec.Exclude)
	repo, err := git.Discover(ctx, dir)
	if err != nil {
		return nil, err
	}
	names, err := workspace.Names(ctx, workspace.Source{Dir: dir, Repo: repo, Spec: spec})
	if h.job.specDir == "" {
		return names, err
	}
	var below []string
	for _, name := range names {
		if rest, ok := strings.CutPrefix(name, h.job.specDir+"/"); ok {
			below = append(below, rest)
		}
	}
	return below, err
}

// layerSteps is a layer to build, and who is told of its steps. The run that builds it is otherwise silent.
type layerSteps struct {
	imagebuild.LayerJob
	notify func(message string)
	output io.Writer // gets all that the steps print
	log    string    // the file for their requests, if those are to be kept
}

func (h imageHost) RunLayer(ctx context.Context, l imagebuild.LayerJob) error {
	steps := &layerSteps{LayerJob: l, notify: h.Notify, output: io.Discard}
	if h.build != nil {
		output, err := h.build.begin(ctx, l)
		if err != nil {
			return err
		}
		defer output.Close()
		steps.output = output
		if l.Title == "setup" {
			steps.log = h.supervisor.Workspace.SetupLog(h.job.Spec)
			_ = os.Remove(steps.log) // At worst, it also has the requests of the setup before.
		}
	}
	return h.supervisor.runInScratch(ctx, io.Discard, Job{
		Artifact:     l.Artifact,
		KernelSource: h.job.KernelSource,
		Command:      []string{inside.Guest, "find", "/"}, // It does nothing, and succeeds in any image.
		Progress:     h.job.Progress,
		imageDir:     l.Below,
		layer:        steps,
	})
}

// buildLayer runs the job's steps as root, and saves what they wrote.
func (r *run) buildLayer(g sandbox.Guest) error {
	l := r.job.layer
	start := r.main.start
	start.AsRoot = true
	start.Dir = "/"
	skip := slices.Concat(systemPaths, []string{inside.Workspace, "/tmp", "/var/tmp"})
	if err := beginLayer(g, start, []string{"/"}, skip); err != nil {
		return err
	}
	for _, at := range slices.Sorted(maps.Keys(l.Files)) {
		if err := workspace.SendCopy(g.Files, l.Files[at], at, false); err != nil {
			return err
		}
	}
	all := steps{phase: "setup", title: l.Title, run: l.Run, shown: l.Shown, start: start, vault: r.vault, notify: l.notify}
	all.output = l.output
	if err := r.runSteps(g, all); err != nil {
		return err
	}
	return saveLayer(g, skip, l.Output, func(string) bool { return true })
}

// finishImage returns the job's image with all its layers, and keeps it from being pruned for as long as the run lasts.
func (r *run) finishImage(ctx context.Context, id string, platform plan.Platform) (*imagebuild.Image, error) {
	if r.job.imageDir != "" {
		return &imagebuild.Image{Dir: r.job.imageDir, Artifact: r.job.Artifact}, nil
	}
	defer r.stage(ctx, "make the image")()
	shown := &build{run: r, id: id}
	defer shown.end()
	builder := r.supervisor.imageBuilder(r.job, platform)
	builder.Host = imageHost{supervisor: r.supervisor, job: r.job, build: shown}
	img, err := builder.Finish(ctx)
	if err != nil {
		return nil, err
	}
	r.onClose(img.Close)
	return img, nil
}

// BuildDockerfile builds the Dockerfile of a job's image and returns its pin. The builder's output goes to log.
func (s Supervisor) BuildDockerfile(ctx context.Context, job Job, unapproved []string, log io.Writer) (*plan.Pin, error) {
	if job.Artifact.Run.Image.Build == nil {
		return nil, errors.New("the job's image has no Dockerfile")
	}
	if err := checkWorkspace(s.Workspace); err != nil {
		return nil, err
	}
	facts, err := s.hostFacts(ctx, job, git.Repo{})
	if err != nil {
		return nil, err
	}
	return s.imageBuilder(job, facts.Platform).BuildDockerfile(ctx, unapproved, log)
}
