package exposure

import (
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

const (
	narrower   = `mount only the directory that the agent needs, such as "~/datasets/small"`
	readOnly   = `use mode: "ro"`
	socketHint = "a socket gives whatever its server can do; mount only the files that the agent needs"
)

var (
	holdsHome      = Refusal{"it holds your home directory, and all your keys with it", narrower}
	holdsWorkspace = Refusal{
		"it holds the real workspace, ignored files included",
		`the sandbox already has a copy at /workspace; to add an ignored directory, mount just that, such as "./node_modules"`,
	}
	writesWorkspace = Refusal{"writes inside the real workspace would bypass review", `use mode: "ro", or a directory outside the workspace`}
)

// Spelling judges a mount's source as a spec writes it, which gives the same answer on every host.
func Spelling(source string, mode plan.Mode) Refusal {
	inWorkspace := !path.IsAbs(source) && !strings.HasPrefix(source, "~") && !fsutil.Within(source, "..")
	switch {
	case source == "":
		return Refusal{"the source is empty", narrower}
	case strings.ContainsFunc(source, unicode.IsControl):
		return Refusal{"the path holds a control character", "remove it"}
	case strings.HasPrefix(source, "$"):
		return Refusal{"variables are not expanded", `write "~/" for the home directory, and the rest in full`}
	case source == "/":
		return Refusal{"it is the whole machine", narrower}
	case source == "~" || strings.HasPrefix(source, "~/") && strings.Trim(source[1:], "./") == "":
		return holdsHome
	case strings.HasPrefix(source, "~") && !strings.HasPrefix(source, "~/"):
		return Refusal{"only your own home directory can be written with ~", "give the full path"}
	case !path.IsAbs(source) && path.Base(source) == ".." || source == ".":
		return holdsWorkspace
	case inWorkspace && mode != plan.ReadOnly:
		return writesWorkspace
	}
	return wellKnown(source, "~", mode, fsutil.Within)
}

// socketHomes are where a host's services listen. The sandbox may have none of
// them, nothing in them and nothing that holds them.
var socketHomes = []string{
	"/run", "/var/run", "/tmp/.X11-unix", "/private/var/run", "/private/tmp/.X11-unix",
	"~/.gnupg", "~/.docker/run", "~/.docker/desktop", "~/.orbstack", "~/.colima", "~/.lima", "~/.local/share/containers",
}

// systemDirs hold what the host runs.
var systemDirs = []string{"/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64", "/boot", "/private/etc", "/opt/homebrew"}

// InGitDir reports whether a path has an element that some disk takes for ".git".
func InGitDir(p string) bool { return slices.Contains(strings.Split(fsutil.Fold(p), "/"), ".git") }

// wellKnown judges a path by the well-known places that it touches. within says whether a path is a directory or lies below it.
func wellKnown(p, home string, mode plan.Mode, within func(path, dir string) bool) Refusal {
	if InGitDir(p) {
		return Refusal{"a .git directory holds tokens, stashes and hooks", "for this repository's commits, use  workspace: history: true"}
	}
	for _, kernel := range []string{"/proc", "/sys", "/dev"} {
		if within(p, kernel) && !strings.HasPrefix(p, "/dev/shm/") {
			return Refusal{kernel + " exposes the host's processes and devices", narrower}
		}
	}
	removable := fsutil.Within(path.Dir(p), "/run/media")
	for _, dir := range socketHomes {
		dir = strings.Replace(dir, "~", home, 1)
		if within(p, dir) && !removable || within(dir, p) {
			return Refusal{"the host's services keep their sockets there", socketHint}
		}
	}
	if strings.HasSuffix(p, ".sock") {
		return Refusal{"it is a socket", socketHint}
	}
	for _, system := range systemDirs {
		if mode != plan.ReadOnly && within(p, system) {
			return Refusal{"the host runs what is in " + system, readOnly}
		}
	}
	return Refusal{}
}
