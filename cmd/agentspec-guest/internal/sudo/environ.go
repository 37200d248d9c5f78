package sudo

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// RootHome is root's home directory.
const RootHome = "/root"

// grantFile is there if the run has sudo. It decides nothing, and only names the variables that root gets without -E.
const grantFile = inside.GuestDir + "/sudo-variables"

// Grant tells [Main] that there is a server, and that the variables which env names are the run's own.
func Grant(env []string) error {
	names := []string{"TERM", "COLORTERM", "TZ", "LANGUAGE", "LC_ALL"}
	for _, e := range env {
		names = append(names, nameOf(e))
	}
	if err := fsutil.RemoveAll(grantFile); err != nil {
		return err
	}
	return fsutil.Create(grantFile, strings.NewReader(strings.Join(names, "\n")), 0o644)
}

func nameOf(variable string) string {
	name, _, _ := strings.Cut(variable, "=")
	return name
}

// Variable returns the value that env has for a name, or "".
func Variable(env []string, name string) string {
	for _, e := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(e, name+"="); ok {
			return value
		}
	}
	return ""
}

// SetVariable returns a copy of env with an assignment, in the place of any other to that name.
func SetVariable(env []string, assignment string) []string {
	others := slices.DeleteFunc(slices.Clone(env), func(e string) bool { return nameOf(e) == nameOf(assignment) })
	return append(others, assignment)
}

// RootEnviron returns env as root needs it: with root's name and home, the system's programs, and what setup tells apt.
func RootEnviron(env []string) []string {
	path := filepath.SplitList(Variable(env, "PATH"))
	for _, dir := range []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"} {
		if !slices.Contains(path, dir) {
			path = append(path, dir)
		}
	}
	for _, e := range []string{"USER=root", "LOGNAME=root", "HOME=" + RootHome, "PATH=" + strings.Join(path, ":")} {
		env = SetVariable(env, e)
	}
	for _, e := range []string{"APT_CONFIG=" + inside.AptConfig, "DEBIAN_FRONTEND=noninteractive"} {
		if Variable(env, nameOf(e)) == "" {
			env = SetVariable(env, e)
		}
	}
	return env
}

// environ returns the command's variables. own are the caller's, and usual names those that it gets unasked.
func (o options) environ(own, usual []string) []string {
	env := slices.DeleteFunc(slices.Clone(own), func(e string) bool {
		return !o.keepAll && !slices.Contains(usual, nameOf(e)) && !slices.Contains(o.preserved, nameOf(e))
	})
	env = RootEnviron(env)
	further := []string{
		"SUDO_USER=" + Variable(own, "USER"), fmt.Sprint("SUDO_UID=", os.Getuid()), fmt.Sprint("SUDO_GID=", os.Getgid()),
	}
	if (o.keepAll || slices.Contains(o.preserved, "HOME")) && !o.setHome && !o.login {
		further = append(further, "HOME="+Variable(own, "HOME"))
	}
	for _, e := range append(further, o.assignments...) {
		env = SetVariable(env, e)
	}
	return env
}
