package importer

import (
	"context"
	"encoding/csv"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agentspec/agentspec/compiler/internal/draft"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/lazy"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

type mountKind string

const (
	bind   mountKind = "bind"
	volume mountKind = "volume"
)

type mount struct {
	kind           mountKind
	source, target string // a bind's source is absolute, or starts with "~" or a reference
	readOnly       bool
}

// parseMount reads the value of Docker's --mount, whose keys come in any order.
func parseMount(s string) mount {
	reader := csv.NewReader(strings.NewReader(s))
	reader.LazyQuotes = true
	reader.TrimLeadingSpace = true
	fields, _ := reader.Read() // what is not understood has no target, and is noted for that
	m := mount{kind: volume}
	for _, field := range fields {
		key, value, _ := strings.Cut(field, "=")
		value = strings.TrimSpace(value)
		switch strings.ToLower(strings.TrimSpace(key)) {
		case "type":
			m.kind = mountKind(strings.ToLower(value))
		case "source", "src":
			m.source = value
		case "target", "dst", "destination":
			m.target = value
		case "readonly", "ro":
			m.readOnly = !strings.EqualFold(value, "false") && value != "0"
		}
	}
	return m
}

// parseVolume reads the value of Docker's --volume.
func parseVolume(s string) mount {
	parts := strings.SplitN(s, ":", 3)
	if len(parts) == 1 {
		return mount{kind: volume, target: s}
	}
	return mount{
		kind:     volume,
		source:   parts[0],
		target:   parts[1],
		readOnly: len(parts) == 3 && slices.Contains(strings.Split(parts[2], ","), "ro"),
	}
}

// addMount takes a mount whose relative source starts at dir.
func (im *importer) addMount(dir string, m mount) {
	// "${HOME}${USERPROFILE}" is the home directory on any system, and "${HOME}" may follow a directory that a loader put first.
	isHome := func(r reference) bool { return r.name == "HOME" || r.name == "USERPROFILE" }
	if refs := references(m.source); len(refs) > 0 && isHome(refs[0]) {
		_, rest, _ := strings.Cut(m.source, refs[0].String())
		m.source = "~" + replaceReferences(rest, func(r reference) string {
			if isHome(r) {
				return ""
			}
			return r.String()
		})
	}
	m.source = strings.ReplaceAll(m.source, `\`, "/")
	first, _ := utf8.DecodeRuneInString(m.source)
	if m.kind == volume && (strings.Contains(m.source, "/") || strings.ContainsRune(".~\ufdd0", first)) {
		m.kind = bind
	}
	if m.kind == bind && m.source != "" && !strings.ContainsRune("~\ufdd0", first) {
		m.source = resolve(dir, m.source)
	}
	if m.target != "" {
		m.target = path.Clean(m.target)
	}
	im.mounts = append(slices.DeleteFunc(im.mounts, func(old mount) bool { return old.target == m.target && m.target != "" }), m)
}

// sharesCode reports whether a mount is a writable directory of the workspace, of which the sandbox has its own copy.
func (im *importer) sharesCode(m mount) bool {
	info, err := os.Stat(m.source)
	return m.kind == bind && !m.readOnly && fsutil.Within(m.source, im.root) && err == nil && info.IsDir()
}

func (im *importer) holdsWorkspace(m mount) bool {
	return m.kind == bind && filepath.IsAbs(m.source) && m.source != "/" && fsutil.Within(im.root, m.source)
}

// moves finds the paths at which the container has the workspace or a part of it.
func (im *importer) moves() moves {
	found := moves{{im.root, inside.Workspace}}
	if im.alsoAt.from != "" {
		found = append(found, im.alsoAt)
	}
	for _, m := range im.mounts {
		if rel, _ := filepath.Rel(m.source, im.root); im.holdsWorkspace(m) {
			found = append(found, move{path.Join(m.target, rel), inside.Workspace})
			// The working directory may name the clone as most people call it, which this one is not.
			name, _, _ := strings.Cut(strings.TrimPrefix(im.workDir, m.target+"/"), "/")
			if rel != "." && !strings.Contains(rel, "/") && name != "" {
				found = append(found, move{path.Join(m.target, name), inside.Workspace})
			}
		} else if rel, _ := im.local(m.source); im.sharesCode(m) {
			found = append(found, move{m.target, path.Join(inside.Workspace, rel)})
		}
	}
	slices.SortStableFunc(found, func(a, b move) int { return len(b.from) - len(a.from) })
	return found
}

var containerHome = lazy.Regexp(`^(/root|/home/[^/]+)/`)

// target returns a mount's path in the sandbox, whose home is not the container's.
func (im *importer) target(m mount, moved moves) string {
	p := m.target
	if !im.sharesCode(m) {
		p = moved.apply(p)
	}
	home := containerHome().FindString(p)
	if home == "" || slices.ContainsFunc(im.env, func(v variable) bool { return strings.Contains(v.value, home) }) {
		return p
	}
	return "~/" + p[len(home):]
}

func (im *importer) writeMounts(ctx context.Context, moved moves) error {
	for _, m := range im.mounts {
		setting := fmt.Sprintf("mount of %s at %s", im.shownPath(m.source), m.target)
		target := im.target(m, moved)
		if m.source == "" || m.kind != bind {
			setting = fmt.Sprintf("%s at %s", m.kind, m.target)
		}
		switch {
		case m.target == "":
			im.omit("mount of "+m.source, refusal{reason: "it has no target"})
		case im.holdsWorkspace(m):
			if m.source != im.root || m.target != inside.Workspace {
				im.omit(setting, refusal{reason: "the sandbox has a copy of the workspace alone, at " + inside.Workspace})
			}
		case m.kind == "tmpfs", m.kind == volume && m.source == "":
			im.omit(setting, scratch)
		case m.kind == volume:
			im.writeCache(setting, target)
		case m.kind != bind:
			im.omit(setting, unknown)
		default:
			im.writeBind(ctx, setting, target, m)
		}
	}
	return ctx.Err()
}

func (im *importer) writeCache(setting, target string) {
	switch {
	case !im.checkLiteral(setting, target):
	case fsutil.Within(target, "/var/lib/docker"):
		im.omit(setting, engineData)
	case fsutil.Within(target, "/run"), fsutil.Within(target, "/var/run"):
		im.omit(setting, namespaces)
	case strings.Contains(target, "/.vscode-server"):
		im.omit(setting, forEditor)
	default:
		im.d.At("caches").Comment = "Kept between runs, as the container's volumes were."
		im.d.At("caches").Include(draft.Quote(target)).Origin = im.shown(setting)
	}
}

func (im *importer) writeBind(ctx context.Context, setting, target string, m mount) {
	source, within := im.local(m.source)
	if !within {
		source = im.relativeToParent(m.source)
	}
	mode := plan.ReadOnly
	if !m.readOnly && !within {
		mode = plan.ReadWrite
	}
	asMount := func(mode plan.Mode) string {
		return fmt.Sprintf("mounts: %q: {source: %q, mode: %q}", formatReferences(target), im.shownPath(source), mode)
	}
	info, err := os.Stat(m.source)
	refused, isRefused := im.forbiddenSource(m.source, within, asMount(plan.ReadOnly))
	if actual := fsutil.RealPath(m.source); !isRefused && err == nil && actual != m.source {
		refused, isRefused = im.forbiddenSource(actual, fsutil.Within(actual, im.root), asMount(plan.ReadOnly))
	}
	switch {
	case refused == dockerSocket && !strings.HasPrefix(m.source, "/var/lib/"):
		im.askForEngine(setting)
	case isRefused:
		im.omit(setting, refused)
	case !im.checkLiteral(setting, m.source+target):
	case within && target == path.Join(inside.Workspace, source), im.sharesCode(m):
		im.omit(setting, refusal{reason: "the sandbox has it below " + inside.Workspace + ", unless git ignores it"})
	case err != nil:
		im.omit(setting, refusal{"the source does not exist here", asMount(mode)})
	case !info.IsDir() && !info.Mode().IsRegular():
		im.omit(setting, refusal{reason: "a socket, pipe or device leads out of the sandbox"})
	case within && im.files.private(ctx, m.source):
		im.omit(setting, refusal{"git ignores it, so it may hold secrets", asMount(mode)})
	default:
		im.d.At("mounts").Comment = "Files of the host. Each user approves them once, with agentspec trust."
		f := im.d.At("mounts", target)
		f.Origin = im.shown(setting)
		f.At("source").Set(source)
		f.At("mode").Set(string(mode))
		if !m.readOnly && within {
			f.Remark = "was writable, but changes to the workspace go through the diff"
		}
	}
}

var (
	engineSocket = lazy.Regexp(`(docker|podman|containerd|crio)[^/]*\.sock|^/var/lib/(docker|containers)\b|docker_engine`)
	desktopFiles = lazy.Regexp(`\.X11-unix|\.Xauthority|wslg|wayland|pulse|/dbus`)
	sshFiles     = lazy.Regexp(`(^|/)\.ssh(/|$)|SSH_AUTH_SOCK|ssh-auth\.sock|ssh-agent`)
	loginFiles   = regexp.MustCompile(`/\.(aws|azure|kube|minikube|docker|gnupg|netrc|npmrc|pypirc|git-credentials|` +
		`config|claude|claude\.json|codex|gemini)(/|$)`)
	anyHome     = lazy.Regexp(`^~|^(/root|/home|/Users)(/|$)`)
	systemFiles = lazy.Regexp(`^/(etc|usr|lib|lib64|bin|sbin|boot|proc|sys|run|var/(run|lib|log))(/|$)|^/(var|tmp)?$`)
)

// forbiddenSource says why a source is never carried over, whatever the container does with it.
func (im *importer) forbiddenSource(source string, within bool, asMount string) (refusal, bool) {
	inHome := anyHome().MatchString(source) || im.Home != "" && (fsutil.Within(source, im.Home) || fsutil.Within(im.Home, source))
	if within {
		return refusal{}, false
	}
	// What lies beside the workspace is judged by its own name, not by where the clone happens to be.
	name := im.relativeToParent(formatReferences(source))
	switch {
	case engineSocket().MatchString(name):
		return dockerSocket, true
	case sshFiles().MatchString(name):
		return sshKeys, true
	case desktopFiles().MatchString(name):
		return desktop, true
	case fsutil.Within(name, "/dev"):
		return devices, true
	case name == "/etc/localtime" || name == "/etc/timezone":
		return refusal{"it is a file of the host's system", `env: TZ: "Europe/Paris"`}, true
	case systemFiles().MatchString(name):
		return refusal{"it is part of the host's system", "install what is needed in the image, or in  setup: run: [...]"}, true
	case loginFiles.MatchString(name):
		return refusal{
			"it holds your logins",
			`use the field aws, gcloud or git, or broker one narrow token:  secrets: NAME: broker: hosts: ["api.example.org"]`,
		}, true
	case inHome && (source == im.Home || path.Clean(source) == "~"):
		return refusal{"it is your whole home directory", "mount only the directory that the agent needs"}, true
	case inHome:
		return refusal{"it is in your home directory", "if it holds no secret,  " + asMount}, true
	}
	return refusal{}, false
}
