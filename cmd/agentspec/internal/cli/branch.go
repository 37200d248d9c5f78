package cli

import (
	"fmt"
	"slices"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
)

// branchSummary says what an apply to a branch did.
func branchSummary(result runner.ApplyResult, run, branch string) string {
	files := text.Count(len(result.Changes), "file")
	commits := text.Count(result.Commits, "commit")
	switch {
	case result.Commits == 0 && result.Extended:
		return fmt.Sprintf("nothing new from run %s for branch %s", run, branch)
	case result.Commits == 0:
		return fmt.Sprintf("nothing to commit from run %s, so there is no branch %s", run, branch)
	case result.Extended:
		return fmt.Sprintf("added %s from run %s to branch %s, in %s", files, run, branch, commits)
	}
	return fmt.Sprintf("put %s from run %s on branch %s, in %s", files, run, branch, commits)
}

// warnOfHiddenHistory names what a branch's commits hold besides the run's diff, since a push publishes that too.
func warnOfHiddenHistory(result runner.ApplyResult, f *applyFlags) {
	if len(result.Unshown) == 0 {
		return
	}
	inDiff := map[string]bool{}
	for _, c := range result.Changes {
		inDiff[c.Path] = true
	}
	var absent, earlier []string
	for _, path := range result.Unshown {
		if inDiff[path] {
			earlier = append(earlier, text.Name(path)+": an earlier version")
		} else {
			absent = append(absent, text.Name(path)+": a later commit takes it back")
		}
	}
	notify("warning: the agent's commits hold content that diff does not show")
	details(maxDetails, slices.Concat(absent, earlier)...)
	if !f.dryRun {
		labelled("hint", fmt.Sprintf("before you push, read  git log -p -%d %s", result.Commits, text.Shell(f.branch)))
	}
}
