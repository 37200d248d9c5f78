package changes

import (
	"context"
	"time"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/runner/internal/live"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A Checkpoint is what a listing shows of one. The type of that name in package runner describes the fields.
type Checkpoint struct {
	Number int
	Time   time.Time
	store.Step
	Commits      int
	Conversation bool
}

// Checkpoints lists those of a run, oldest first, each with what changed since the one before it.
func Checkpoints(ctx context.Context, run *state.Run) ([]Checkpoint, error) {
	const maxPaths = 10
	all, err := run.Checkpoints()
	if err != nil || len(all.Kept) == 0 {
		return nil, err
	}
	commits := []store.OID{all.Kept[0].Baseline}
	for _, c := range all.Kept {
		commits = append(commits, c.Result)
	}
	steps, err := run.Store().Steps(ctx, commits, maxPaths)
	if err != nil {
		return nil, err
	}
	list := make([]Checkpoint, len(all.Kept))
	for i, c := range all.Kept {
		list[i] = Checkpoint{Number: c.Number, Time: c.Time, Step: steps[i], Commits: c.Commits, Conversation: c.Conversation != ""}
	}
	return list, nil
}

// Pin returns a point that stays as p is now. If p names no checkpoint, a run that is going on keeps one for it.
// Only for a run that has ended, and whose result is not its latest checkpoint, does the answer name none.
// It changes nothing of what an apply would write.
func Pin(ctx context.Context, w state.Workspace, p state.Point) (*state.Run, state.Point, error) {
	run, err := w.Find(p.Run)
	if err != nil {
		return nil, p, err
	}
	p.Run = run.Name
	if p.Checkpoint == 0 {
		p.Checkpoint, err = checkpointNow(ctx, run)
		return run, p, err
	}
	all, err := run.Checkpoints()
	if err != nil {
		return nil, p, err
	}
	_, err = all.Find(p)
	return run, p, err
}

// checkpointNow returns the number of the checkpoint that has the run's present files, or zero.
func checkpointNow(ctx context.Context, run *state.Run) (int, error) {
	running, err := live.KeepCheckpoint(ctx, run)
	if err != nil {
		return 0, err
	}
	if !running && (run.State.Live() || run.State == state.Unrecorded) {
		release, err := holdEnded(ctx, run)
		if err != nil {
			return 0, err
		}
		release()
	}
	all, err := run.Checkpoints()
	latest := all.Latest()
	if err != nil || running || latest.Number == 0 {
		return latest.Number, err
	}
	differing, err := run.Store().Changes(ctx, latest.Result, run.Result)
	if err != nil || len(differing) > 0 || latest.Baseline != run.Baseline {
		return 0, err
	}
	return latest.Number, nil
}

// A moment is a run as it stood at a point.
type moment struct {
	run *state.Run
	state.Checkpoint
	details details
}

// momentAt reads a point that [Pin] returned.
func momentAt(ctx context.Context, run *state.Run, p state.Point) (moment, error) {
	if run.Baseline == "" {
		return moment{}, advice.Errorf("try again in a moment", "run %s is starting", run.Name)
	}
	if p.Checkpoint == 0 {
		return recordedMoment(run), nil
	}
	all, err := run.Checkpoints()
	if err != nil {
		return moment{}, err
	}
	c, err := all.Find(p)
	if err != nil {
		return moment{}, err
	}
	d, err := loadDetails(ctx, run.Store(), c.Details)
	return moment{run, c, d}, err
}

// recordedMoment returns the run as it was last recorded.
func recordedMoment(run *state.Run) moment {
	return moment{run, checkpointOf(run), details{run.Commits, run.Leaks}}
}
