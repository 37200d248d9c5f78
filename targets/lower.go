package targets

import (
	"fmt"
	"maps"
	"slices"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// An Artifact is a Plan in the terms of one target. Only [Lower] makes one, and package runner executes it.
type Artifact struct {
	// Target is the target for which the artifact was made.
	Target plan.Target
	// Files holds by name what belongs in .agentspec/TARGET: run.json, access.md and the
	// target's native files. They are for reading, and must not be changed.
	Files map[string][]byte

	sealedArtifact
}

type sealedArtifact = artifact.Seal[*artifact.Artifact]

// Lower makes the artifact for a Plan whose images are pinned. What the target
// cannot enforce is an error of type [diag.List].
func Lower(p *plan.Plan, target Target) (*Artifact, error) {
	if err := Check(p, target).Err(); err != nil {
		return nil, err
	}
	t := artifact.Unseal(target)
	run, err := newRun(p, t)
	if err != nil {
		return nil, err
	}
	var services []*artifact.Artifact
	for _, s := range p.Services {
		service, err := lowerService(p, s, t, servicePage)
		if err != nil {
			return nil, err
		}
		services = append(services, service)
		run.Services = append(run.Services, s.Name)
	}
	whole, err := finish(p, run, t, accessPage)
	if err != nil {
		return nil, err
	}
	addServices(whole, services)
	if p.Containers != nil {
		template, err := lowerContainer(p, t)
		if err != nil {
			return nil, err
		}
		addContainer(whole, template)
	}
	return &Artifact{Target: t.Name, Files: whole.Files, sealedArtifact: artifact.Sealed(whole)}, nil
}

// newRun returns what run.json has on every target.
func newRun(p *plan.Plan, t artifact.Target) (artifact.Run, error) {
	image := p.ImageFor(t.Name)
	if image.Kind.Locked() && image.Pin == nil {
		return artifact.Run{}, fmt.Errorf("%s has not been pinned", image.Ref)
	}
	home := access.Home(p, image)
	if err := checkPlaces(p, home); err != nil {
		return artifact.Run{}, err
	}
	run := artifact.Run{
		Version:       artifact.Version,
		Target:        t.Name,
		Image:         *image,
		Agent:         p.Agent,
		AgentSettings: p.AgentSettings,
		Command:       p.Command,
		Processes:     p.Start,
		Sudo:          p.Sudo,
		Env:           map[string]string{"HOME": home, inside.WorkspaceVariable: inside.Workspace},
		Workspace:     p.Workspace,
		ProxyEnv:      proxyEnv(),
		Egress:        append(egress.Rules{}, p.Egress...),
		Git:           p.Git,
		Ports:         p.Ports,
		Limits:        p.Limits,
		VM:            p.VM,
		Waive:         p.Overrides[t.Name].Waive,
	}
	if t.Cluster {
		run.Kubernetes = p.Kubernetes
	}
	maps.Copy(run.Env, p.PresetEnv)
	if p.Agent != nil {
		maps.Copy(run.Env, p.Agent.Env)
	}
	shared, runOnly := access.SplitEnv(p)
	maps.Copy(run.Env, shared)
	if len(runOnly) > 0 {
		run.RunEnv = runOnly
	}
	if p.Containers != nil {
		addDockerAPI(&run, p.Containers)
	}
	if !p.Setup.Idle() {
		run.Setup = p.Setup
	}
	if len(p.Prepare.Run) > 0 {
		run.Prepare = p.Prepare
	}
	placeFiles(&run, p, home)
	run.ImageEnv = imageEnv(p, home)
	return run, nil
}

// A pageWriter writes the access.md of one sandbox.
type pageWriter func(*plan.Plan, artifact.Run, artifact.Target) []byte

// finish has the target complete run, and returns the artifact of that one sandbox.
func finish(p *plan.Plan, run artifact.Run, t artifact.Target, describe pageWriter) (*artifact.Artifact, error) {
	files, err := t.Lower(&run)
	if err != nil {
		return nil, err
	}
	var alarms page
	alarms.alarms(files)
	files["access.md"] = append(describe(p, run, t), alarms.Bytes()...)
	files["run.json"], err = fsutil.JSON(run)
	if err != nil {
		return nil, err
	}
	whole := &artifact.Artifact{
		Target: t, Run: run, Files: files, Source: p.Source, Images: []plan.Image{p.Image}, Kernel: p.VM.Kernel,
	}
	for _, other := range slices.Sorted(maps.Keys(p.Overrides)) {
		whole.Images = append(whole.Images, *p.ImageFor(other))
	}
	return whole, nil
}
