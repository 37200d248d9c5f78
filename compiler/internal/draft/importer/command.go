package importer

import (
	"strings"

	"github.com/agentspec/agentspec/internal/base/lazy"
)

// keepAlive matches the commands whose only job is to keep a container running.
var keepAlive = lazy.Regexp(`sleep (infinity|inf|\d{3,})|tail -[fF] /dev/null|while (sleep|true|:)`)

func (im *importer) writeCommand(m moves) {
	line := strings.Join(im.command, " ")
	setting := "command " + line
	switch {
	case len(im.command) == 0:
		return
	case strings.HasPrefix(line, "-"):
		im.omit(setting, refusal{
			"these are arguments for the image's entrypoint, which a spec's command replaces",
			"write the program and its arguments in  command: [...]",
		})
		return
	case keepAlive().MatchString(line):
		im.command = im.shell()
		im.omit("command", forEngine)
	case !im.checkLiteral(setting, line):
		return
	}
	f := im.d.At("command")
	f.Origin = im.shown(setting)
	f.Comment = `What agentspec run starts. For a coding agent, replace it with  agent: "claude"  or another.`
	for _, arg := range im.command {
		f.Append(m.apply(arg))
	}
}

// shell returns the best shell that the image is sure to have.
func (im *importer) shell() []string {
	if preset, sure := im.distribution(); sure && preset != "alpine" {
		return []string{"bash"}
	}
	return []string{"sh"}
}
