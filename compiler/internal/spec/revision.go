package spec

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/text"
)

// A revisionSource is the git revision that a spec came from, with the lock that it has.
type revisionSource struct {
	git.Revision
	lock    []byte
	lockErr error
}

// LoadAt is [Load] for the spec and lock that a git revision has at path. The
// workspace is still the one on disk, and pinning writes no lock.
func LoadAt(ctx context.Context, path, revision string) (*Spec, diag.List, error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, nil, err
	}
	if at := findDiversion(ctx, dir, revision, 0); at != "" {
		return nil, nil, advice.Errorf("make it what it is in "+revision+", or name the spec by its new path",
			"the way to %s leads through %s, a symlink or a repository that %s does not have", path, at, revision)
	}
	workspace := fsutil.RealPath(dir)
	path = filepath.Join(workspace, filepath.Base(path))
	rev, err := git.Resolve(ctx, fsutil.Existing(workspace), revision)
	if err != nil {
		return nil, nil, err
	}
	data, err := rev.ReadRegular(ctx, path, MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, advice.About(advice.SpecRevision, "", err, "name a revision that has it, or another spec")
	}
	spec, diags, err := fromBytes(ctx, rev.Label(path), data, err)
	if err != nil {
		return nil, nil, err
	}
	spec.Path = path
	spec.Workspace = workspace
	spec.revision = &revisionSource{Revision: rev}
	spec.revision.lock, spec.revision.lockErr = rev.ReadRegular(ctx, spec.LockPath(), MaxLockSize)
	return spec, append(diags, spec.checkRoot()...), nil
}

// Revision returns the name of the git revision that s came from, or "" for the work tree.
func (s *Spec) Revision() string {
	if s.revision == nil {
		return ""
	}
	return s.revision.Name
}

// ReadLock reads the lock from where the spec came from, and returns its name for messages too.
func (s *Spec) ReadLock() (name string, data []byte, err error) {
	if s.revision != nil {
		return s.revision.Label(s.LockPath()), s.revision.lock, s.revision.lockErr
	}
	data, err = fsutil.ReadRegular(s.LockPath(), MaxLockSize)
	return s.LockPath(), data, err
}

// ReadFile reads a file of the workspace from where the spec came from.
func (s *Spec) ReadFile(ctx context.Context, name string, limit int64) ([]byte, error) {
	s.read = append(s.read, name)
	if s.revision != nil {
		return s.revision.ReadRegular(ctx, filepath.Join(s.Workspace, s.TrackedPath(ctx, name)), limit)
	}
	return fsutil.ReadWithin(s.Workspace, name, limit)
}

// Converted reports whether git would check out the spec, its lock or a file that they pin with other bytes than
// it stores. The work tree then says little of what a revision holds. s must have been pinned.
func (s *Spec) Converted(ctx context.Context) (bool, error) {
	repo, err := git.Discover(ctx, s.Workspace)
	if err != nil || repo.Top == "" {
		return false, err
	}
	paths := []string{s.Path, s.LockPath()}
	for _, name := range s.read {
		if path := fsutil.RealPath(filepath.Join(s.Workspace, name)); fsutil.Within(path, repo.Top) {
			paths = append(paths, path)
		}
	}
	return repo.Converts(ctx, paths)
}

// Unreviewed lists the files and directories of the workspace that are not as in the revision
// that s came from, if it came from one. Their paths start at the spec.
func (s *Spec) Unreviewed(ctx context.Context) ([]string, error) {
	if s.revision == nil {
		return nil, nil
	}
	changed, err := s.revision.Differences(ctx)
	if err != nil {
		return nil, err
	}
	var unreviewed []string
	for _, path := range changed {
		// Attributes decide how git writes every file below them, and what it then takes for unchanged.
		if filepath.Base(path) == ".gitattributes" {
			path = filepath.Dir(path)
		}
		if fsutil.Within(s.Workspace, path) {
			unreviewed = append(unreviewed, ".")
		} else if fsutil.Within(path, s.Root()) {
			name, _ := filepath.Rel(s.Workspace, path) // Both are absolute.
			unreviewed = append(unreviewed, name)
		}
	}
	return unreviewed, nil
}

// CheckIgnored refuses a spec from a revision if the work tree has stopped ignoring a file that the revision ignores.
// A stranger's branch could otherwise have the user's own files, such as a .env, copied into the sandbox.
func (s *Spec) CheckIgnored(ctx context.Context) error {
	if s.revision == nil {
		return nil
	}
	exposed, err := s.revision.NoLongerIgnored(ctx)
	if err != nil || len(exposed) == 0 {
		return err
	}
	return advice.Errorf("restore the rule, or add one to .git/info/exclude",
		"%s ignores %s, but the work tree does not", s.revision.Name, text.Some(exposed))
}
