// Package trust remembers what the user has approved. Approvals are kept outside
// the repository, under its real path and for its identity, so none arrives with a clone
// and none passes to another clone that takes its place.
package trust

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
)

const (
	version = 1
	maxSize = 64 << 20
	// maxApprovals is how many approvals a spec has, so that going between branches asks nothing.
	maxApprovals = 8
)

// A Record is the approvals of one spec, the latest first.
type Record struct {
	Version   int        `json:"version"`
	Spec      string     `json:"spec"` // where it was last approved
	Approvals []Approval `json:"approvals"`

	// Repository is the git directory that they were given for, or outside git the spec's own directory.
	// A record without one is bound to the repository that first uses it.
	Repository fsutil.Identity `json:"repository,omitempty"`
}

// An Approval is a whole spec's access. Two are never added up: what is safe apart may not be together.
type Approval struct {
	Time   time.Time      `json:"time"`
	Access access.Summary `json:"access"`
}

// A Store holds one spec's approvals.
type Store struct {
	file, spec, top string
	repository      fsutil.Identity
}

func directory(stateDir string) string { return filepath.Join(stateDir, "approvals") }

// For returns the store for the spec at a real path. The work trees of one repository share it.
func For(ctx context.Context, stateDir, spec string) (Store, error) {
	owner := fsutil.Existing(filepath.Dir(spec))
	repo, err := git.Discover(ctx, owner)
	if err != nil {
		return Store{}, err
	}
	s := Store{spec: spec}
	key := spec
	if registered(repo) && fsutil.Within(spec, repo.Top) {
		s.top = repo.Top
		owner = repo.CommonDir
		key = repo.CommonDir + "\x00" + s.Portable(spec)
	}
	sum := sha256.Sum256([]byte(key))
	s.file = filepath.Join(directory(stateDir), hex.EncodeToString(sum[:16])+".json")
	s.repository, err = fsutil.IdentityOf(owner)
	return s, err
}

// read returns the spec's record, which is empty if it belongs to an earlier repository at this path.
func (s Store) read() (Record, error) {
	record, err := read(s.file)
	switch {
	case err != nil || record.Repository == s.repository:
		return record, err
	case record.Repository != "" || len(record.Approvals) == 0:
		return Record{}, nil
	}
	record.Repository = s.repository
	_ = fsutil.WriteJSON(s.file, record, 0o600) // where that fails, it stays as it was, and holds all the same
	return record, nil
}

// registered reports whether a repository itself names this work tree. An
// archive can bring a .git that points at any repository, to borrow its approvals.
func registered(repo git.Repo) bool {
	dotGit := filepath.Join(repo.Top, ".git")
	if repo.Top == "" || repo.CommonDir == dotGit {
		return repo.Top != ""
	}
	linked, _ := os.ReadDir(filepath.Join(repo.CommonDir, "worktrees")) // the directory may not exist
	return slices.ContainsFunc(linked, func(e fs.DirEntry) bool {
		dir := filepath.Join(repo.CommonDir, "worktrees", e.Name())
		data, err := fsutil.ReadRegular(filepath.Join(dir, "gitdir"), 1<<16)
		path := strings.TrimSpace(string(data))
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		return err == nil && fsutil.RealPath(filepath.Dir(path)) == repo.Top
	})
}

// Portable returns a real path as it is approved: within the work tree, relative to its top.
func (s Store) Portable(path string) string {
	if rest, ok := strings.CutPrefix(path, s.top+"/"); ok && s.top != "" {
		return "./" + rest
	}
	return path
}

// Closest returns the approval that now widens least, and by what. With none, it returns nil.
func (s Store) Closest(now access.Summary) (closest *access.Summary, widened access.Findings, err error) {
	record, err := s.read()
	for _, a := range record.Approvals {
		if wider := access.Compare(a.Access, now).Only(access.Widened); closest == nil || len(wider) < len(widened) {
			closest = &a.Access
			widened = wider
		}
		if len(widened) == 0 {
			break
		}
	}
	return closest, widened, err
}

// Allows reports whether some approval lets something be fetched with the user's login.
func (s Store) Allows(p plan.Private) (bool, error) {
	record, err := s.read()
	allows := func(a Approval) bool { return slices.ContainsFunc(a.Access.Private, p.Same) }
	return slices.ContainsFunc(record.Approvals, allows), err
}

// Extend adds rules, which the user has named, to each approval that covers now.
func (s Store) Extend(now access.Summary, rules ...egress.Rule) error {
	record, err := s.read()
	if err != nil {
		return err
	}
	for _, a := range slices.Backward(record.Approvals) {
		if len(access.Compare(a.Access, now).Only(access.Widened)) > 0 {
			continue
		}
		if err := s.Approve(a.Access.With(rules...)); err != nil {
			return err
		}
	}
	return nil
}

// Approve records now, and forgets the approvals that it covers and the oldest. It replaces a record that is damaged.
func (s Store) Approve(now access.Summary) error {
	record, err := s.read()
	if errors.Is(err, fsutil.ErrNewerFormat) {
		return err
	}
	earlier := slices.DeleteFunc(record.Approvals, func(a Approval) bool {
		return len(access.Compare(now, a.Access).Only(access.Widened)) == 0
	})
	approvals := append([]Approval{{time.Now().UTC().Truncate(time.Second), now}}, earlier[:min(len(earlier), maxApprovals-1)]...)
	if err := os.MkdirAll(filepath.Dir(s.file), 0o700); err != nil {
		return err
	}
	return fsutil.WriteJSON(s.file, Record{version, s.spec, approvals, s.repository}, 0o600)
}

// Revoke forgets the spec's approvals, and reports whether it had any.
func (s Store) Revoke() (had bool, err error) {
	// A work tree that is gone no longer leads to its repository.
	files, err := recordFiles(filepath.Dir(s.file))
	for _, file := range files {
		if record, _ := read(file); file == s.file || record.Spec == s.spec {
			had = true
			err = errors.Join(err, os.Remove(file))
		}
	}
	return had, err
}

// List returns the records of every spec, by path, and the errors of those that cannot be read.
func List(stateDir string) ([]Record, error) {
	records := []Record{}
	files, err := recordFiles(directory(stateDir))
	for _, file := range files {
		record, readErr := read(file)
		err = errors.Join(err, readErr)
		if len(record.Approvals) > 0 {
			records = append(records, record)
		}
	}
	slices.SortFunc(records, func(a, b Record) int { return cmp.Compare(a.Spec, b.Spec) })
	return records, err
}

func recordFiles(dir string) (files []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), ".json") {
			files = append(files, filepath.Join(dir, e.Name()))
		}
	}
	return files, err
}

func read(file string) (Record, error) {
	record, err := fsutil.ReadJSON[Record](file, version, maxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return Record{}, nil
	}
	if err != nil {
		return Record{}, advice.Wrap(err, "approve the spec again with  agentspec trust")
	}
	return record, nil
}
