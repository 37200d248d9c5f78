package runner

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A step is one commit of a branch.
type step struct {
	message string
	time    int64
	tree    store.OID // that its changes lead to
	changes []store.Change
}

// branch writes the selected changes to a new branch of the user's repository. The work tree and the index are not touched.
// The run's caches are not kept: its work is only on offer until someone merges the branch.
func (run *Run) branch(ctx context.Context, sel Selection) (result ApplyResult, err error) {
	rec, ref := &run.record, "refs/heads/"+sel.Branch
	repo, err := git.Discover(ctx, run.tree())
	if err != nil {
		return result, err
	}
	if repo.Top == "" {
		return result, advice.Errorf("apply it without --branch", "%s is not in a git repository", run.tree())
	}
	user := repo.User().In(run.tree())
	if _, err := user.Line(ctx, "check-ref-format", ref); err != nil || strings.HasPrefix(sel.Branch, "-") || sel.Branch == "HEAD" {
		return result, advice.Errorf("choose one such as agent/"+rec.Name, "%q cannot be a branch's name", sel.Branch)
	}
	if _, err := user.Line(ctx, "rev-parse", "--quiet", "--verify", ref); err == nil {
		return result, advice.Errorf("name a new one", "there is a branch %s already", sel.Branch)
	}
	all, err := run.store().Changes(ctx, rec.Baseline, rec.Result)
	chosen := sel.filter(all)
	result.Left = len(all) - len(chosen)
	if err != nil || len(chosen) == 0 {
		return result, err
	}
	original, err := run.original(ctx, user)
	if err != nil {
		return result, err
	}
	base, err := run.store().Files(ctx, rec.Baseline)
	if err != nil {
		return result, err
	}
	steps, err := run.steps(ctx, sel, chosen, original, base)
	if err != nil {
		return result, err
	}
	result.Changes, err = run.marked(ctx, rec.Result, chosen)
	if err != nil {
		return result, err
	}
	var marked MarkedError
	marked.add(result.Changes, sel)
	for _, s := range steps {
		changes, err := run.marked(ctx, s.tree, against(base, s.changes))
		if err != nil {
			return result, err
		}
		marked.add(changes, sel)
	}
	if len(marked.Changes) > 0 {
		return ApplyResult{}, &marked
	}
	result.Commits = len(steps)
	result.Unshown = unshown(steps, chosen, original, base)
	if sel.DryRun {
		return result, nil
	}
	if err := run.importSteps(ctx, user, ref, steps); err != nil || result.Left > 0 {
		return result, err
	}
	rec.Branched = rec.Result
	if !run.live() {
		rec.State = Applied
	}
	return result, run.save()
}

// against returns changes to the same versions from the baseline, which is what the user knows the files to hold.
func against(base map[string]store.Entry, changes []store.Change) []store.Change {
	fromBase := slices.Clone(changes)
	for i, c := range changes {
		fromBase[i].Old = base[c.Path]
	}
	return fromBase
}

// unshown lists the files of which the steps hold a version that the user neither had nor was shown.
func unshown(steps []step, chosen []store.Change, original, base map[string]store.Entry) []string {
	shown := map[string]store.OID{}
	for _, c := range chosen {
		shown[c.Path] = c.New.OID
	}
	paths := map[string]bool{}
	for _, s := range steps {
		for _, c := range s.changes {
			known := []store.OID{shown[c.Path], original[c.Path].OID, base[c.Path].OID}
			if c.New.Mode != store.Absent && !slices.Contains(known, c.New.OID) {
				paths[c.Path] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(paths))
}

// original returns the files of the commit that the branch starts from, within the workspace.
func (run *Run) original(ctx context.Context, user git.Git) (map[string]store.Entry, error) {
	if run.record.Head == "" {
		return nil, nil
	}
	files, err := store.FilesOf(ctx, user, store.OID(run.record.Head))
	return files, advice.Wrap(err, "the commit that the run started from is gone; apply it without --branch")
}

// steps returns the branch's commits: what the user had not committed of the changed
// files, each of the agent's commits, and whatever it then takes to end at the result.
func (run *Run) steps(ctx context.Context, sel Selection, chosen []store.Change, original, base map[string]store.Entry) ([]step, error) {
	rec, s := run.record, run.store()
	var steps []step
	now := map[string]store.Entry{} // where the branch differs from the original
	set := func(to *step, path string, e store.Entry) {
		old, moved := now[path]
		if !moved {
			old = original[path]
		}
		if old != e {
			now[path], to.changes = e, append(to.changes, store.Change{Path: path, Old: old, New: e})
		}
	}
	add := func(s step) {
		if len(s.changes) > 0 {
			steps = append(steps, s)
		}
	}
	first := step{message: "Uncommitted changes at the start of the run", time: rec.Started.Unix(), tree: rec.Baseline}
	for _, c := range chosen {
		set(&first, c.Path, c.Old)
	}
	add(first)
	from := rec.Origin
	for _, commit := range rec.Commits {
		changes, err := s.Changes(ctx, from, commit.OID)
		if err != nil {
			return nil, err
		}
		next := step{message: commit.Message, time: commit.Time, tree: commit.OID}
		for _, c := range sel.filter(changes) {
			if _, moved := now[c.Path]; moved || c.New != base[c.Path] { // otherwise it is prepare's work, or the user's
				set(&next, c.Path, c.New)
			}
		}
		from = commit.OID
		add(next)
	}
	last, ends := step{message: "Changes of agentspec run " + rec.Name, time: time.Now().Unix(), tree: rec.Result}, map[string]store.Entry{}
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
	return steps, nil
}

// importSteps gives git the bytes themselves, so that no filter or attribute changes them.
func (run *Run) importSteps(ctx context.Context, user git.Git, ref string, steps []step) error {
	who, _ := user.Line(ctx, "var", "GIT_COMMITTER_IDENT")
	if who, _, _ = strings.Cut(who, ">"); who == "" {
		who = "agent <agent@sandbox.invalid"
	}
	blobs, err := run.store().Reader(ctx)
	if err != nil {
		return err
	}
	defer blobs.Close()
	_, err = store.Import(ctx, user, nil, func(w store.Writer) error {
		for i, s := range steps {
			sizes, err := run.store().Sizes(ctx, s.changes)
			if err != nil {
				return err
			}
			header := store.Header{Ref: ref, Who: who + ">", Time: max(s.time, 0), Message: plainMessage(s.message)}
			if i == 0 {
				header.Parent = store.OID(run.record.Head)
			}
			w.Begin(header)
			for _, c := range store.DeletionsFirst(s.changes) {
				if path := string(run.record.Prefix) + c.Path; sizes[c.New.OID] < 0 || c.New.Mode == store.Absent {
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
