package targets

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/text"
	"github.com/agentspec/agentspec/targets/artifact"
)

var promises = map[plan.Feature]string{
	plan.Files:      "No host file but those above",
	plan.Network:    "No network but its own loopback",
	plan.Privileges: "Not root, no capabilities, no new privileges",
	plan.Syscalls:   "A narrowed kernel interface",
	plan.Mounts:     "Mounts keep their modes",
}

// A page is Markdown in the making. Text from a spec enters it only through [text.Code].
type page struct{ bytes.Buffer }

func (p *page) line(s string) { p.WriteString(s + "\n") }

func (p *page) row(cells ...string) { p.line("| " + strings.Join(cells, " | ") + " |") }

func (p *page) section(title string, columns ...string) {
	p.line("\n## " + title + "\n")
	p.row(columns...)
	p.line(strings.Repeat("|---", len(columns)) + "|")
}

func codes(items []string) string {
	spans := make([]string, len(items))
	for i, item := range items {
		spans[i] = text.Code(item)
	}
	return strings.Join(spans, ", ")
}

// access writes access.md: every grant, and whether t enforces each restriction.
func access(p *plan.Plan, run artifact.Run, t artifact.Target) []byte {
	var md page
	md.line(fmt.Sprintf("# What the agent can touch on %s\n", t.Name))
	md.line("Written by `agentspec build`; change the spec, not this file. All that is not listed is denied.")

	md.section("Files", "In the sandbox", "From", "Access")
	for _, m := range run.Mounts {
		mode := "read-only"
		if m.Mode == plan.ReadWrite {
			mode = "**read and write**, at once and without review"
		}
		md.row(text.Code(m.Path), "The host's "+text.Code(m.Source), mode)
	}
	workspace := "A copy of the workspace, without ignored files"
	if len(run.Workspace.Exclude) > 0 {
		workspace += " or " + codes(run.Workspace.Exclude)
	}
	if run.Workspace.History {
		workspace += ", **with every commit of the current branch**"
	} else {
		workspace += ", and with no git history"
	}
	md.row(text.Code(plan.WorkspacePath), workspace, "read and write; changes come back as a diff")
	if run.Image.Pin == nil {
		md.row("`/`", "The host's system directories, as `hostPaths` in run.json lists them", "read-only; writes elsewhere are thrown away")
	} else {
		md.row("`/`", text.Code(run.Image.Ref)+" at "+text.Code(string(run.Image.Pin.Digest)), "writes are thrown away")
	}

	md.section("Process", "Setting", "Value")
	if len(run.Command) > 0 {
		md.row("Command", text.Code(text.ShellLine(run.Command)))
	} else {
		md.row("Command", "The image's own, or else `sh`")
	}
	for _, name := range slices.Sorted(maps.Keys(p.Env)) {
		md.row("Variable "+text.Code(name), text.Code(p.Env[name]))
	}
	md.row("The host's variables", "None")

	md.section("Restrictions", "Restriction", "On "+string(t.Name), "How")
	for _, f := range p.Features() {
		what, status := promises[f], "enforced"
		if what == "" {
			what = fmt.Sprintf("`%s` is %s", f, run.Limits.Describe(f))
		}
		if !t.Table[f].Enforced {
			status = "**unsupported, waived**"
		} else if f.WaivedBy(run.Waive) {
			status = "enforced if the host can, else **waived**"
		}
		md.row(what, status, t.Table[f].How)
	}
	if len(run.Limits.Features()) == 0 {
		md.line("\nThe spec sets no limit on CPU, memory, processes or time.")
	}
	if len(run.Waive) > 0 {
		md.line("\nWaivers: " + text.Join(run.Waive, "and") + ".")
	}
	return md.Bytes()
}
