package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/pflag"
)

// manVerb prints the man page, for the packages.
const manVerb = "__man"

var roffEscapes = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`, `"`, `\(dq`)

// roff keeps a line from being read as a request.
func roff(line string) string { return `\&` + roffEscapes.Replace(line) }

// manSections follow the commands. Each is a heading, and then terms and their meanings in turn.
var manSections = [][]string{
	{
		"EXIT STATUS",
		"0, 1, 2", "Success; a finding or failure; a mistake in the command line.",
		"3", "From review: access widened.",
		"124, 125", "From run, which otherwise exits as its command did: the time limit; agentspec's own failure.",
	},
	{
		"ENVIRONMENT",
		"XDG_STATE_HOME, XDG_CACHE_HOME, XDG_CONFIG_HOME",
		"Runs and approvals, images, and configuration are in agentspec/ below them.",
		"AGENTSPEC_HOME", "Moves all three.",
		"AGENTSPEC_PAGER, PAGER", "The pager for diff.",
		"NO_COLOR", "Turns colour off.",
	},
	{
		"FILES",
		"agent.cue, agent.lock, .agentspec/", "The spec, its pins and its artifacts. agentspec schema describes every field.",
		"~/.config/agentspec/config.cue", "Your own grants, agents and sources of secrets.",
		"/etc/agentspec/policy.cue", "An administrator's ceiling on every spec.",
		"/usr/share/doc/agentspec/", "The manual, where the Debian package puts it.",
	},
}

func manPage(w io.Writer, date string) {
	term := func(name, meaning string) { fmt.Fprintf(w, ".TP\n.B %s\n%s\n", roff(name), roff(meaning)) }
	fmt.Fprintf(w, ".TH AGENTSPEC 1 %q \"agentspec %s\"\n.nh\n.ad l\n", date, roffEscapes.Replace(ownProvenance().Version))
	fmt.Fprintf(w, ".SH NAME\nagentspec \\- %s\n.SH SYNOPSIS\n.B agentspec\n.I COMMAND\n[\\fIFLAG\\fR]...\n", purpose)
	for _, g := range groups {
		fmt.Fprintf(w, ".SH %s\n", strings.ToUpper(g.title))
		for _, cmd := range g.commands {
			fmt.Fprintf(w, ".SS %s\n.B %s\n.PP\n%s.\n", roff(cmd.name), roff(cmd.usage()), roff(cmd.summary))
			flags, _ := cmd.flags(&invocation{})
			flags.VisitAll(func(f *pflag.Flag) {
				value, meaning := pflag.UnquoteUsage(f)
				name := strings.TrimSpace("--" + f.Name + " " + value)
				if f.Shorthand != "" {
					name = "-" + f.Shorthand + ", " + name
				}
				if !f.Hidden {
					term(name, meaning)
				}
			})
			fmt.Fprintf(w, ".PP\nExample:\n.B %s\n", roff(cmd.example))
		}
	}
	for _, section := range manSections {
		fmt.Fprintf(w, ".SH %s\n", section[0])
		for i := 1; i < len(section); i += 2 {
			term(section[i], section[i+1])
		}
	}
}
