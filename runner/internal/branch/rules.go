package branch

import (
	"context"
	"fmt"
	"io"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/internal/convert"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// maxRules bounds a .gitattributes.
const maxRules = 16 << 20

// adoptUsersRules makes the round convert by the user's .gitattributes files. They are those of the
// branch, with what the user had not committed of them, and without the agent's changes in any round.
func (r *Round) adoptUsersRules(ctx context.Context) (err error) {
	paths := slices.Sorted(maps.Keys(r.files))
	own, uncommitted, err := r.usersRuleFiles(ctx)
	if err != nil {
		return err
	}
	r.usersRules = func(ctx context.Context, p string) (string, error) {
		if e, ok := own[p]; ok {
			return r.rawRules(ctx, p, e)
		}
		return r.storedRules(ctx, p, r.tip[p])
	}
	r.convert = r.convert.By(r.usersRules)
	r.attributes, err = r.convert.Attributes(ctx, paths)
	if err != nil || len(uncommitted) == 0 {
		return err
	}

	// Uncommitted rules go on the branch if they bear on its files, which could not be checked out without them.
	onBranch := r.convert.By(func(ctx context.Context, p string) (string, error) { return r.storedRules(ctx, p, r.tip[p]) })
	without, err := onBranch.Attributes(ctx, paths)
	if err != nil {
		return err
	}
	for rules, f := range uncommitted {
		bears := slices.ContainsFunc(paths, func(p string) bool { return governs(rules, p) && without[p] != r.attributes[p] })
		if planned := r.files[rules]; bears && (planned == nil || planned.passing) {
			r.files[rules] = &file{start: f.start, end: f.start, first: true, committed: f.committed}
		}
	}
	return nil
}

// usersRuleFiles returns the raw .gitattributes files that count in the place of the branch's, and those of them that the user had not committed.
func (r *Round) usersRuleFiles(ctx context.Context) (own tree, uncommitted map[string]*file, err error) {
	own = tree{}
	uncommitted = map[string]*file{}
	for _, p := range r.ruleFiles() {
		if c, ok := r.earlier[p]; ok {
			if c.Old != c.New {
				own[p] = c.Old
			}
			continue
		}
		f, err := r.describe(ctx, p)
		if err != nil {
			return nil, nil, err
		}
		if r.files[p] != nil && f.start != f.end && r.userCommitted(ctx, p, f.end) {
			own[p] = f.end
			continue
		}
		if !f.start.Mode.IsFile() || f.start.OID == f.committed.OID {
			continue
		}
		same, err := r.sameRules(ctx, p, f.start, f.committed)
		if err != nil {
			return nil, nil, err
		}
		if !same {
			own[p] = f.start
			uncommitted[p] = f
		}
	}
	return own, uncommitted, nil
}

// ruleFiles lists each .gitattributes that the run has had.
func (r *Round) ruleFiles() []string {
	var paths []string
	add := func(all iter.Seq[string]) {
		for p := range all {
			if convert.IsAttributesFile(p) {
				paths = append(paths, p)
			}
		}
	}
	add(maps.Keys(r.history.baseline))
	add(maps.Keys(r.earlier))
	for _, period := range r.history.periods {
		add(maps.Keys(period.work))
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}

// userCommitted reports whether the user's HEAD has a raw .gitattributes. That makes it the user's, whoever wrote it.
func (r *Round) userCommitted(ctx context.Context, p string, raw store.Entry) bool {
	blob, err := r.user.Line(ctx, "rev-parse", "--quiet", "--verify", "HEAD:"+p)
	if err != nil || !raw.Mode.IsFile() {
		return false
	}
	same, _ := r.sameRules(ctx, p, raw, store.Entry{Mode: store.Regular, OID: store.OID(blob)})
	return same
}

// sameRules compares a raw .gitattributes with a stored one, apart from their line endings.
func (r *Round) sameRules(ctx context.Context, p string, raw, stored store.Entry) (bool, error) {
	a, err := r.rawRules(ctx, p, raw)
	if err != nil {
		return false, err
	}
	b, err := r.storedRules(ctx, p, stored)
	return strings.ReplaceAll(a, "\r\n", "\n") == strings.ReplaceAll(b, "\r\n", "\n"), err
}

func (r *Round) rawRules(ctx context.Context, p string, e store.Entry) (string, error) {
	return readRules(ctx, git.Private(string(r.objects.scratch)), p, e)
}

func (r *Round) storedRules(ctx context.Context, p string, e store.Entry) (string, error) {
	return readRules(ctx, r.staging, p, e)
}

func readRules(ctx context.Context, g git.Git, p string, e store.Entry) (string, error) {
	if !e.Mode.IsFile() { // Git follows no symlink to its rules.
		return "", nil
	}
	var rules []byte
	err := pipe(g.Command(ctx, "cat-file", "blob", string(e.OID)), func(content io.Reader) (err error) {
		rules, err = fsutil.ReadAll(content, maxRules)
		return err
	})
	if err != nil {
		return "", fmt.Errorf("cannot read %s: %w", text.Name(p), err)
	}
	return string(rules), nil
}

// governs reports whether a .gitattributes can bear on a file.
func governs(rules, file string) bool {
	dir, _ := path.Split(rules)
	return strings.HasPrefix(file, dir)
}

// checkWorkTreeFilters refuses a file that has a filter in the user's work tree and would not pass through it here.
// The user may have begun to encrypt it since the run started.
func (r *Round) checkWorkTreeFilters(ctx context.Context) error {
	paths := slices.Sorted(maps.Keys(r.files))
	inWorkTree, err := convert.AttributesIn(ctx, r.user, paths)
	if err != nil {
		return err
	}
	for _, p := range paths {
		if name := inWorkTree[p].Filter; name != "" && name != r.attributes[p].Filter && r.commitsContent(p) {
			const hint = "commit that .gitattributes; then rebase the branch on it, or for a new branch resume the run with your changes"
			return advice.Errorf(hint, "nothing was committed: your work tree gives %s the filter %s, and the branch would not",
				text.Name(r.inWorkspace(p)), text.Name(name))
		}
	}
	return nil
}

// commitsContent reports whether the round does more to a file than delete it.
func (r *Round) commitsContent(p string) bool {
	f := r.files[p]
	uncommitted := f.first && f.start.Mode.IsFile() && f.start.OID != f.committed.OID
	return uncommitted || f.end.Mode.IsFile() || slices.ContainsFunc(r.steps, func(s step) bool { return s.versions[p].Mode.IsFile() })
}
