package importer

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/internal/draft"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/lazy"
)

// shellEnvFor returns what a userEnvProbe asks for, which may be nothing.
func shellEnvFor(probe string) plan.ShellEnv {
	switch probe {
	case "none":
		return ""
	case "loginShell":
		return plan.LoginShell
	case "interactiveShell":
		return plan.InteractiveShell
	}
	return plan.LoginInteractiveShell
}

// writeShellEnv gives prepare or a process the variables that the dev container's commands had.
func (im *importer) writeShellEnv(f *draft.Field) {
	if im.shellEnv != "" {
		f.At("shellEnv").Set(string(im.shellEnv))
	}
}

var (
	usesDatabase = regexp.MustCompile(`migrat|seed|\bdb:\w|\b(db (push|reset|upgrade)|psql|createdb|mysql|redis-cli|pg_isready|` +
		`alembic upgrade|diesel (setup|database)|sqlx database|ecto\.(setup|create)|wait-for)`)
	installs = lazy.Regexp(`\b(install|add|i|get) `)

	// keepsState matches the start of a line that cannot be cut off from its end.
	keepsState = regexp.MustCompile("['\"`(){}|]|(^|[\\s&;])(cd|export|source|\\.|if|for|while|until|case) ")
	separator  = lazy.Regexp(`&&|[;\n]`)
)

// splitAtServices cuts a line before its first command that seems to need a service, which prepare cannot reach.
func splitAtServices(line string) (before, rest string) {
	from := 0
	end := 0
	for _, at := range append(separator().FindAllStringIndex(line, -1), []int{len(line), len(line)}) {
		if command := line[from:at[0]]; usesDatabase.MatchString(command) && !installs().MatchString(command) {
			if keepsState.MatchString(line[:end]) {
				return "", line
			}
			return strings.TrimSpace(line[:end]), strings.TrimSpace(line[from:])
		}
		end = at[0]
		from = at[1]
	}
	return line, ""
}

// startsEachTime reports whether a hook belongs to a start of the container, and not to its making.
func (h hook) startsEachTime() bool {
	return strings.HasPrefix(h.setting, "postStartCommand") || h.setting == "post_start"
}

// migrated is made when the commands that fill the services have ended. Its directory is empty at each start.
const migrated = "/dev/shm/migrated"

// writeStart writes the commands that run in the agent's sandbox. All else waits for the migrations, which run in order.
func (im *importer) writeStart(migrations, others []hook) {
	im.d.At("start").Comment = "Runs in the agent's sandbox at each start, once the services are ready."
	wait := ""
	if len(migrations) > 0 {
		var lines, settings []string
		for _, h := range migrations {
			lines = append(lines, "("+h.line+endOfLine(h.line)+")")
			settings = append(settings, h.setting)
		}
		f := im.addStart("migrate", hook{strings.Join(settings, ", "), strings.Join(lines, " && ") + " && touch " + migrated})
		f.Comment = "Of " + f.Origin + ". It needs a service, which prepare cannot reach. It runs again at a resume."
		f.At("ready").Append("test", "-e", migrated)
		f.At("readyWithin").Set("10m")
		wait = "until test -e " + migrated + "; do sleep 1; done; "
	}
	for _, h := range others {
		name := strings.Trim(notInName().ReplaceAllString(strings.Replace(h.setting, "Command", "", 1), "-"), "-")
		name = strings.TrimRight(name[:min(len(name), 40)], "-")
		unique := name
		for i := 2; !im.d.At("start", unique).Empty(); i++ {
			unique = fmt.Sprint(name, "-", i)
		}
		im.addStart(unique, hook{h.setting, wait + h.line})
	}
}

// endOfLine returns what keeps a comment or a here-document at the end of a line from swallowing the text after it.
func endOfLine(line string) string {
	if strings.ContainsAny(line, "#\n") {
		return "\n"
	}
	return ""
}

func (im *importer) addStart(name string, h hook) *draft.Field {
	f := im.d.At("start", name)
	f.Origin = h.setting
	f.At("command").Append("sh", "-c", im.withSecrets(im.d.At("secrets"), h.line))
	im.writeShellEnv(f)
	return f
}

// withSecrets leaves the references in a line to the shell, and adds those of the host to secrets.
func (im *importer) withSecrets(secrets *draft.Field, line string) string {
	return replaceReferences(line, func(r reference) string {
		if r.kind != inImage && !slices.Contains([]string{"HOME", "PATH", "USER"}, r.name) {
			im.writeSecret(secrets, r.name, r.String())
		}
		return "${" + r.name + "}"
	})
}
