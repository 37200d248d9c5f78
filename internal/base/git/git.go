// Package git runs the real git, either on the user's repository with the
// user's configuration, or on one of agentspec's own with none.
//
// Every git is told which repository it works on, since a clone can hold a directory that looks like
// one. No git has a transport, a hook or a file system monitor, through which a repository could run a command.
package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/program"
	"github.com/agentspec/agentspec/internal/base/text"
)

// Git is git, bound to a repository, a directory and an environment.
type Git struct {
	dir      string
	env      []string
	settings []setting
}

// A setting is a key of git's configuration, with a value that no file can change.
type setting struct{ key, value string }

// hooksOff is apart from the others because [Discover] must learn where the hooks really are.
var hooksOff = setting{"core.hooksPath", os.DevNull}

// safeSettings are the settings with which a repository runs nothing and contacts nobody.
var safeSettings = []setting{
	hooksOff,
	{"core.fsmonitor", "false"},
	{"safe.bareRepository", "explicit"},
	{"lfs.url", "file://" + os.DevNull}, // git-lfs has transports of its own, and would take its server from the clone
}

// noTransport allows no protocol. A partial clone would otherwise fetch a missing object, with a command from its configuration.
var noTransport = []string{"GIT_ALLOW_PROTOCOL=", "GIT_NO_LAZY_FETCH=1", "GIT_TERMINAL_PROMPT=0"}

// redirections would point git at another repository than the one that it is given. Hooks are run with some of them set.
var redirections = []string{
	"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX",
	"GIT_CEILING_DIRECTORIES", "GIT_LITERAL_PATHSPECS", "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS",
}

func userEnv(more ...string) []string {
	env := slices.DeleteFunc(program.UserEnv("GIT_OPTIONAL_LOCKS=0"), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(redirections, name)
	})
	return append(env, more...)
}

// User returns git with the user's configuration, at the top of the work tree.
// Outside any repository, it can only read that configuration.
func (r Repo) User() Git {
	if r.Top == "" {
		return Git{dir: "/", env: userEnv("GIT_DIR=" + os.DevNull), settings: safeSettings}
	}
	return Git{env: userEnv(), settings: safeSettings}.With(r.GitDir, r.Top)
}

// Private returns git for a repository that agentspec made and no sandbox has
// touched. Nothing of the user's or the system's configuration applies.
func Private(gitDir string) Git {
	return Git{dir: gitDir, settings: safeSettings, env: program.BareEnv(
		"LC_ALL=C", "GIT_DIR="+gitDir, "GIT_FLUSH=1",
		"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_ATTR_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=agentspec", "GIT_AUTHOR_EMAIL=agentspec@localhost",
		"GIT_COMMITTER_NAME=agentspec", "GIT_COMMITTER_EMAIL=agentspec@localhost",
	)}
}

// With returns g for another git directory and work tree.
func (g Git) With(gitDir, workTree string) Git {
	return g.WithEnv("GIT_DIR="+gitDir, "GIT_WORK_TREE="+workTree).In(workTree)
}

// WithIndex returns g with another index.
func (g Git) WithIndex(file string) Git { return g.WithEnv("GIT_INDEX_FILE=" + file) }

// WithScratchIndex returns g with another index, which is one plain file whatever the user's own is like.
func (g Git) WithScratchIndex(file string) Git {
	for _, key := range []string{"core.sparseCheckout", "index.sparse", "core.splitIndex", "core.ignoreStat", "core.untrackedCache"} {
		g = g.WithSetting(key, "false")
	}
	return g.WithIndex(file)
}

// WithEnv returns g with more variables, each as NAME=VALUE.
func (g Git) WithEnv(more ...string) Git {
	g.env = slices.Concat(g.env, more)
	return g
}

// WithSetting returns g with a value for a key of its configuration, whatever the files say.
func (g Git) WithSetting(key, value string) Git {
	g.settings = append(slices.Clip(g.settings), setting{key, value})
	return g
}

// In returns g in another directory of its work tree.
func (g Git) In(dir string) Git {
	g.dir = dir
	return g
}

