package git

import (
	"context"
	"errors"
	"io/fs"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
)

// A Revision is the files of one commit. Reading them runs no filter or hook.
type Revision struct {
	Name   string // as the user gave it
	Commit string
	Repo
}

// Resolve finds a revision in the repository of dir, which is a real path.
func Resolve(ctx context.Context, dir, name string) (Revision, error) {
	repo, err := Discover(ctx, dir)
	if err != nil {
		return Revision{}, err
	}
	if repo.Top == "" {
		return Revision{}, advice.Errorf("run this in a clone",
			"%s is not in a git repository, so it has no revision %q", dir, name)
	}
	commit, err := repo.User().Line(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", name+"^{commit}")
	if Status(err) == 1 && name == "HEAD" { // before the first commit
		return Revision{Name: name, Repo: repo}, nil
	}
	if Status(err) == 1 || strings.HasPrefix(commit, "^") {
		err = advice.Errorf("name a branch, tag or commit; a shallow clone may need  git fetch origin "+text.Shell(name),
			"git knows no commit %q", name)
	}
	return Revision{name, commit, repo}, err
}

// Label returns git's own name for the file at an absolute path.
func (r Revision) Label(path string) string { return r.Name + ":" + r.relative(path) }

func (r Revision) relative(path string) string {
	return strings.TrimPrefix(path, strings.TrimSuffix(r.Top, "/")+"/")
}

const symlinkMode, submoduleMode = "120000", "160000"

// entry returns the mode, object and size of what the revision has at an absolute path.
func (r Revision) entry(ctx context.Context, path string) (mode, object string, size int64, err error) {
	absent := &fs.PathError{Op: "read", Path: r.Label(path), Err: fs.ErrNotExist}
	if r.Commit == "" || path == r.Top || !fsutil.Within(path, r.Top) {
		return "", "", 0, absent
	}
	entries, err := r.User().List(ctx, "ls-tree", "-z", "--long", r.Commit, "--", ":(literal)"+r.relative(path))
	if err != nil {
		return "", "", 0, err
	}
	if len(entries) != 1 {
		return "", "", 0, absent
	}
	fields := strings.Fields(entries[0])
	size, _ = strconv.ParseInt(fields[3], 10, 64) // a directory has none
	return fields[0], fields[2], size, nil
}

// Has reports whether the revision has anything at an absolute path.
func (r Revision) Has(ctx context.Context, path string) (bool, error) {
	_, _, _, err := r.entry(ctx, path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// IsSubmodule reports whether the revision has a submodule at an absolute path.
func (r Revision) IsSubmodule(ctx context.Context, path string) bool {
	mode, _, _, _ := r.entry(ctx, path)
	return mode == submoduleMode
}

// ReadRegular is [fsutil.ReadRegular] within the revision.
func (r Revision) ReadRegular(ctx context.Context, path string, limit int64) ([]byte, error) {
	mode, object, size, err := r.entry(ctx, path)
	switch {
	case err != nil:
		return nil, err
	case !strings.HasPrefix(mode, "100"):
		return nil, &fs.PathError{Op: "read", Path: r.Label(path), Err: fsutil.ErrNotRegular}
	case size > limit:
		return nil, &fs.PathError{Op: "read", Path: r.Label(path), Err: fsutil.ErrTooLarge}
	}
	data, err := r.User().Output(ctx, nil, "cat-file", "blob", object)
	return []byte(data), err
}

// Readlink returns where the symlink at an absolute path leads, or "" if the revision has none there.
func (r Revision) Readlink(ctx context.Context, path string) string {
	const longest = 4096
	mode, object, size, _ := r.entry(ctx, path)
	if mode != symlinkMode || size > longest {
		return ""
	}
	target, _ := r.User().Output(ctx, nil, "cat-file", "blob", object)
	return target
}
