package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/treepath"
	"github.com/agentspec/agentspec/runner/internal/store"
)

const ignoreFile = ".gitignore"

// A listing is the files that a sandbox may see, before the spec's excludes.
type listing struct {
	Source
	store store.Store
	began time.Time

	found          []file
	trackedIgnored []string
	rules          []Rules
}

// list returns a baseline that has only its rules yet, and its files in order.
func list(ctx context.Context, src Source, s store.Store) (*Baseline, []file, error) {
	if src.parent != nil {
		return src.parent.list(src)
	}
	l := listing{Source: src, store: s, began: time.Now()}
	if err := l.add(ctx, "", src.Repo); err != nil {
		return nil, nil, fmt.Errorf("cannot list the workspace's files: %w", err)
	}
	b := &Baseline{
		Version: baselineVersion, Rules: l.rules,
		Exclude: Rules{Global: []byte(strings.Join(src.Spec.Exclude, "\n")), IgnoreCase: l.rules[len(l.rules)-1].IgnoreCase},
	}
	files := l.found
	byPath := func(a, b file) int { return strings.Compare(a.path, b.path) }
	if !slices.IsSortedFunc(files, byPath) {
		slices.SortFunc(files, byPath)
	}
	files = slices.CompactFunc(files, func(a, b file) bool { return a.path == b.path })
	files, err := dropIgnored(ctx, b.Exclude, s, files)
	if len(files) > maxFiles {
		const hint = "leave some out with  workspace: exclude: [...]"
		return nil, nil, advice.Errorf(hint, "the workspace has more than %d files", maxFiles)
	}
	m := manifest{files: files}
	b.TrackedIgnored = slices.DeleteFunc(l.trackedIgnored, func(p string) bool { return !m.has(p) })
	return b, files, err
}

// dropIgnored drops the files that rules ignore.
func dropIgnored(ctx context.Context, rules Rules, s store.Store, files []file) ([]file, error) {
	if len(rules.Files)+len(rules.Global) == 0 {
		return files, nil
	}
	m := matcher{Rules: rules, scratch: string(s)}
	defer m.close()
	ignored, err := m.ignored(ctx, pathsOf(files))
	kept := files[:0]
	for i := range ignored {
		if !ignored[i] {
			kept = append(kept, files[i])
		}
	}
	return kept, err
}

