// Package program is the one doorway through which agentspec starts a program on the host.
//
// The current directory is usually a clone, which is hostile, and many programs take their
// configuration from where they start. So a program never inherits that directory or the
// environment: its caller chooses both in a [Context]. No program is looked for in a directory
// that PATH names by a relative path, neither here nor by the programs that are started.
package program

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/base/text"
)

// A Context is where a program runs and what it is given. The zero value is "/" with no variables.
type Context struct {
	Dir string   // Dir is an absolute path. Empty stands for "/", which is in no repository.
	Env []string // Env holds every variable that the program gets, as NAME=VALUE. Of two with one name, the later counts.

	// SecretArgs keeps the arguments out of the debug log, for a command that the user wrote.
	SecretArgs bool
}

// UserEnv returns the user's own variables, followed by more.
func UserEnv(more ...string) []string {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "PWD=") || strings.HasPrefix(variable, "OLDPWD=")
	})
	return append(env, more...)
}

// BareEnv returns the user's PATH alone, followed by more.
func BareEnv(more ...string) []string {
	return append([]string{"PATH=" + os.Getenv("PATH")}, more...)
}

// Command prepares a program, which is named as for [Find]. If there is none, starting it fails with [exec.ErrNotFound].
func (c Context) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	path, err := c.find(name)
	c.log(ctx, name, args)
	cmd := exec.CommandContext(ctx, cmp.Or(path, "/"), args...)
	cmd.Args[0] = name
	cmd.Err = err
	cmd.Dir = cmp.Or(c.Dir, "/")
	cmd.Env = make([]string, len(c.Env)) // A nil Env would stand for this process's own.
	for i, variable := range c.Env {
		if list, ok := strings.CutPrefix(variable, "PATH="); ok {
			variable = "PATH=" + strings.Join(absoluteDirs(list), ":")
		}
		cmd.Env[i] = variable
	}
	return cmd
}

func (c Context) log(ctx context.Context, name string, args []string) {
	shown := text.ShellLine(args)
	if c.SecretArgs {
		shown = "(not shown)"
	}
	debug.Logger(ctx).DebugContext(ctx, "start", "program", name, "args", shown, "dir", cmp.Or(c.Dir, "/"))
}

// Ask returns what one of the user's own tools says of its configuration. It runs outside any repository,
// whose files could make npm expand a variable of the host into the answer, or go fetch a toolchain.
func Ask(ctx context.Context, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	outside := Context{Env: UserEnv("GOTOOLCHAIN=local", "NPM_CONFIG_UPDATE_NOTIFIER=false")}
	out, err := outside.Command(ctx, name, args...).Output()
	return string(out), err
}

// Find returns the absolute path of a program, given by that path or by a name on the user's PATH.
func Find(name string) (string, error) { return Context{}.find(name) }

func (c Context) find(name string) (string, error) {
	if filepath.IsAbs(name) {
		return exec.LookPath(name)
	}
	if strings.Contains(name, "/") {
		return exec.LookPath(filepath.Join(cmp.Or(c.Dir, "/"), name))
	}
	for _, dir := range absoluteDirs(os.Getenv("PATH")) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	return "", &exec.Error{Name: name, Err: exec.ErrNotFound}
}

// absoluteDirs returns the absolute directories of a search path.
// If there are none it returns a path that holds nothing, since an empty PATH means the current directory.
func absoluteDirs(list string) []string {
	dirs := slices.DeleteFunc(filepath.SplitList(list), func(dir string) bool { return !filepath.IsAbs(dir) })
	if len(dirs) == 0 {
		return []string{os.DevNull}
	}
	return dirs
}
