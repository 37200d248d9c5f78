package git

import (
	"context"
	"strings"
)

// Branch returns the branch that is checked out, or "" if HEAD is detached.
func (r Repo) Branch(ctx context.Context) string {
	ref, _ := r.User().Line(ctx, "symbolic-ref", "--quiet", "HEAD")
	return strings.TrimPrefix(ref, "refs/heads/")
}

// Unfinished returns the git command that has stopped half way in the work tree, such as "rebase", or "".
func (r Repo) Unfinished() string {
	for _, sign := range []struct{ file, command string }{
		{"rebase-apply/applying", "am"},
		{"rebase-apply", "rebase"},
		{"rebase-merge", "rebase"},
		{"MERGE_HEAD", "merge"},
		{"CHERRY_PICK_HEAD", "cherry-pick"},
		{"REVERT_HEAD", "revert"},
		{"BISECT_START", "bisect"},
	} {
		if hasEntry(r.GitDir, sign.file) {
			return sign.command
		}
	}
	return ""
}
