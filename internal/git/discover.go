package git

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/fsutil"
)

// A Repo is where a directory's repository keeps things. Outside git, only ObjectFormat is set.
type Repo struct {
	Top          string // the real path of the work tree
	CommonDir    string // the git directory that all linked work trees share
	Hooks        string
	ObjectFormat string
}

// Discover finds the repository of dir, which is a real path. If there is a .git
// above it and git fails, that is an error: its ignore rules must not be skipped.
func Discover(ctx context.Context, dir string) (Repo, error) {
	for at := dir; ; at = filepath.Dir(at) {
		if _, err := os.Lstat(filepath.Join(at, ".git")); err == nil {
			break
		}
		if at == filepath.Dir(at) {
			return Repo{ObjectFormat: "sha1"}, nil
		}
	}
	out, err := User(dir).Line(ctx, "rev-parse", "--show-object-format", "--show-cdup", "--git-common-dir", "--git-path", "hooks")
	lines := strings.Split(out, "\n")
	if err == nil && len(lines) != 4 {
		err = fmt.Errorf("git finds no work tree at %s", dir)
	}
	if err != nil {
		return Repo{}, advice.Wrap(err, "make  git status  work in "+dir+": without git, ignored files cannot be told apart")
	}
	resolve := func(p string) string {
		if !filepath.IsAbs(p) {
			p = filepath.Join(dir, p)
		}
		return fsutil.RealPath(p)
	}
	return Repo{ObjectFormat: lines[0], Top: resolve(lines[1]), CommonDir: resolve(lines[2]), Hooks: resolve(lines[3])}, nil
}
