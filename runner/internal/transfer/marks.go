package transfer

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/runner/internal/risk"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
)

const maxNamedMarks = 20

// checkMarks keeps a copy from bringing into a work tree, unasked, what an apply would have marked.
func (s *staging) checkMarks(ctx context.Context, run *state.Run, target string, allow []string) error {
	tree := string(run.Tree)
	repo, err := git.Discover(ctx, filepath.Dir(target))
	if err != nil {
		return err
	}
	rules := risk.Rules{Tree: repo.Top}
	switch {
	case fsutil.Inside(tree, target):
		return advice.Errorf("copy to another path; to take the agent's changes, apply the run",
			"nothing was copied: %s holds the whole workspace", target)
	case fsutil.Within(target, tree):
		rules = risk.Rules{Tree: tree, Watched: run.Watched, Uses: run.Uses}
	case repo.Top == "" && git.Top(target) == target:
		rules.Tree = target
	case repo.Top == "":
		return nil
	}
	prefix, _ := filepath.Rel(rules.Tree, target) // Both are absolute.
	marks, err := s.riskMarks(ctx, rules, prefix)
	if err != nil {
		return err
	}
	if err := s.addSecretMarks(run, prefix, s.ignoredAt(ctx, repo, target), marks); err != nil {
		return err
	}
	maps.DeleteFunc(marks, func(p, _ string) bool {
		return slices.ContainsFunc(allow, func(dir string) bool { return fsutil.Within(filepath.Join(rules.Tree, p), fsutil.RealPath(dir)) })
	})
	if len(marks) == 0 {
		return nil
	}
	refusal := &advice.Error{
		Err:    errors.New("nothing was copied: it would put " + text.Count(len(marks), "marked file") + " in the work tree"),
		Option: advice.AllowCopy, Subject: text.Shell(target), Hint: "copy it outside the work tree and read it, or agree to that path",
	}
	for _, p := range slices.Sorted(maps.Keys(marks))[:min(len(marks), maxNamedMarks)] {
		refusal.Details = append(refusal.Details, text.Name(p)+": "+marks[p])
	}
	return refusal
}

// riskMarks judges the files as new ones at prefix in the tree of the rules.
func (s *staging) riskMarks(ctx context.Context, rules risk.Rules, prefix string) (map[string]string, error) {
	objects := store.Store(filepath.Join(filepath.Dir(s.top), "store"))
	if err := objects.Create("sha1"); err != nil {
		return nil, err
	}
	empty, err := objects.Commit(ctx, "", func(store.Writer) error { return nil })
	if err != nil {
		return nil, err
	}
	commit, err := objects.Commit(ctx, empty, func(w store.Writer) error {
		for _, file := range s.files {
			err := s.read(file, func(r io.Reader, info fs.FileInfo) error {
				return w.Put(path.Join(prefix, file), store.ModeOf(info.Mode()), info.Size(), r)
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	added, err := objects.Changes(ctx, empty, commit)
	if err != nil {
		return nil, err
	}
	return rules.Marks(ctx, objects, commit, added)
}

// ignoredAt returns those of the files that git would leave out, once they are at target. After a failure there are none.
func (s *staging) ignoredAt(ctx context.Context, repo git.Repo, target string) map[string]bool {
	if repo.Top == "" {
		return nil
	}
	var query strings.Builder
	for _, file := range s.files {
		query.WriteString(filepath.Join(target, file) + "\x00")
	}
	paths, _ := repo.User().ListFrom(ctx, strings.NewReader(query.String()), "check-ignore", "--stdin", "-z")
	ignored := map[string]bool{}
	for _, p := range paths {
		file, _ := filepath.Rel(target, p)
		ignored[file] = true
	}
	return ignored
}

// addSecretMarks marks the files that hold a value of an included file. No value of a secret is stored, so if the
// sandbox had one, it marks all that git could commit.
func (s *staging) addSecretMarks(run *state.Run, prefix string, ignored map[string]bool, marks map[string]string) error {
	included, err := run.Included()
	if err != nil {
		return err
	}
	var vault secret.Vault
	for _, f := range slices.Concat(included.Files, included.Earlier) {
		vault.Watch(string(f.Path), f.Data)
	}
	unknown := slices.DeleteFunc(slices.Clone(run.HandedOver), secret.IsWatchedName)
	needles := vault.Needles()
	for _, file := range s.files {
		finder := &secret.Finder{Needles: needles}
		if len(needles) > 0 {
			err := s.read(file, func(r io.Reader, _ fs.FileInfo) error {
				_, err := io.Copy(finder, io.MultiReader(strings.NewReader(file+"\x00"), r))
				return err
			})
			if err != nil {
				return err
			}
		}
		var reason string
		switch {
		case finder.Found != "":
			reason = "it holds the value of the secret " + finder.Found
		case len(unknown) > 0 && !ignored[file]:
			reason = "it may hold the value of " + text.Some(unknown) + ", and git would not ignore it"
		default:
			continue
		}
		p := path.Join(prefix, file)
		marks[p] = strings.TrimSuffix(reason+", and "+marks[p], ", and ")
	}
	return nil
}
