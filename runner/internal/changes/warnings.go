package changes

import (
	"context"
	"fmt"

	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/internal/apply"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// checkoutWarnings says why the work tree may not be where the user wants the run's changes.
func checkoutWarnings(ctx context.Context, run *state.Run) []string {
	repo, err := git.Discover(ctx, string(run.Tree))
	if err != nil || repo.Top == "" {
		return nil
	}
	if command := repo.Unfinished(); command != "" {
		return []string{fmt.Sprintf("a git %s is in progress, and aborting it can take these changes with it", command)}
	}
	now := repo.Branch(ctx)
	switch {
	case run.OnBranch == "" || run.OnBranch == now:
		return nil
	case now == "":
		return []string{fmt.Sprintf("run %s began on branch %s, and HEAD is now detached", run.Name, run.OnBranch)}
	}
	return []string{fmt.Sprintf("run %s began on branch %s, and you are on %s", run.Name, run.OnBranch, now)}
}

func hardLinkWarnings(writes *apply.Plan) []string {
	linked := writes.HardLinked()
	if len(linked) == 0 {
		return nil
	}
	return []string{"other hard links keep the old content of " + text.Some(linked)}
}
