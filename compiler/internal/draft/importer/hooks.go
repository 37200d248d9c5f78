package importer

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/internal/draft"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/lazy"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// A hook is a lifecycle command, as a line for a shell.
type hook struct{ setting, line string }

// shellLine quotes a program's arguments. References stay outside the quotes, where the shell expands them.
func shellLine(args []string) string {
	var words []string
	for _, arg := range args {
		word := ""
		refs := references(arg)
		for i, literal := range referencePattern.Split(arg, -1) {
			if literal != "" || arg == "" {
				word += text.AnyShell(literal)
			}
			if i < len(refs) {
				word += `"` + refs[i].String() + `"`
			}
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

var (
	// sudo is seldom needed: setup is root, and the command owns the image's files.
	sudo = lazy.Regexp(`(^|&&|\|\||[;|(\n])(\s*)sudo(?: +-[EHn]+| +-u +[\w$-]+)* +([^-\s])`)

	// systemInstall matches a first command that needs root and nothing of the workspace.
	systemInstall = regexp.MustCompile(`^\s*((?:(?:export +)?DEBIAN_FRONTEND=\w+ +(?:&& *)?)?` +
		`(?:apt-get|apt|apk|dnf|yum|microdnf)(?: +[\w=:+-][\w=:+.-]*)+|rm -rf /var/lib/apt/lists/\*) *(?:&&|[;\n]|$)`)

	// server matches what does not end by itself.
	server = regexp.MustCompile(`\b((npm|pnpm|yarn|bun)( run)? (start|dev|serve|watch)|runserver|rails s(erver)?|` +
		`flask( \S+ \S+)? run|streamlit run|(jekyll|mkdocs|ng|hugo|artisan) serve[r]?|http\.server|` +
		`(uvicorn|gunicorn) \S+:\S+|jupyter[ -](lab|notebook)|sleep infinity|tail -f)(\s|$)`)

	engineCommand = lazy.Regexp(`(^|&&|[;|\n])\s*(docker|docker-compose|podman|minikube|kind) `)
	scriptName    = lazy.Regexp(`[\w./-]*(/[\w.-]+|\.(ba)?sh)\b`)
)

// clients tells the preset that a command needs by the programs that it names. "" is the image's distribution.
var clients = []struct{ preset, pattern string }{
	{"", `apt-get|apt (install|update)|apk (add|update)`},
	{"conda", `conda|mamba|micromamba|pixi`},
	{"crates", `cargo|rustup`},
	{"github", `github\.com|githubusercontent\.com|pre-commit`},
	{"go", `go (mod|get|install|build|generate|run|test|tool|work)`},
	{"maven", `mvnw?|gradlew?`},
	{"npm", `npm|npx|pnpm|yarn|corepack|bun`},
	{"pypi", `pip3?|pipx|pipenv|poetry|uvx?|pdm|hatch|tox`},
	{"rubygems", `bundle|gem install`},
}

func (im *importer) writeHooks(m moves) {
	dir := m.apply(im.workDir)
	if fsutil.Within(inside.Workspace, dir) || !fsutil.Within(dir, inside.Workspace) {
		dir = ""
	}
	if im.workDir != "" && m.apply(im.workDir) != inside.Workspace {
		im.omit("working directory "+im.workDir, refusal{reason: "the command starts at the top of the workspace"})
	}
	var migrations, started []hook
	for _, h := range im.hooks {
		line := sudo().ReplaceAllString(m.apply(h.line), "$1$2$3")
		switch own := m.apply(h.line); {
		case line == own:
		case h.startsEachTime() && !installs().MatchString(own) && !systemInstall.MatchString(line) && !strings.Contains(own, " -u "):
			line = own // It may start a system's service, which insists on root.
			im.d.At("sudo").SetCUE("true").Comment = "For " + h.setting + ". It gives root in the sandbox alone."
		default:
			im.omit("sudo in "+h.setting, refusal{
				"it is seldom needed in the sandbox, where the command owns the image's files",
				"put it back with  sudo: true  or move what needs root to  setup: run: [...]",
			})
		}
		setting := h.setting + " " + h.line
		switch {
		case slices.ContainsFunc(references(line), func(r reference) bool { return r.kind == placeholder }):
			im.checkLiteral(setting, line)
			continue
		case engineCommand().MatchString(line) && len(im.engineSettings) > 0:
			im.omit(setting, engineHook)
			continue
		case engineCommand().MatchString(line):
			im.omit(setting, dockerSocket)
			continue
		}
		var system []string
		for {
			found := systemInstall.FindStringSubmatch(line)
			if found == nil || strings.Contains(found[1], ".deb") {
				break
			}
			system = append(system, found[1])
			line = line[len(found[0]):]
		}
		im.addLine("setup", h.setting, strings.Join(system, " && "))
		line = strings.TrimSpace(line)
		inDir := func(line string) string {
			if line == "" || dir == "" {
				return line
			}
			return "cd " + text.AnyShell(dir[len(inside.Workspace)+1:]) + " || exit; " + line
		}
		lasts := server.MatchString(line)
		before, migration := splitAtServices(line)
		if len(im.neighbours) == 0 || lasts {
			migration = ""
		}
		switch {
		case line == "":
		case migration != "" && h.startsEachTime():
			migrations = append(migrations, hook{h.setting, inDir(line)})
		case migration != "":
			im.addLine("prepare", h.setting, inDir(before))
			migrations = append(migrations, hook{h.setting, inDir(migration)})
		case h.startsEachTime() && !installs().MatchString(line), lasts:
			// What fetches packages stays in prepare, which has the egress for it.
			started = append(started, hook{h.setting, inDir(line)})
		default:
			im.addLine("prepare", h.setting, inDir(line))
		}
	}
	im.writeStart(migrations, started)
}

func (im *importer) phase(name string) *draft.Field {
	f := im.d.At(name)
	f.Comment = "Runs in the workspace before the agent."
	if name == "setup" {
		f.Comment = "Runs once, as root and without the workspace."
	}
	f.At("features") // these come first, as they do when it runs
	f.At("run")
	f.At("egress").Comment = "A guess: add any host that is denied."
	return f
}

// addLine adds a command to setup or prepare, with the presets that it and its scripts seem to need.
func (im *importer) addLine(phase, setting, line string) {
	if line == "" {
		return
	}
	f := im.phase(phase)
	item := f.At("run").Append(line)
	if phase == "prepare" {
		item.Set(im.withSecrets(f.At("secrets"), line))
		im.writeShellEnv(f)
	}
	item.Origin = setting
	item.Remark = setting
	for _, name := range scriptName().FindAllString(line, 8) {
		file := filepath.Join(im.root, strings.TrimPrefix(name, inside.Workspace))
		if fsutil.Within(fsutil.RealPath(file), im.root) {
			script, _ := im.readText(file)
			line += "\n" + string(script)
		}
	}
	for _, c := range clients {
		if regexp.MustCompile(`(?m)^[^#\n]*\b(` + c.pattern + `)\b`).MatchString(line) {
			own, _ := im.distribution()
			f.At("egress", "presets").Include(draft.Quote(cmp.Or(c.preset, own)))
		}
	}
}