// Init makes an empty repository by hand, which is quicker than git init and
// copies no hooks. config is appended to its core section.
func Init(gitDir, objectFormat, branch, config string) error {
	head := "[core]\n\trepositoryformatversion = 0\n"
	if objectFormat != "sha1" {
		head = "[extensions]\n\tobjectformat = " + objectFormat + "\n[core]\n\trepositoryformatversion = 1\n"
	}
	for _, dir := range []string{"objects/pack", "refs/heads", "info"} {
		if err := os.MkdirAll(filepath.Join(gitDir, dir), 0o755); err != nil {
			return err
		}
	}
	if err := os.WriteFile(filepath.Join(gitDir, "HEAD"), []byte("ref: refs/heads/"+branch+"\n"), 0o644); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(gitDir, "config"), []byte(head+config), 0o644)
}

// A Process is a git command whose failure says what git said.
type Process struct {
	*exec.Cmd
	name   string
	stderr bytes.Buffer
}

// Command prepares a git command.
func (g Git) Command(ctx context.Context, args ...string) *Process {
	p := &Process{name: args[0]}
	p.Cmd = program.Context{Dir: g.dir, Env: slices.Concat(g.env, noTransport, g.settingsEnv())}.Command(ctx, "git", args...)
	p.Stderr = &p.stderr
	p.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Ctrl-C is for agentspec to act on
	return p
}

// settingsEnv gives git the settings as variables, after any that the user's own environment has in that form.
// Unlike -c, a variable takes a key that holds "=", as the name of a filter may.
func (g Git) settingsEnv() (env []string) {
	count := 0
	for _, variable := range g.env {
		if value, ok := strings.CutPrefix(variable, "GIT_CONFIG_COUNT="); ok {
			count, _ = strconv.Atoi(value) // git would refuse any other value
		}
	}
	for _, s := range g.settings {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", count, s.key),
			fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", count, s.value))
		count++
	}
	return append(env, fmt.Sprint("GIT_CONFIG_COUNT=", count))
}

// Explain adds what git printed, and a hint, to an error from starting p or waiting for it.
func (p *Process) Explain(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, exec.ErrNotFound) {
		return advice.Errorf("install git 2.32 or later", "git is not on the PATH")
	}
	said := strings.Join(strings.Fields(p.stderr.String()), " ")
	err = fmt.Errorf("git %s: %s (%w)", p.name, text.Clip(said, 600), err)
	switch {
	case strings.Contains(said, "promisor") || strings.Contains(said, "lazy fetch"):
		return advice.Wrap(err, "this is a partial clone, and agentspec fetches nothing into it; "+
			"get the missing files first, with  git diff --stat REV  or all of them with  git fetch --refetch --no-filter")
	case strings.Contains(said, "git-lfs"):
		return advice.Wrap(err,
			"agentspec fetches nothing into your repository; get the missing files first, with  git lfs fetch origin REV")
	}
	return err
}

// Output runs git and returns what it printed, even if it failed.
func (g Git) Output(ctx context.Context, stdin io.Reader, args ...string) (string, error) {
	p := g.Command(ctx, args...)
	p.Stdin = stdin
	out, err := p.Output()
	return string(out), p.Explain(err)
}

// Line runs git and returns the one line that it printed.
func (g Git) Line(ctx context.Context, args ...string) (string, error) {
	out, err := g.Output(ctx, nil, args...)
	return strings.TrimSuffix(out, "\n"), err
}

// List runs git and splits its output at NULs.
func (g Git) List(ctx context.Context, args ...string) ([]string, error) {
	return g.ListFrom(ctx, nil, args...)
}

// ListFrom is [Git.List] for a command that has an input.
func (g Git) ListFrom(ctx context.Context, stdin io.Reader, args ...string) ([]string, error) {
	out, err := g.Output(ctx, stdin, args...)
	if out == "" {
		return nil, err
	}
	return strings.Split(strings.TrimSuffix(out, "\x00"), "\x00"), err
}

// Status returns git's exit status from an error, or -1 if it has none.
func Status(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return -1
}
