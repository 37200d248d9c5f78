package spec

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
	"github.com/agentspec/agentspec/internal/host/exposure"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

const maxMounts = 256

type mountFields struct {
	Source string
	Mode   plan.Mode
}

// mounts makes those checks of the mounts that do not depend on the host.
func (c *checker) mounts(f diag.Field, fields map[string]mountFields) []plan.Mount {
	if len(fields) > maxMounts {
		c.report(c.src.AtLabel(f, fmt.Sprintf("there are more than %d mounts", maxMounts),
			"mount a directory that holds several of them"))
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
		if refusal := exposure.Spelling(m.Source, m.Mode); refusal.Refuses() {
			c.report(RefuseMount(c.src, m, refusal))
		}
		mounts = append(mounts, m)
	}
	SortMounts(mounts)
	return mounts
}

// SortMounts puts mounts in the order that a Plan has them in.
func SortMounts(mounts []plan.Mount) {
	slices.SortFunc(mounts, func(a, b plan.Mount) int { return strings.Compare(a.Path, b.Path) })
}

// RefuseMount places a refusal at the source of a mount.
func RefuseMount(src *diag.Source, m plan.Mount, refusal exposure.Refusal) diag.Diagnostic {
	return src.AtValue(m.Field.Key("source"), fmt.Sprintf("cannot mount %q: %s", m.Source, refusal.Problem), refusal.Hint)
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
	"/home", inside.SecretsDir, "/etc/passwd", "/etc/group", "/etc/hosts", "/etc/resolv.conf", "/etc/nsswitch.conf",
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
