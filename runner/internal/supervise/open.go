package supervise

import (
	"context"
	"time"

	"github.com/agentspec/agentspec/internal/base/treepath"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/runner/internal/deliver"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/terminal"
)

// open gathers all that can fail without a trace, and then makes the run's record or takes the one to resume.
func (r *run) open(ctx context.Context) error {
	ctx = secret.Share(ctx) // The agent and a service may have the same secret.
	facts, err := r.supervisor.hostFacts(ctx, r.job, r.repo)
	if err != nil {
		return err
	}
	r.checkpointInterval, err = checkpointInterval()
	if err != nil {
		return err
	}
	facts.ID = state.NewID()
	if r.job.resumes() {
		if err := r.reopen(ctx); err != nil {
			return err
		}
		facts.Again = facts.ID[len(facts.ID)-5:]
		facts.ID = r.record.ID
	}
	img, err := r.finishImage(ctx, facts.ID, facts.Platform)
	if err != nil {
		return err
	}
	r.cacheKey, err = r.job.cacheKey(r.workspace(), facts.Platform)
	if err != nil {
		return err
	}
	r.cacheKey = r.cacheKey.From(r.job.specDir)
	if err := r.openServices(ctx, facts.ID); err != nil {
		return err
	}
	r.vault, err = r.openVault(ctx, img.Artifact.Run.Secrets, facts.ID)
	if err != nil {
		return err
	}
	if err := r.readIncluded(); err != nil {
		return err
	}
	if err := r.openFork(ctx); err != nil {
		return err
	}
	process := commandProcess(r.job, img.Artifact.Run, facts.Platform, r.term())
	if r.knowsTerminal() {
		process.Abilities = abilities(img.Artifact.Run, terminal.Abilities())
	}
	if err := r.describe(ctx, facts.ID, process.Command); err != nil {
		return err
	}
	facts.Dir = r.record.SandboxDir()
	r.main = &box{
		Site: deliver.Site{
			Dir: facts.Dir, ImageDir: img.Dir, Artifact: img.Artifact, Host: facts,
			Dirs: r.workspace().Dirs, Notify: r.workspace().Tell,
		},
		process: process,
	}
	r.boxes = append(r.boxes, r.main)
	return nil
}

// ensureRecord makes the record of a run that has none yet.
func (r *run) ensureRecord(ctx context.Context, id string, command []string) error {
	if r.record != nil {
		return nil
	}
	record, lock, err := r.workspace().Create(ctx, state.Record{
		Info:     state.Info{Name: r.job.Name, Target: r.job.Artifact.Target.Name, Command: command, Started: time.Now()},
		ID:       id,
		Spec:     treepath.Path(r.job.Spec),
		Retained: r.job.Detached && r.job.Console == nil,
	})
	if err != nil {
		return err
	}
	r.closeLater(lock)
	r.record = record
	r.track(record)
	return nil
}

// describe makes the record unless the run is resumed, and notes in it what this start runs.
func (r *run) describe(ctx context.Context, id string, command []string) error {
	a := r.job.Artifact
	command = masked(command, r.vault)
	if err := r.ensureRecord(ctx, id, command); err != nil {
		return err
	}
	r.trees[0].Vault = r.vault
	r.record.Target = a.Target.Name
	r.record.Command = command
	r.record.Temporary = r.job.Temporary
	if prompt := r.job.Agent.Prompt; prompt != "" {
		r.record.Prompt = r.vault.Needles().MaskString(prompt)
	}
	if a.Run.Agent != nil {
		r.record.Agent = a.Run.Agent.Name
	}
	r.record.HasSecrets = r.record.HasSecrets || len(r.vault.Needles()) > 0
	return nil
}
