package supervise

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/changes"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// maxNamedConflicts is how many conflicts the user and the agent are told of one by one.
const maxNamedConflicts = 50

// A syncPlan is what the user has changed since the run last saw the work tree, and how that is brought in.
type syncPlan struct {
	applied, seen store.OID // These are the record's, as the plan found them.
	workTree      store.OID
	edits         []store.Change
	merge         *changes.Merge
}

// planSync merges the user's edits with the agent's, or refuses. It comes before the sandbox starts,
// so that a refusal leaves the run as it was, and so that the agent's prompt can name the conflicts.
func (r *run) planSync(ctx context.Context) error {
	if !r.job.Sync {
		return nil
	}
	defer r.stage(ctx, "merge your edits")()
	t := r.trees[0]
	workTree, err := r.captureWorkTree(ctx)
	if err != nil {
		return err
	}
	// There is a plan even if no file differs: the user may have committed, or switched to another branch.
	edits, err := t.Store().Changes(ctx, t.Seen, workTree)
	if err != nil {
		return err
	}
	merge, err := changes.MergeEdits(ctx, t.Run, edits)
	if err != nil {
		return err
	}
	obstacles, err := t.baseline.Obstacles(t.Volume(), merge.Writes)
	if err != nil {
		return err
	}
	if len(obstacles) > 0 {
		return obstacleError(t.Name, obstacles)
	}
	if len(merge.Conflicts) > 0 && !r.job.ThreeWay {
		return conflictError(t.Name, merge.Conflicts)
	}
	r.syncPlan = &syncPlan{applied: t.Applied, seen: t.Seen, workTree: workTree, edits: edits, merge: merge}
	if len(merge.Conflicts) > 0 && r.job.Agent.Prompt != "" && len(r.job.Command) == 0 {
		r.job.Agent.Prompt = promptWithConflicts(r.job.Agent.Prompt, merge.Conflicts)
		r.main.process.Command = agentCommand(r.job, "")
	}
	return nil
}

// captureWorkTree puts the user's files, as they are now, into the run's store.
func (r *run) captureWorkTree(ctx context.Context) (store.OID, error) {
	lock, err := r.workspace().LockTree(ctx, fsutil.LockShared)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	src := workspace.Source{Dir: r.workspace().Path, Repo: r.repo, Spec: r.job.copied()}
	return workspace.Capture(ctx, src, r.record.Store())
}

func obstacleError(run string, obstacles []string) error {
	problem := errors.New("nothing was brought in: your changes would overwrite ignored files of the agent's")
	refusal := &advice.Error{
		Err: problem, Option: advice.SyncObstacle, Subject: run,
		Hint: "resume without your changes, move or remove those files, and then bring your changes in",
	}
	for _, file := range obstacles {
		refusal.Details = append(refusal.Details, text.Name(file))
	}
	return refusal
}

func conflictError(run string, conflicts []changes.SyncConflict) error {
	refusal := &advice.Error{
		Option: advice.Sync, Subject: run,
		Hint: "leave the conflicts for the agent to resolve, resume without your changes, or set your version aside",
	}
	var paths []string
	for _, c := range conflicts {
		paths = append(paths, c.Path)
		refusal.Details = append(refusal.Details, text.Name(c.Path)+": "+c.Reason)
	}
	refusal.Err = fmt.Errorf("nothing was brought in: you and the agent both changed %s", text.Some(paths))
	return refusal
}

// describeConflicts returns a line for each of the first few conflicts, and one that counts the rest.
func describeConflicts(conflicts []changes.SyncConflict, limit int) []string {
	var lines []string
	for _, c := range conflicts[:min(len(conflicts), limit)] {
		lines = append(lines, fmt.Sprintf("%s: %s; %s", text.Name(c.Path), c.Reason, c.Outcome))
	}
	if rest := len(conflicts) - len(lines); rest > 0 {
		lines = append(lines, text.Count(rest, "more file"))
	}
	return lines
}

// promptWithConflicts asks the agent to resolve the conflicts. It names fewer of them if the prompt would be too long.
func promptWithConflicts(prompt string, conflicts []changes.SyncConflict) string {
	const (
		maxLength = 128<<10 - 256 // The kernel takes 128 KiB in one argument, which may also hold a flag.
		request   = "\n\nThe user's newer edits have been merged into the workspace, and some conflict with yours. " +
			"Resolve these first, keeping what each side meant. Leave no conflict marker, and no name that ends in ~agent.\n- "
	)
	for limit := maxNamedConflicts; ; limit /= 2 {
		whole := prompt + request + strings.Join(describeConflicts(conflicts, limit), "\n- ")
		if len(whole) <= maxLength || limit == 0 {
			return whole
		}
	}
}

// sync carries out the plan, if there is one.
func (r *run) sync(ctx context.Context, g sandbox.Guest) error {
	plan := r.syncPlan
	if plan == nil {
		return nil
	}
	r.syncPlan = nil // The run may last for hours, and the plan holds the text of files.
	defer r.stage(ctx, "sync")()
	t := r.trees[0]
	err := t.Edit(ctx, func() error {
		if t.Applied != plan.applied || t.Seen != plan.seen {
			return advice.Errorf("try again", "nothing was brought in: run %s was applied meanwhile", t.Name)
		}
		// The user's edits, and all that has been applied, are no longer the agent's changes.
		applied, err := t.Store().With(ctx, t.Applied, plan.edits)
		if err != nil {
			return err
		}
		// Work that reached the user in another way, as from a fork's parent, counts as applied. So a branch still gets it.
		work := t.Applied
		if len(plan.merge.Absorbed) > 0 {
			work, err = t.Store().With(ctx, work, plan.merge.Absorbed)
			if err != nil {
				return err
			}
		}
		if err := r.layMerge(ctx, g, plan); err != nil {
			return err
		}
		t.Applied = work
		t.NoteSync()
		t.Applied = applied
		t.Baseline = applied
		t.Seen = plan.workTree
		if r.repo.Top != "" {
			t.Head = headOf(ctx, r.repo)
			t.OnBranch = r.repo.Branch(ctx)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if len(plan.edits) == 0 {
		r.workspace().Tell("you have changed no file, so there was none to bring in")
		return nil
	}
	r.workspace().Tellf("brought in your changes to %s", text.Count(len(plan.edits), "file"))
	for _, line := range describeConflicts(plan.merge.Conflicts, maxNamedConflicts) {
		r.workspace().Tell("conflict in " + line)
	}
	return nil
}

// layMerge writes the merged files into the sandbox.
func (r *run) layMerge(ctx context.Context, g sandbox.Guest, plan *syncPlan) error {
	t := r.trees[0]
	for _, list := range [][]store.Change{plan.edits, plan.merge.Writes} {
		for _, c := range list {
			if c.New.Mode != store.Absent {
				t.baseline.Sync(c.Path)
			}
		}
	}
	if err := t.baseline.Save(t.Store()); err != nil {
		return err
	}
	order := channel.FileOrder{Lay: r.main.Launch.Root.Path(inside.Workspace)}
	if err := workspace.SendArchive(g.Files, order, func(w io.Writer) error { return plan.merge.WriteLayer(ctx, w) }); err != nil {
		return err
	}
	// If a streamed sandbox were lost before its first transfer, the agent would seem to have undone the user's edits.
	return r.main.streams.transferAnd(ctx, g.Files, false, func() error { return nil })
}
