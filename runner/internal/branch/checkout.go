package branch

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/internal/convert"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A checkout is the work tree that is on the branch. If only the branch moved, that work tree would seem to take the round back.
type checkout struct {
	git.Repo
	applied []store.Change // It has these changes of the round already, uncommitted.
}

// checkCheckout finds a work tree that is on the branch, and refuses if the round would overwrite the user's changes there.
func (r *Round) checkCheckout(ctx context.Context) error {
	if len(r.commits) == 0 {
		return nil
	}
	if r.beingRebased() {
		return advice.Errorf("finish or abort the rebase first", "nothing was committed: branch %s is being rebased", text.Name(r.name))
	}
	repo, err := r.findCheckout(ctx)
	if err != nil || repo.Top == "" {
		return err
	}
	r.checkout = &checkout{Repo: repo}
	blocked, err := r.sortLocalChanges(ctx)
	if err != nil {
		return err
	}
	if len(blocked) > 0 {
		return advice.Errorf("commit or stash those changes, and apply again",
			"nothing was committed: branch %s is checked out in %s, which has uncommitted changes to %s",
			text.Name(r.name), text.Name(repo.Top), r.some(blocked))
	}
	r.notef("the branch is checked out in %s, whose files move with it", text.Name(repo.Top))
	return nil
}

func (r *Round) beingRebased() bool {
	for _, pattern := range []string{"rebase-*/head-name", "worktrees/*/rebase-*/head-name"} {
		files, _ := filepath.Glob(filepath.Join(fsutil.QuoteGlob(r.repo.CommonDir), pattern))
		for _, file := range files {
			if ref, _ := os.ReadFile(file); strings.TrimSpace(string(ref)) == r.ref {
				return true
			}
		}
	}
	return false
}

// findCheckout returns the work tree that is on the branch, or a zero Repo.
func (r *Round) findCheckout(ctx context.Context) (git.Repo, error) {
	if head, _ := r.user.Line(ctx, "symbolic-ref", "--quiet", "HEAD"); head == r.ref { // The branch may have no commit yet.
		return r.repo, nil
	}
	dir, err := r.user.Line(ctx, "for-each-ref", "--format=%(worktreepath)", r.ref)
	if err != nil || dir == "" {
		return git.Repo{}, err
	}
	if _, err := os.Lstat(filepath.Join(dir, ".git")); err != nil { // It has been deleted, or the repository is bare.
		return git.Repo{}, nil
	}
	return git.Discover(ctx, fsutil.RealPath(dir))
}

// sortLocalChanges looks at the round's files that have uncommitted changes in the checkout.
// It notes those that are as the round leaves them, and returns the others.
func (r *Round) sortLocalChanges(ctx context.Context) (blocked []string, err error) {
	g := r.checkout.User()
	lines, err := g.List(ctx, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=all")
	if err != nil {
		return nil, err
	}
	status := map[string]string{}
	for _, line := range lines {
		status[line[len("XY "):]] = line[:len("XY")]
	}
	var edited []store.Change
	for _, c := range r.netChanges() {
		switch code := status[c.Path]; {
		case code == "":
		case code != "??" && code[0] != ' ' && code[1] != ' ': // The index has a version of its own, which would be lost.
			blocked = append(blocked, c.Path)
		case c.New.Mode != store.Absent:
			edited = append(edited, c)
		case strings.Contains(code, "D"):
			r.checkout.applied = append(r.checkout.applied, c)
		default:
			blocked = append(blocked, c.Path)
		}
	}
	if len(edited) == 0 {
		return blocked, nil
	}
	index := r.staging.With(r.checkout.GitDir, r.checkout.Top).WithScratchIndex(filepath.Join(r.run.Path(scratchDir), "edited"))
	if err := convert.SetInIndex(ctx, index, edited); err != nil {
		return nil, err
	}
	if _, err := index.Line(ctx, "update-index", "-q", "--refresh"); err != nil {
		return nil, err
	}
	differing, err := index.List(ctx, "diff-files", "-z", "--name-only")
	for _, c := range edited {
		if _, differs := slices.BinarySearch(differing, c.Path); differs {
			blocked = append(blocked, c.Path)
		} else {
			r.checkout.applied = append(r.checkout.applied, c)
		}
	}
	return blocked, err
}

// fastForward has git move the branch and its checkout together.
func (r *Round) fastForward(ctx context.Context, tip store.OID) error {
	lock, err := r.run.TreeWorkspace().LockTree(ctx, fsutil.Lock)
	if err != nil {
		return err
	}
	defer lock.Close()
	g := r.checkout.User().WithEnv("GIT_REFLOG_ACTION=" + r.reflogMessage())
	g = g.WithSetting("branch."+r.name+".mergeOptions", "").WithSetting("maintenance.auto", "false")
	ctx = context.WithoutCancel(ctx) // Git would leave the work tree half way.
	// Git keeps a changed file only if the index has it as the new commit does.
	if err := convert.SetInIndex(ctx, g, r.checkout.applied); err != nil {
		return err
	}
	_, err = g.Line(ctx, "merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures", string(tip))
	return advice.Wrap(err, "mend that, or switch "+text.Name(r.checkout.Top)+" to another branch, and apply again")
}
