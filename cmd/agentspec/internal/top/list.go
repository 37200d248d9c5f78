package top

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/agentspec/agentspec/project"
	"github.com/agentspec/agentspec/runner"
)

// A row is a run as it was last listed.
type row struct {
	runner.Info
	workspace *project.Workspace
}

// A runID tells a run from a later one that has its name.
type runID struct {
	workspace, name string
	started         int64
}

func (r row) id() runID { return runID{r.workspace.Runs().Location().ID, r.Name, r.Started.UnixNano()} }

// open returns the row's run for one goroutine. It fails if that is gone, even if another has its name by now.
func (r row) open() (*runner.Run, error) {
	run, err := r.workspace.Runs().Find(r.Name)
	if err == nil && !run.Info().Started.Equal(r.Started) {
		return nil, fmt.Errorf("run %s has been discarded", r.Name)
	}
	return run, err
}

// urgency is lowest for a run that needs the user most.
func (r row) urgency() int {
	switch {
	case len(r.Held) > 0:
		return 0
	case r.Activity == runner.Waiting:
		return 1
	case r.State.Live():
		return 2
	case r.State == runner.Unapplied || r.State == runner.Unrecorded:
		return 3
	}
	return 4
}

// A listing is the runs of all workspaces, in the order in which they are shown.
type listing []row

func list(ctx context.Context, o project.Options) (rows listing, err error) {
	workspaces, err := project.Workspaces(o)
	if len(workspaces) > 0 {
		workspaces[0].Runs().Recover(ctx) // That is for all of them.
	}
	for _, w := range workspaces {
		runs, listErr := w.Runs().List()
		err = cmp.Or(err, listErr)
		for _, run := range runs {
			rows = append(rows, row{run.Info(), w})
		}
	}
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Or(cmp.Compare(a.urgency(), b.urgency()), b.Started.Compare(a.Started)) })
	return rows, err
}

// keepListing sends a listing now and then, and at once when it is asked to.
func keepListing(ctx context.Context, o project.Options, asked <-chan struct{}, send func(tea.Msg)) {
	var failure string
	for ctx.Err() == nil {
		began := time.Now()
		rows, err := list(ctx, o)
		next := restAfter(began, time.Second)
		send(rows)
		if err != nil && err.Error() != failure {
			failure = err.Error()
			send(status(failure))
		}
		select {
		case <-ctx.Done():
		case <-asked:
		case <-next:
		}
	}
}

// restAfter gives a job that has just been done a rest in proportion to its cost, so that it takes little of a core however large it is.
func restAfter(began time.Time, least time.Duration) <-chan time.Time {
	const (
		restPerWork = 150
		longestRest = 10 * time.Second
	)
	return time.After(min(max(restPerWork*time.Since(began), least), longestRest))
}
