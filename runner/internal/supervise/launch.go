package supervise

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/agentspec/agentspec/runner/internal/state"
)

// setUp makes the sandbox's directory, and saves all that another process would need to clean up after this one.
func (r *run) setUp(ctx context.Context) error {
	if err := r.holdDirectory(); err != nil {
		return err
	}
	// The socket comes first, so that a run can be stopped while it is being set up.
	if err := r.connectStdio(); err != nil {
		return err
	}
	if err := r.listen(ctx); err != nil {
		return err
	}
	b := r.main
	if err := b.Reset(); err != nil {
		return err
	}
	if err := r.record.ClearAddedRules(); err != nil {
		return err
	}
	if err := r.openDenials(ctx); err != nil {
		return err
	}
	if err := r.openNetwork(b); err != nil {
		return err
	}
	if err := r.provideVolumes(ctx, b); err != nil {
		return err
	}
	if err := r.planSync(ctx); err != nil {
		return err
	}
	r.noteConversations()
	if err := r.planFork(ctx); err != nil {
		return err
	}
	if err := r.planIncluded(ctx); err != nil {
		return err
	}
	if err := r.watchSpec(ctx); err != nil {
		return err
	}
	if err := r.makeLaunch(ctx, b); err != nil {
		return err
	}
	if err := r.checkBrokered(ctx); err != nil {
		return err
	}
	if err := r.setUpServices(ctx); err != nil {
		return err
	}
	r.listProcesses()
	if err := r.record.ForgetContainers(); err != nil {
		return err
	}
	if err := r.writeAgentSettings(); err != nil {
		return err
	}
	r.writeNote()
	if err := r.record.SetOneOff(r.job.OneOff); err != nil {
		return err
	}
	if err := r.followTurns(ctx); err != nil {
		return err
	}
	return r.saveAsRunning()
}

// makeLaunch settles how a sandbox is started, and completes its directory for that.
func (r *run) makeLaunch(ctx context.Context, b *box) error {
	defer r.stage(ctx, "deliver the image")()
	if err := b.Bind(ctx); err != nil {
		return err
	}
	relocate(&b.process, b.Launch)
	if err := b.WriteEntries(); err != nil {
		return err
	}
	if err := r.linkVolumes(b); err != nil {
		return err
	}
	if b.Launch.Drives == nil {
		return nil
	}
	return b.MakeDrives(ctx, r.job.KernelSource)
}

// saveAsRunning saves the parts and then the run, which lists them.
func (r *run) saveAsRunning() error {
	r.record.Unprepared = r.fork != nil || !r.job.resumes() && len(r.job.Artifact.Run.Prepare.Run) > 0
	for _, t := range slices.Backward(r.trees) {
		var sandboxes []state.Sandbox
		if !t.IsPart() {
			for _, b := range r.boxes {
				sandboxes = append(sandboxes, state.Sandbox{Dir: filepath.Base(b.Dir), Commands: b.Launch.Commands})
			}
		}
		if err := t.Start(sandboxes); err != nil {
			return err
		}
		if err := t.SetActive(); err != nil {
			return err
		}
		if err := t.Save(); err != nil {
			return err
		}
	}
	return nil
}

// undoSetUp removes a new run that could not start. A resumed one is left as it was, without any new part.
func (r *run) undoSetUp() error {
	if !r.job.resumes() {
		return r.record.RemoveWithParts()
	}
	var errs []error
	for _, t := range r.trees {
		errs = append(errs, t.Load())
		if t.State == state.Preparing {
			errs = append(errs, t.Remove())
		}
	}
	return errors.Join(errs...)
}
