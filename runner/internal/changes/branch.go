package changes

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A branchCommit is one commit of a branch.
type branchCommit struct {
	message string
	time    int64
	tree    store.OID // that its changes lead to
	changes []store.Change
}

// applyToBranch writes the selected changes to a new branch of the user's repository. The work tree and the index are not touched.
// The run's caches are not kept: its work is only on offer until someone merges the branch.
func applyToBranch(ctx context.Context, run *state.Run, sel Selection) (result Result, err error) {
	ref := "refs/heads/" + sel.Branch
	repo, err := git.Discover(ctx, string(run.Tree))
	if err != nil {
		return result, err
	}
	if repo.Top == "" {
		problem := fmt.Errorf("%s is not in a git repository", run.Tree)
		return result, advice.About(advice.Branch, run.Name, problem, "apply it to the work tree")
	}
	user := repo.User().In(string(run.Tree))
	_, err = user.Line(ctx, "check-ref-format", ref)
	if err != nil || strings.HasPrefix(sel.Branch, "-") || sel.Branch == "HEAD" {
		return result, advice.Errorf("choose one such as agent/"+run.Name, "%q cannot be a branch's name", sel.Branch)
	}
	if _, err := user.Line(ctx, "rev-parse", "--quiet", "--verify", ref); err == nil {
		return result, advice.Errorf("name a new one", "there is a branch %s already", sel.Branch)
	}
	all, err := run.Store().Changes(ctx, run.Baseline, run.Result)
	chosen := sel.filter(all)
	result.Left = len(all) - len(chosen)
	if err != nil || len(chosen) == 0 {
		return result, err
	}
	original, err := originalFiles(ctx, run, user)
	if err != nil {
		return result, err
	}
	base, err := run.Store().Files(ctx, run.Baseline)
	if err != nil {
		return result, err
	}
	commits, err := planCommits(ctx, run, sel, chosen, original, base)
	if err != nil {
		return result, err
	}
	result.Changes, err = withMarks(ctx, run, run.Result, chosen)
	if err != nil {
		return result, err
	}
	var marked MarkedError
	marked.add(result.Changes, sel)
	for _, s := range commits {
		changes, err := withMarks(ctx, run, s.tree, against(base, s.changes))
		if err != nil {
			return result, err
		}
		marked.add(changes, sel)
	}
	if len(marked.Changes) > 0 {
		return Result{}, &marked
	}
	result.Commits = len(commits)
	result.Unshown = unshown(commits, chosen, original, base)
	if sel.DryRun {
		return result, nil
	}
	if err := importCommits(ctx, run, user, ref, commits); err != nil || result.Left > 0 {
		return result, err
	}
	run.NoteBranched()
	return result, run.Save()
}

// against returns changes to the same versions from the baseline, which is what the user knows the files to hold.
func against(base map[string]store.Entry, changes []store.Change) []store.Change {
	fromBase := slices.Clone(changes)
	for i, c := range changes {
		fromBase[i].Old = base[c.Path]
	}
	return fromBase
}

// unshown lists the files of which the commits hold a version that the user neither had nor was shown.
func unshown(commits []branchCommit, chosen []store.Change, original, base map[string]store.Entry) []string {
	shown := map[string]store.OID{}
	for _, c := range chosen {
		shown[c.Path] = c.New.OID
	}
	paths := map[string]bool{}
	for _, s := range commits {
		for _, c := range s.changes {
			known := []store.OID{shown[c.Path], original[c.Path].OID, base[c.Path].OID}
			if c.New.Mode != store.Absent && !slices.Contains(known, c.New.OID) {
				paths[c.Path] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(paths))
}

// originalFiles returns the files of the commit that the branch starts from, within the workspace.
func originalFiles(ctx context.Context, run *state.Run, user git.Git) (map[string]store.Entry, error) {
	if run.Head == "" {
		return nil, nil
	}
	files, err := store.FilesOf(ctx, user, store.OID(run.Head))
	const hint = "the commit that the run started from is gone; apply it to the work tree"
	return files, advice.About(advice.BranchBase, run.Name, err, hint)
}

// planCommits returns the branch's commits: what the user had not committed of the changed
// files, each of the agent's commits, and whatever it then takes to end at the result.
func planCommits(
	ctx context.Context, run *state.Run, sel Selection, chosen []store.Change, original, base map[string]store.Entry,
) ([]branchCommit, error) {
	var commits []branchCommit
	now := map[string]store.Entry{} // where the branch differs from the original
	set := func(to *branchCommit, path string, e store.Entry) {
		old, moved := now[path]
		if !moved {
			old = original[path]
		}
		if old != e {
			now[path] = e
			to.changes = append(to.changes, store.Change{Path: path, Old: old, New: e})
		}
	}
	add := func(s branchCommit) {
		if len(s.changes) > 0 {
			commits = append(commits, s)
		}
	}
	first := branchCommit{message: "Uncommitted changes at the start of the run", time: run.Started.Unix(), tree: run.Baseline}
	for _, c := range chosen {
		set(&first, c.Path, c.Old)
	}
	add(first)
	from := run.Origin
	for _, commit := range run.Commits {
		changes, err := run.Store().Changes(ctx, from, commit.OID)
		if err != nil {
			return nil, err
		}
		next := branchCommit{message: commit.Message, time: commit.Time, tree: commit.OID}
		for _, c := range sel.filter(changes) {
			_, moved := now[c.Path]
			if moved || c.New != base[c.Path] { // otherwise it is prepare's work, or the user's
				set(&next, c.Path, c.New)
			}
		}
		from = commit.OID
		add(next)
	}
	last := branchCommit{message: "Changes of agentspec run " + run.Name, time: time.Now().Unix(), tree: run.Result}
	ends := map[string]store.Entry{}
	for path := range now {
		ends[path] = original[path]
	}
	for _, c := range chosen {
		ends[c.Path] = c.New
	}
	for _, path := range slices.Sorted(maps.Keys(ends)) {
		set(&last, path, ends[path])
	}
	add(last)
	return commits, nil
}

// importCommits gives git the bytes themselves, so that no filter or attribute changes them.
func importCommits(ctx context.Context, run *state.Run, user git.Git, ref string, commits []branchCommit) error {
	who, _ := user.Line(ctx, "var", "GIT_COMMITTER_IDENT")
	who, _, _ = strings.Cut(who, ">")
	if who == "" {
		who = "agent <agent@sandbox.invalid"
	}
	blobs, err := run.Store().Reader(ctx)
	if err != nil {
		return err
	}
	defer blobs.Close()
	_, err = store.Import(ctx, user, nil, func(w store.Writer) error {
		for i, s := range commits {
			sizes, err := run.Store().Sizes(ctx, s.changes)
			if err != nil {
				return err
			}
			header := store.Header{Ref: ref, Who: who + ">", Time: max(s.time, 0), Message: plainMessage(s.message)}
			if i == 0 {
				header.Parent = store.OID(run.Head)
			}
			w.Begin(header)
			for _, c := range store.DeletionsFirst(s.changes) {
				path := string(run.Prefix) + c.Path
				if sizes[c.New.OID] < 0 || c.New.Mode == store.Absent {
					w.Set(path, c.New) // only the user's repository has it
				} else if err := w.Copy(path, c.New, sizes[c.New.OID], blobs); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return err
}

// plainMessage spells out what a terminal would act on.
func plainMessage(message string) string {
	lines := strings.Split(strings.TrimSpace(message), "\n")
	for i := range lines {
		lines[i] = text.Escape(lines[i])
	}
	return strings.Join(lines, "\n") + "\n"
}
