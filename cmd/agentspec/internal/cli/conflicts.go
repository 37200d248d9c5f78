package cli

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
)

// reportConflicts names what --3way has left for the user to do.
func reportConflicts(result runner.ApplyResult, run string, dryRun bool) error {
	if len(result.Unresolved) > 0 {
		reportUnresolved(result.Unresolved, dryRun)
		if !dryRun {
			labelled("hint", "resolve them in your editor, or take it all back with  agentspec undo "+run)
		}
	}
	if len(result.Conflicts) > 0 {
		notifyf("%s that markers cannot express; there your version stays:", text.Count(len(result.Conflicts), "conflict"))
		details(maxDetails, conflictLines(result.Conflicts)...)
		labelled("hint", "to take the agent's version, move yours aside and run  agentspec apply "+run+" --3way")
	}
	if len(result.Unresolved)+len(result.Conflicts) > 0 {
		return exitStatus(exitFinding)
	}
	return nil
}

func reportUnresolved(unresolved []runner.Conflict, dryRun bool) {
	verb := "left"
	if dryRun {
		verb = "would leave"
	}
	notifyf("%s %s for you to resolve:", verb, text.Count(len(unresolved), "conflict"))
	details(maxDetails, conflictLines(unresolved)...)
}

func conflictLines(conflicts []runner.Conflict) (lines []string) {
	for _, c := range conflicts {
		lines = append(lines, text.Name(c.Path)+": "+c.Reason)
	}
	return lines
}

func explainRefusal(err error, workspace, run string) error {
	// each repeats flag for each path. If there are many, it names their top directories, or else just "PATH...".
	each := func(flag string, paths []string) string {
		const few = 8
		if len(paths) > few {
			for i := range paths {
				paths[i], _, _ = strings.Cut(paths[i], "/")
			}
			paths = slices.Compact(slices.Sorted(slices.Values(paths)))
		}
		if len(paths) > few {
			return " " + flag + " PATH..."
		}
		var flags string
		for _, p := range paths {
			p, _ = filepath.Rel(pathBase(workspace), filepath.Join(workspace, p))
			flags += " " + flag + " " + text.Shell(p)
		}
		return flags
	}
	var paths, lines []string
	if marked, ok := errors.AsType[*runner.MarkedError](err); ok {
		for _, c := range marked.Changes {
			paths = append(paths, c.Path)
			lines = append(lines, text.Name(c.Path)+": "+c.Mark)
		}
		hint := "read it in  agentspec diff " + run + "  and add " + each("--allow", paths) +
			"  to take it, or --skip to leave it or its directory"
		return &advice.Error{Err: err, Details: lines, Hint: hint}
	}
	if conflicts, ok := errors.AsType[*runner.ConflictError](err); ok {
		for _, c := range conflicts.Conflicts {
			paths = append(paths, c.Path)
		}
		hint := "run " + run + " is kept; add  --3way  for conflict markers, or " + each("--skip", paths) + "  to take the rest"
		if conflicts.Branch != "" {
			hint = "add " + each("--skip", paths) + "  to take the rest; where edits overlap, name a new branch and merge the two with git"
		}
		return &advice.Error{Err: err, Details: conflictLines(conflicts.Conflicts), Hint: hint}
	}
	return err
}