// add lists the directory dir ("" or "sub/") by the rules of its own repository.
func (l *listing) add(ctx context.Context, dir string, repo git.Repo) error {
	abs := filepath.Join(l.Dir, dir)
	g := repo.User().In(abs)
	if repo.Top == "" {
		g = g.With(string(l.store), abs) // An empty repository lets git apply the .gitignore files.
	} else if l.Checkout != nil {
		g = l.Checkout.git
	}
	var tagged, trackedIgnored []string
	var rules Rules
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		// A .gitignore that ignores itself is a rule all the same, so all are listed.
		tagged, err = g.List(groupCtx, "ls-files", "-z", "-t", "--cached", "--others",
			"--exclude-standard", "--exclude=!"+ignoreFile)
		return err
	})
	group.Go(func() (err error) {
		trackedIgnored, err = g.List(groupCtx, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
		return err
	})
	group.Go(func() (err error) {
		rules, err = outerRules(groupCtx, g, repo, abs)
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	rules.Dir = treepath.Path(dir)
	for _, p := range slices.Compact(trackedIgnored) {
		l.trackedIgnored = append(l.trackedIgnored, dir+p)
	}
	// Git has listed every untracked .gitignore, so the rules are applied to those afterwards.
	mayBeIgnored := map[string]bool{}
	files := make([]file, len(tagged))
	for i, line := range tagged {
		name := strings.TrimSuffix(line[2:], "/")
		files[i].path = dir + name
		if line[0] == '?' && slices.Contains(strings.Split(name, "/"), ignoreFile) {
			mayBeIgnored[files[i].path] = true
		}
	}
	if err := l.stat(files); err != nil {
		return err
	}
	var unchecked []file
	var nested []string
	kept := files[:0]
	for _, f := range files {
		switch {
		case f.mode.IsDir():
			nested = append(nested, f.path)
		case f.mode&fs.ModeIrregular != 0: // The file is deleted, special, or outside a sparse checkout.
		case len(mayBeIgnored) > 0 && mayBeIgnored[f.path]:
			unchecked = append(unchecked, f)
		default:
			kept = append(kept, f)
		}
		if f.mode.IsRegular() && strings.HasSuffix(f.path, ignoreFile) && path.Base(f.path) == ignoreFile {
			data, err := readRules(filepath.Join(l.files(), f.path))
			if err != nil {
				return err
			}
			rules.Files[rules.Prefix+treepath.Path(f.path[len(dir):])] = data
		}
	}
	if l.found == nil {
		l.found = kept
	} else {
		l.found = append(l.found, kept...)
	}
	for _, p := range nested {
		if err := l.addRepository(ctx, p); err != nil {
			return err
		}
	}
	unchecked, err := dropIgnored(ctx, rules, l.store, unchecked)
	l.rules = append(l.rules, rules)
	l.found = append(l.found, unchecked...)
	return err
}

// addRepository lists a submodule or a nested clone, which git shows as one entry.
func (l *listing) addRepository(ctx context.Context, p string) error {
	if l.Checkout != nil {
		return nil
	}
	abs := filepath.Join(l.Dir, p)
	repo, err := git.Discover(ctx, abs)
	if err != nil || repo.Top != abs {
		return err // It is a submodule that is not checked out, or a tracked file that has become a directory.
	}
	return l.add(ctx, p+"/", repo)
}

// outerRules reads the rules that lie outside dir: the user's, the repository's, and those of its parents.
func outerRules(ctx context.Context, g git.Git, repo git.Repo, dir string) (Rules, error) {
	rules := Rules{Files: map[treepath.Path][]byte{}}
	settings, err := g.List(ctx, "config", "-z", "--type=path", "--get-regexp", `^core\.(excludesfile|ignorecase)$`)
	if err != nil && git.Status(err) != 1 {
		return rules, err
	}
	global := filepath.Join(os.Getenv("HOME"), ".config", "git", "ignore")
	if xdg := os.Getenv("XDG_CONFIG_HOME"); xdg != "" {
		global = filepath.Join(xdg, "git", "ignore")
	}
	for _, s := range settings {
		if key, value, _ := strings.Cut(s, "\n"); key == "core.ignorecase" {
			rules.IgnoreCase = slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(value))
		} else {
			global = value
		}
	}
	top := dir
	if repo.Top != "" {
		top = repo.Top
	}
	if !filepath.IsAbs(global) {
		global = filepath.Join(top, global)
	}
	files := []string{global}
	if repo.Top != "" {
		files = append(files, filepath.Join(repo.CommonDir, "info", "exclude"))
	}
	for _, file := range files {
		data, err := readRules(fsutil.RealPath(file))
		if err != nil {
			return rules, err
		}
		if len(data) > 0 {
			rules.Global = append(append(rules.Global, data...), '\n')
		}
	}
	for at := dir; at != top && fsutil.Within(at, top); {
		rules.Prefix = treepath.Path(filepath.Base(at)) + "/" + rules.Prefix
		at = filepath.Dir(at)
		name, _ := filepath.Rel(top, filepath.Join(at, ignoreFile))
		rules.Files[treepath.Path(name)], err = readRules(filepath.Join(at, ignoreFile))
		if err != nil {
			return rules, err
		}
	}
	return rules, nil
}

// readRules reads a file of patterns, if it is there. Git only warns of one that
// it cannot read and goes on without it; here that would let ignored files in.
func readRules(file string) ([]byte, error) {
	data, err := fsutil.ReadRegular(file, 16<<20)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, fsutil.ErrNotRegular) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read ignore rules: %w", err)
	}
	return fsutil.Text(data), nil
}
