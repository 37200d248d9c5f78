package top

import (
	"context"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/agentspec/agentspec/cmd/agentspec/internal/wording"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/runner/audit"
)

// A tab is one of the things that can be shown of a run.
type tab int

const (
	diffTab tab = iota
	networkTab
	outputTab
)

var tabNames = []string{"diff", "network", "output"}

// A paneID says what the lower part of the screen shows. It is filled anew when a run ends or is resumed.
type paneID struct {
	run   runID
	tab   tab
	state runner.State
}

// content is all the lines of a pane.
type content struct {
	pane  paneID
	lines []line
}

const (
	// settleTime passes before a pane is filled, so that nothing is read for the runs that the cursor only passes.
	settleTime = 80 * time.Millisecond
	// diffRest is the least time between two looks at a running sandbox's files.
	diffRest = 2 * time.Second
)

// fillPane sends what a pane shows, and again when that changes, until ctx ends.
func fillPane(ctx context.Context, r row, pane paneID, send func(tea.Msg)) {
	if !await(ctx, time.After(settleTime)) {
		return
	}
	show := func(lines []line) { send(content{pane, lines}) }
	run, err := r.open()
	if err == nil {
		switch pane.tab {
		case diffTab:
			err = followDiff(ctx, r.workspace.Runs(), run, show)
		case networkTab:
			err = followLog(ctx, run, show)
		case outputTab:
			err = followOutput(ctx, run, show)
		}
	}
	if err != nil && ctx.Err() == nil {
		show([]line{plain(err.Error())})
	}
}

func await(ctx context.Context, event <-chan time.Time) (came bool) {
	select {
	case <-ctx.Done():
		return false
	case <-event:
		return true
	}
}

// followDiff shows checkpoints, since a diff of the present would change what an apply in another terminal writes.
func followDiff(ctx context.Context, runs *runner.Runner, run *runner.Run, show func([]line)) error {
	var shown time.Time
	for first := true; ; first = false {
		began := time.Now()
		_ = run.CountChanges(ctx) // A run that is starting or ending cannot count, and is asked again.
		rest := restAfter(began, diffRest)
		if first || !run.Info().FilesRead.Equal(shown) {
			lines, err := pinnedDiff(ctx, runs, run.Info().Name)
			if err != nil {
				lines = []line{plain(err.Error())}
			}
			show(lines)
			run, err = runs.Find(run.Info().Name)
			if err != nil {
				return err
			}
			shown = run.Info().FilesRead
		}
		if !run.Info().State.Live() || !await(ctx, rest) {
			return nil
		}
	}
}

func pinnedDiff(ctx context.Context, runs *runner.Runner, name string) ([]line, error) {
	point, err := runs.Pin(ctx, runner.Point{Run: name})
	if err != nil {
		return nil, err
	}
	diff, err := runs.Diff(ctx, runner.Point{}, point)
	if err != nil {
		return nil, err
	}
	return diffLines(ctx, diff)
}

func followLog(ctx context.Context, run *runner.Run, show func([]line)) error {
	lines := newTail(show, "No request has been made.")
	defer lines.flush()
	return run.Log(ctx, true, func(e audit.Entry) error {
		l := plain(wording.Entry(e))
		if e.Verdict == audit.Deny {
			l.style = text.Red
		}
		lines.add(l)
		return nil
	})
}

func followOutput(ctx context.Context, run *runner.Run, show func([]line)) error {
	lines := newTail(show, "Nothing has been printed.")
	err := run.Output(ctx, &transcript{tail: lines}, true)
	lines.flush()
	return err
}
