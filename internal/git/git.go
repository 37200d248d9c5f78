// Package git runs the real git, either on the user's repository with the
// user's configuration, or on one of agentspec's own with none.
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
	"strings"
	"syscall"

	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/text"
)

// Git is git, bound to a directory and an environment.
type Git struct {
	dir string
	env []string
}

// redirections would point git at another repository than the directory's. Hooks are run with some of them set.
var redirections = []string{
	"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX",
	"GIT_CEILING_DIRECTORIES", "GIT_LITERAL_PATHSPECS", "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS",
}

// User returns git as the user would run it in dir. It is for reading.
func User(dir string) Git {
	env := slices.DeleteFunc(os.Environ(), func(e string) bool {
		name, _, _ := strings.Cut(e, "=")
		return slices.Contains(redirections, name)
	})
	return Git{dir, append(env, "GIT_OPTIONAL_LOCKS=0", "GIT_TERMINAL_PROMPT=0", "GIT_DISCOVERY_ACROSS_FILESYSTEM=1")}
}

// Private returns git for a repository that agentspec made and no sandbox has
// touched. Nothing of the user's or the system's configuration applies.
func Private(gitDir string) Git {
	return Git{gitDir, []string{
		"PATH=" + os.Getenv("PATH"), "LC_ALL=C", "GIT_DIR=" + gitDir, "GIT_FLUSH=1",
		"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_ATTR_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=agentspec", "GIT_AUTHOR_EMAIL=agentspec@localhost", "GIT_COMMITTER_NAME=agentspec", "GIT_COMMITTER_EMAIL=agentspec@localhost",
	}}
}

// With returns g for another git directory and work tree.
func (g Git) With(gitDir, workTree string) Git {
	return Git{workTree, slices.Concat(g.env, []string{"GIT_DIR=" + gitDir, "GIT_WORK_TREE=" + workTree})}
}

// WithIndex returns g with another index.
func (g Git) WithIndex(file string) Git {
	return Git{g.dir, append(slices.Clone(g.env), "GIT_INDEX_FILE="+file)}
}

// In returns g in another directory.
func (g Git) In(dir string) Git { return Git{dir, g.env} }

// Init makes an empty repository by hand, which is quicker than git init and
// copies no hooks. config is appended to its core section.
func Init(gitDir, objectFormat, branch, config string) error {
	head := "[core]\n\trepositoryformatversion = 0\n"
	if objectFormat != "sha1" {
		head = "[extensions]\n\tobjectformat = " + objectFormat + "\n[core]\n\trepositoryformatversion = 1\n"
	}
	var errs []error
	for _, dir := range []string{"objects/pack", "refs/heads", "info"} {
		errs = append(errs, os.MkdirAll(filepath.Join(gitDir, dir), 0o755))
	}
	return errors.Join(append(errs,
		os.WriteFile(filepath.Join(gitDir, "HEAD"), []byte("ref: refs/heads/"+branch+"\n"), 0o644),
		os.WriteFile(filepath.Join(gitDir, "config"), []byte(head+config), 0o644))...)
}

// A Process is a git command whose failure says what git said.
type Process struct {
	*exec.Cmd
	name   string
	stderr bytes.Buffer
}

// Command prepares a git command.
func (g Git) Command(ctx context.Context, args ...string) *Process {
	p := &Process{Cmd: exec.CommandContext(ctx, "git", append([]string{"-c", "core.fsmonitor=false"}, args...)...), name: args[0]}
	p.Dir, p.Env, p.Stderr = g.dir, g.env, &p.stderr
	p.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Ctrl-C is for agentspec to act on
	return p
}

// Explain words an error from starting or awaiting p.
func (p *Process) Explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, exec.ErrNotFound):
		return advice.Errorf("install git 2.32 or later", "git is not on the PATH")
	}
	return fmt.Errorf("git %s: %s (%w)", p.name, text.Clip(strings.Join(strings.Fields(p.stderr.String()), " "), 600), err)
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
	out, err := g.Output(ctx, nil, args...)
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
