package specfile

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

const maxMounts = 256

type mountFields struct {
	Source string
	Mode   plan.Mode
}

// mounts checks all of the mounts that is the same on every host.
func (c *checker) mounts(f diag.Field, fields map[string]mountFields) []plan.Mount {
	if len(fields) > maxMounts {
		c.report(c.src.AtLabel(f, fmt.Sprintf("there are more than %d mounts", maxMounts), "mount a directory that holds several of them"))
		return nil
	}
	mounts := []plan.Mount{}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		m := plan.Mount{Path: cleanPath(key), Source: cleanPath(fields[key].Source), Mode: fields[key].Mode, Field: f.Key(key)}
		if problem, hint := badMountPath(m.Path); problem != "" {
			c.report(c.src.AtLabel(m.Field, fmt.Sprintf("cannot mount at %q: %s", key, problem), hint))
		} else if slices.ContainsFunc(mounts, func(other plan.Mount) bool { return other.Path == m.Path }) {
			c.report(c.src.AtLabel(m.Field, fmt.Sprintf("there are two mounts at %s", m.Path), "remove one"))
		}
		if problem, hint := badMountSource(m); problem != "" {
			c.report(refuseMount(c.src, m, problem, hint))
		}
		mounts = append(mounts, m)
	}
	sortMounts(mounts)
	return mounts
}

func sortMounts(mounts []plan.Mount) {
	slices.SortFunc(mounts, func(a, b plan.Mount) int { return strings.Compare(a.Path, b.Path) })
}

func refuseMount(src *diag.Source, m plan.Mount, problem, hint string) diag.Diagnostic {
	return src.AtValue(m.Field.Key("source"), fmt.Sprintf("cannot mount %q: %s", m.Source, problem), hint)
}

// cleanPath is path.Clean, but keeps a leading "~" or "./" apart from the rest.
func cleanPath(p string) string {
	if rest, ok := strings.CutPrefix(p, "~/"); ok {
		return strings.TrimSuffix("~/"+path.Clean("./"+rest), "/.")
	}
	if p == "" {
		return p
	}
	clean := path.Clean(p)
	if strings.HasPrefix(clean, "~") && !strings.HasPrefix(p, "~") {
		return "./" + clean
	}
	return clean
}

var guestFiles = append([]string{
	"/home", inside.SecretsDir, "/etc/passwd", "/etc/group", "/etc/hosts", "/etc/resolv.conf", "/etc/nsswitch.conf", "/etc/ld.so.preload",
}, inside.SystemBundles...)

const mountExample = `mounts: "/data": source: "~/datasets/small"`

func badMountPath(p string) (problem, hint string) {
	const elsewhere = `choose another path, such as "/data"`
	switch {
	case strings.ContainsFunc(p, unicode.IsControl):
		return "the path holds a control character", "remove it"
	case p == "/" || p == "~" || p == inside.Workspace:
		return "it would hide the sandbox's own files", elsewhere
	case !path.IsAbs(p) && !strings.HasPrefix(p, "~/") || fsutil.Within(p, "~/.."):
		return `a path in the sandbox starts with "/" or "~/"`, "for example:  " + mountExample
	}
	for _, own := range []string{"/proc", "/sys", "/dev", inside.GuestDir, inside.SecretsDir, inside.Workspace + "/.git"} {
		if fsutil.Within(p, own) {
			return own + " belongs to the sandbox", elsewhere
		}
	}
	// The guest writes to these, and must not do so on the host.
	if slices.ContainsFunc(guestFiles, func(file string) bool { return fsutil.Within(file, p) }) {
		return "agentspec sets it up for the sandbox", elsewhere
	}
	return "", ""
}

const narrower = `mount only the directory that the agent needs, such as "~/datasets/small"`

// badMountSource judges a source by its spelling alone.
func badMountSource(m plan.Mount) (problem, hint string) {
	inWorkspace := !path.IsAbs(m.Source) && !strings.HasPrefix(m.Source, "~") && !fsutil.Within(m.Source, "..")
	switch s := m.Source; {
	case s == "":
		return "the source is empty", narrower
	case strings.ContainsFunc(s, unicode.IsControl):
		return "the path holds a control character", "remove it"
	case strings.HasPrefix(s, "$"):
		return "variables are not expanded", `write "~/" for the home directory, and the rest in full`
	case s == "/":
		return "it is the whole machine", narrower
	case s == "~" || strings.HasPrefix(s, "~/") && strings.Trim(s[1:], "./") == "":
		return holdsHome, narrower
	case strings.HasPrefix(s, "~") && !strings.HasPrefix(s, "~/"):
		return "only your own home directory can be written with ~", "give the full path"
	case !path.IsAbs(s) && path.Base(s) == ".." || s == ".":
		return holdsWorkspace, workspaceHint
	case inWorkspace && m.Mode != plan.ReadOnly:
		return writesWorkspace, writesWorkspaceHint
	}
	return badPlace(m.Source, "~", m.Mode, fsutil.Within)
}

const (
	holdsHome           = "it holds your home directory, and all your keys with it"
	holdsWorkspace      = "it holds the real workspace, ignored files included"
	workspaceHint       = `the sandbox already has a copy at /workspace; to add an ignored directory, mount just that, such as "./node_modules"`
	writesWorkspace     = "writes inside the real workspace would bypass review"
	writesWorkspaceHint = `use mode: "ro", or a directory outside the workspace`
	socketHint          = "a socket gives whatever its server can do; mount only the files that the agent needs"
)

// socketHomes are where a host's services listen. The sandbox may have none of
// them, nothing in them and nothing that holds them.
var socketHomes = []string{
	"/run", "/var/run", "/tmp/.X11-unix", "/private/var/run", "/private/tmp/.X11-unix",
	"~/.gnupg", "~/.docker/run", "~/.docker/desktop", "~/.orbstack", "~/.colima", "~/.lima", "~/.local/share/containers",
}

// systemDirs hold what the host runs.
var systemDirs = []string{"/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64", "/boot", "/private/etc", "/opt/homebrew"}

// inGitDir reports whether a path has an element that some disk takes for ".git".
func inGitDir(p string) bool { return slices.Contains(strings.Split(fsutil.Fold(p), "/"), ".git") }

// badPlace judges a path by the well-known places that it touches. within says whether a path is a directory or lies below it.
func badPlace(p, home string, mode plan.Mode, within func(path, dir string) bool) (problem, hint string) {
	if inGitDir(p) {
		return "a .git directory holds tokens, stashes and hooks", "for this repository's commits, use  workspace: history: true"
	}
	for _, kernel := range []string{"/proc", "/sys", "/dev"} {
		if within(p, kernel) && !strings.HasPrefix(p, "/dev/shm/") {
			return kernel + " exposes the host's processes and devices", narrower
		}
	}
	removable := fsutil.Within(path.Dir(p), "/run/media")
	for _, dir := range socketHomes {
		dir = strings.Replace(dir, "~", home, 1)
		if within(p, dir) && !removable || within(dir, p) {
			return "the host's services keep their sockets there", socketHint
		}
	}
	if strings.HasSuffix(p, ".sock") {
		return "it is a socket", socketHint
	}
	for _, system := range systemDirs {
		if mode != plan.ReadOnly && within(p, system) {
			return "the host runs what is in " + system, `use mode: "ro"`
		}
	}
	return "", ""
}
