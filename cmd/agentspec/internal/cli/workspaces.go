package cli

import (
	"fmt"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/project"
)

// This file words what the user should know of other workspaces than the current one.

func workspaceLabel(path string, gone bool) string {
	if gone {
		return text.Name(path) + " (gone)"
	}
	return text.Name(path)
}

// notifyGone says how to reach the runs of the workspaces that are no longer where they were last seen.
func notifyGone(in invocation) {
	workspaces, _ := project.Workspaces(in.options()) // Without them there is nothing to add.
	var lines []string
	for _, w := range workspaces {
		if at := w.Runs().Location(); at.Gone {
			lines = append(lines, fmt.Sprintf("%s  was at %s", at.ID, text.Name(at.Path)))
		}
	}
	if len(lines) == 0 {
		return
	}
	notify("these workspaces have been moved or deleted, and their runs are kept:")
	details(len(lines), lines...)
	labelled("hint", "ls, diff, stop and discard take  --workspace ID; in a workspace's new place,  agentspec adopt ID  brings its runs")
}

// notifyKeptElsewhere names the runs that the workspaces other than current still have.
func notifyKeptElsewhere(in invocation, current *project.Workspace) {
	workspaces, _ := project.Workspaces(in.options()) // Without them there is nothing to add.
	currentID := current.Runs().Location().ID
	for _, w := range workspaces {
		at := w.Runs().Location()
		runs, _ := w.Runs().List()
		if at.ID == currentID || len(runs) == 0 {
			continue
		}
		var names []string
		for _, run := range runs {
			names = append(names, fmt.Sprintf("%s (%s)", run.Info().Name, run.Info().State))
		}
		details(1, fmt.Sprintf("kept in %s: %s", workspaceLabel(at.Path, at.Gone), text.Some(names)))
	}
	notifyGone(in)
}
