package git

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// A Repo is where a directory's repository keeps things. Outside git, only ObjectFormat is set.
type Repo struct {
	Top          string // the real path of the work tree
	GitDir       string // the git directory of this work tree
	CommonDir    string // the git directory that all linked work trees share
	Hooks        string // the hooks directory as configured, with its symlinks unresolved
	ObjectFormat string
}

// Discover finds the repository of dir, which is a real path. If there is a .git
// above it and git fails, that is an error: its ignore rules must not be skipped.
func Discover(ctx context.Context, dir string) (Repo, error) {
	top := Top(dir)
	if top == "" {
		return Repo{ObjectFormat: "sha1"}, nil
	}
	// Such a directory can arrive with a clone, and git would take its configuration and its revisions for the user's.
	for at := dir; at != top; at = filepath.Dir(at) {
		if hasEntry(at, "HEAD") && (hasEntry(at, "objects") || hasEntry(at, "commondir")) {
			return Repo{}, advice.Errorf("work in another directory, or remove its HEAD",
				"%s is laid out as a git directory, within the work tree %s", at, top)
		}
	}
	repo, err := describe(ctx, top)
	if err != nil {
		return Repo{}, advice.Wrap(err, "make  git status  work in "+dir+": without git, ignored files cannot be told apart")
	}
	return repo, nil
}

// describe asks git about the repository whose .git is in top. This is the only git that is not given its git
// directory, because git would then skip its check of the directory's owner. It may look in top alone.
func describe(ctx context.Context, top string) (Repo, error) {
	g := Git{dir: top, env: userEnv("GIT_CEILING_DIRECTORIES=" + filepath.Dir(top))}
	g.settings = slices.DeleteFunc(slices.Clone(safeSettings), func(s setting) bool { return s == hooksOff })
	out, err := g.Line(ctx, "rev-parse", "--show-object-format", "--show-cdup",
		"--absolute-git-dir", "--git-common-dir", "--git-path", "hooks")
	if err != nil {
		return Repo{}, err
	}
	lines := strings.Split(out, "\n")
	if len(lines) != 5 {
		return Repo{}, fmt.Errorf("git finds no work tree at %s", top)
	}
	repo := Repo{
		ObjectFormat: lines[0], Top: resolveFrom(top, lines[1]), GitDir: lines[2],
		CommonDir: fsutil.RealPath(resolveFrom(top, lines[3])), Hooks: resolveFrom(top, lines[4]),
	}
	// A git before 2.38 takes top itself for the git directory if the .git in it is none.
	if repo.GitDir == top {
		return Repo{}, fmt.Errorf("%s is laid out as a git directory", top)
	}
	return repo, nil
}

// Top returns the nearest directory that has a .git: dir, which is a real path, or one above it. With none it returns "".
func Top(dir string) string {
	for !hasEntry(dir, ".git") {
		if dir == filepath.Dir(dir) {
			return ""
		}
		dir = filepath.Dir(dir)
	}
	return dir
}

func hasEntry(dir, name string) bool {
	_, err := os.Lstat(filepath.Join(dir, name))
	return err == nil
}

// ConfigFiles lists the files that the repository's configuration comes from, or would if they existed.
func ConfigFiles(ctx context.Context, repo Repo) ([]string, error) {
	fields, err := repo.User().List(ctx, "config", "-z", "--list", "--show-origin")
	var files []string
	for pair := range slices.Chunk(fields, 2) {
		origin, isFile := strings.CutPrefix(pair[0], "file:")
		if !isFile {
			continue
		}
		origin = resolveFrom(repo.Top, origin)
		files = append(files, origin)
		key, value, _ := strings.Cut(pair[len(pair)-1], "\n")
		if strings.HasPrefix(key, "include") && strings.HasSuffix(key, ".path") {
			if rest, ok := strings.CutPrefix(value, "~/"); ok {
				value = filepath.Join(os.Getenv("HOME"), rest)
			}
			files = append(files, resolveFrom(filepath.Dir(origin), value))
		}
	}
	return slices.Compact(files), err
}

func resolveFrom(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
