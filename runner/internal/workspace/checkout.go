package workspace

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
)

// A Checkout is a commit's files in a scratch directory, as the user's git would write them.
type Checkout struct {
	Commit   string
	revision string // This is the commit as the user named it.
	dir      string // This is the workspace's directory within the checkout.
	git      git.Git
}

// CheckOut writes the workspace as it was at a revision into scratch. The user's work tree and index are not touched.
func CheckOut(ctx context.Context, workspace string, repo git.Repo, revision, scratch string) (*Checkout, error) {
	if repo.Top == "" {
		return nil, advice.About(advice.From, revision, fmt.Errorf("%s is not in a git repository", workspace), "name no revision")
	}
	user := repo.User()
	commit, err := user.Line(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", revision+"^{commit}")
	if err != nil {
		return nil, advice.Errorf("name a branch, a tag or a commit", "git does not know the revision %q", revision)
	}
	top := filepath.Join(scratch, "tree")
	c := &Checkout{Commit: commit, revision: revision, dir: top + workspace[len(repo.Top):]}
	if err := os.MkdirAll(top, 0o700); err != nil {
		return nil, err
	}
	g := user.With(repo.GitDir, top).WithIndex(filepath.Join(scratch, "index"))
	_, err = g.Line(ctx, "read-tree", "--no-sparse-checkout", "--no-recurse-submodules", "--reset", "-u", commit)
	if err != nil {
		return nil, err
	}
	if fsutil.RealPath(c.dir) != c.dir {
		return nil, fmt.Errorf("at %s, the workspace is a symlink", revision)
	}
	c.git = g.In(c.dir)
	return c, os.MkdirAll(c.dir, 0o700)
}
