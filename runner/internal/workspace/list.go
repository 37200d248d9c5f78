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

	"golang.org/x/sync/errgroup"

	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/git"
	"github.com/agentspec/agentspec/runner/internal/store"
)

const ignoreFile = ".gitignore"

// A listing is the files that a sandbox may see, before the spec's excludes.
type listing struct {
	root    string // the real workspace
	store   store.Store
	scratch string

	files          []string
	trackedIgnored []string
	rules          []Rules
	isDir          map[string]bool // for parents: a real directory, reached through no symlink
}

// add lists the directory dir ("" or "sub/") by the rules of its own repository.
func (l *listing) add(ctx context.Context, dir string, repo git.Repo) error {
	abs := filepath.Join(l.root, dir)
	g := git.User(abs)
	if repo.Top == "" {
		g = g.With(string(l.store), abs) // an empty repository lets git apply the .gitignore files
	}
	var tagged, trackedIgnored []string
	var rules Rules
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		// A .gitignore that ignores itself is a rule all the same, so all are listed.
		tagged, err = g.List(groupCtx, "ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard", "--exclude=!"+ignoreFile)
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
	rules.Dir = dir
	for _, p := range slices.Compact(trackedIgnored) {
		l.trackedIgnored = append(l.trackedIgnored, dir+p)
	}

	var doubtful []string
	for _, line := range slices.Compact(tagged) { // a conflicted file is listed once for each side
		untracked, name := line[0] == '?', strings.TrimSuffix(line[2:], "/")
		p := dir + name
		if store.CheckPath(p) != nil || !l.realDir(path.Dir(p)) {
			continue
		}
		info, err := os.Lstat(filepath.Join(l.root, p))
		switch {
		case errors.Is(err, fs.ErrNotExist): // deleted, or outside a sparse checkout
		case err != nil:
			return err
		case info.IsDir():
			if err := l.addRepository(ctx, p); err != nil {
				return err
			}
		case store.ModeOf(info.Mode()) == store.Absent:
		case untracked && slices.Contains(strings.Split(name, "/"), ignoreFile):
			doubtful = append(doubtful, p)
		default:
			l.files = append(l.files, p)
		}
		if err == nil && path.Base(p) == ignoreFile && info.Mode().IsRegular() {
			if rules.Files[rules.Prefix+name], err = readRules(filepath.Join(l.root, p)); err != nil {
				return err
			}
		}
	}
	l.rules = append(l.rules, rules)
	m := matcher{Rules: rules, scratch: l.scratch}
	defer m.close()
	kept, err := m.keep(ctx, doubtful)
	l.files = append(l.files, kept...)
	return err
}

// addRepository lists a submodule or a nested clone, which git shows as one entry.
func (l *listing) addRepository(ctx context.Context, p string) error {
	abs := filepath.Join(l.root, p)
	repo, err := git.Discover(ctx, abs)
	if err != nil || repo.Top != abs {
		return err // not checked out, or a tracked file that has become a directory
	}
	return l.add(ctx, p+"/", repo)
}

func (l *listing) realDir(dir string) bool {
	ok, known := l.isDir[dir]
	if !known {
		info, err := os.Lstat(filepath.Join(l.root, dir))
		// Any other error is left for the file's own look-up to report.
		ok = l.realDir(path.Dir(dir)) && (err == nil && info.IsDir() || errors.Is(err, fs.ErrPermission))
		l.isDir[dir] = ok
	}
	return ok
}

// outerRules reads the rules that lie outside dir: the user's, the repository's, and those of its parents.
func outerRules(ctx context.Context, g git.Git, repo git.Repo, dir string) (Rules, error) {
	rules := Rules{Files: map[string][]byte{}}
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
		rules.Prefix, at = filepath.Base(at)+"/"+rules.Prefix, filepath.Dir(at)
		name, _ := filepath.Rel(top, filepath.Join(at, ignoreFile))
		if rules.Files[name], err = readRules(filepath.Join(at, ignoreFile)); err != nil {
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
