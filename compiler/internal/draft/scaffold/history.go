package scaffold

import (
	"cmp"
	"context"
	"fmt"

	"github.com/agentspec/agentspec/compiler/internal/draft"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/internal/base/git"
)

const historyComment = "The commits and tags of the current branch and of these, for git log, git describe and a rebase."

// proposeHistory grants the repository's history and its default branch to an agent, which needs approval in any case.
// For another spec it returns them as a comment, so that the spec still runs without a question.
func proposeHistory(ctx context.Context, d *draft.Draft, dir string) (comment string) {
	repo, err := git.Discover(ctx, dir)
	if err != nil || repo.Top != dir || !d.At("workspace").Empty() {
		return "" // History needs the top of a repository, and cannot be combined with exclude.
	}
	branch, err := repo.DefaultBranch(ctx)
	if err != nil || !spec.IsBranchName(branch) {
		branch = ""
	}
	const warning = "They show every file that was ever committed, so they cannot be combined with exclude."
	if branch == "" || d.At("agent").Empty() {
		const format = "// %s\n// %s\n// workspace: {history: true, branches: [%s]}\n\n"
		return fmt.Sprintf(format, historyComment, warning, draft.Quote(cmp.Or(branch, "main")))
	}
	workspace := d.At("workspace")
	workspace.Comment = historyComment + " " + warning
	workspace.At("history").SetCUE("true")
	workspace.At("branches").Append(branch)
	return ""
}
