package project

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/host"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/project/internal/verify"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/targets"
)

// trySandbox starts a sandbox that is granted nothing, with the host's programs or else an empty image. It reports
// whether it could try: a target may need a kernel, a machine's image or a cluster, which only a spec names.
func (o Options) trySandbox(ctx context.Context, t targets.Target, onHost bool) (tried bool, _ error) {
	bare := verify.BarePlan()
	if onHost {
		bare.Image = plan.Image{Kind: plan.HostImage}
	}
	a, err := targets.Lower(bare, t)
	if err != nil || artifact.Unseal(t).Cluster {
		return false, nil //nolint:nilerr // The error only says what a spec would have to add.
	}
	o.Notify = nil
	return true, verify.InScratch(o.Root, o.runner, func(r *runner.Runner) error {
		_, err := r.Run(ctx, runner.Job{Artifact: a, Command: []string{inside.Guest, "find", "/"}})
		return err
	})
}

// startsHere tries a sandbox like that of a job, where AppArmor may or may not have a profile for its programs. Elsewhere a
// runtime that fails is broken, which is no reason to take a weaker one. A success
// is remembered until the machine restarts or one of the programs changes.
func (o Options) startsHere(ctx context.Context, t targets.Target, job runner.Job) error {
	sealed := artifact.Unseal(job.Artifact)
	if !slices.Contains(sealed.Target.Needs, artifact.UserNamespaces) || host.Local.AppArmor() == nil {
		return nil
	}
	own, err := dirs.Below(o.Root)
	if err != nil {
		return err
	}
	onHost := sealed.Run.Image.Kind == plan.HostImage
	memory := filepath.Join(own.Cache, "trials", fmt.Sprint(t.Name, "-", onHost))
	now := host.Stamp(host.Program(sealed.Target.Programs[0]), Guest())
	if was, _ := os.ReadFile(memory); string(was) == now {
		return nil
	}
	if _, err := o.trySandbox(ctx, t, onHost); err != nil {
		return err
	}
	if os.MkdirAll(filepath.Dir(memory), 0o700) == nil {
		_ = fsutil.WriteFile(memory, []byte(now), 0o600) // Without it, the next run tries again.
	}
	return nil
}
