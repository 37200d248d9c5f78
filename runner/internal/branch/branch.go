// Package branch commits a run's work to a branch of the user's repository, in one round or in several.
//
// [Open] works out what the branch lacks, [Round.Build] converts and merges it, and [Round.Land] writes it.
// Until Land, git's new objects go to a scratch directory, so a refusal leaves none in the repository.
//
// A file has two forms here. It is raw as the run's store and a work tree have it, and stored as git add leaves it.
// Paths are from the top of the repository, except in what is exported, where they are from the top of the workspace.
package branch

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/runner/internal/convert"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// scratchDir is within the run's directory. The run's edit lock guards it.
const scratchDir = "branching"

// A tree has files by their paths.
type tree = map[string]store.Entry

// A Round is one apply to a branch. It must be closed.
type Round struct {
	// Left counts the files that the branch lacks and that were not selected.
	Left int
	// Notices are for the user to read before pushing.
	Notices []string

	run       *state.Run
	name, ref string
	repo      git.Repo
	user      git.Git // the user's repository as it is
	staging   git.Git // the same, with its new objects in the scratch directory
	objects   *objects
	history   *history

	convert    *convert.Converter
	usersRules convert.Rules
	attributes map[string]convert.Attributes // of files, by those rules

	exists   bool         // The branch is there already.
	parent   store.OID    // The new commits go on this one, which is empty in a repository that has none.
	tip      tree         // These are the files of parent.
	fork     store.OID    // This is the last commit that parent shares with the user's HEAD, as the run knows that.
	checkout *checkout    // This is set if a work tree is on the branch.
	last     *state.Round // This is the latest round that the branch has, if any.

	earlier map[string]store.Change // The rounds so far made these raw changes.
	rebased map[version]store.Entry // These are in the user's own commits, which the agent has rebased.
	files   map[string]*file
	steps   []step
	commits []commit
	trees   map[store.OID]tree // These are the user's commits that have been read.
}

// Open plans a round that brings the files which selects chooses. The caller holds the run's edit lock.
func Open(ctx context.Context, run *state.Run, name string, selects func(path string) bool) (*Round, error) {
	repo, err := git.Discover(ctx, string(run.Tree))
	if err != nil {
		return nil, err
	}
	if repo.Top == "" {
		problem := fmt.Errorf("%s is not in a git repository", run.Tree)
		return nil, advice.About(advice.Branch, run.Name, problem, "apply it to the work tree")
	}
	r := &Round{run: run, name: name, ref: "refs/heads/" + name, repo: repo, user: repo.User(), trees: map[store.OID]tree{}}
	if err := r.open(ctx, selects); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Round) open(ctx context.Context, selects func(string) bool) (err error) {
	if err := r.findBranch(ctx); err != nil {
		return err
	}
	r.tip, err = r.filesOf(ctx, r.parent)
	if err != nil {
		return err
	}
	r.fork, err = r.forkPoint(ctx)
	if err != nil {
		return err
	}
	if err := r.makeScratch(ctx); err != nil {
		return err
	}
	r.convert, err = convert.New(ctx, r.repo, r.staging, r.run.Path(scratchDir))
	if err != nil {
		return err
	}
	r.history, err = readHistory(ctx, r.run, r.objects)
	if err != nil {
		return err
	}
	r.rebased, err = r.rebasedVersions(ctx)
	if err != nil {
		return err
	}
	return r.plan(ctx, func(p string) bool { return selects(r.inWorkspace(p)) })
}

func (r *Round) makeScratch(ctx context.Context) (err error) {
	scratch := r.run.Path(scratchDir)
	if err := fsutil.RemoveAll(scratch); err != nil { // An apply that was killed leaves one.
		return err
	}
	staged := store.Store(filepath.Join(scratch, "staged"))
	if err := staged.Create(r.repo.ObjectFormat); err != nil {
		return err
	}
	if err := staged.Borrow(filepath.Join(r.repo.CommonDir, "objects")); err != nil {
		return err
	}
	r.staging = r.user.WithEnv("GIT_OBJECT_DIRECTORY=" + filepath.Join(string(staged), "objects"))
	r.objects, err = openObjects(ctx, r.run, store.Store(filepath.Join(scratch, "raw")), r.repo.ObjectFormat)
	return err
}

// Close removes the scratch directory.
func (r *Round) Close() {
	if r.objects != nil {
		r.objects.blobs.Close()
	}
	_ = os.RemoveAll(r.run.Path(scratchDir))
}

// Exists reports whether the branch was there before this round.
func (r *Round) Exists() bool { return r.exists }

// filesOf returns the stored files of one of the user's commits, which may be none. It reads no blob.
func (r *Round) filesOf(ctx context.Context, commit store.OID) (tree, error) {
	if files, known := r.trees[commit]; known || commit == "" {
		return files, nil
	}
	files, err := store.FilesOf(ctx, r.user, commit)
	if err != nil {
		const hint = "the commit that the run started from is gone; apply it to the work tree"
		return nil, advice.About(advice.BranchBase, r.run.Name, err, hint)
	}
	r.trees[commit] = files
	return files, nil
}

func (r *Round) inWorkspace(path string) string {
	return strings.TrimPrefix(path, string(r.run.Prefix))
}

func (r *Round) notef(format string, args ...any) {
	r.Notices = append(r.Notices, fmt.Sprintf(format, args...))
}
