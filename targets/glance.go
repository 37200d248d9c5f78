package targets

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/text"
)

// glance opens access.md with the answers that a reviewer wants first. The sections after it give the detail.
func (p *page) glance(spec *plan.Plan, run artifact.Run, t artifact.Target) {
	var read, written, seen, brokered, open, limited, limits []string
	whole, run := withServices(spec, run)
	for _, m := range whole.Mounts {
		if m.Writable() && t.Table[plan.Writable].Enforced {
			written = append(written, m.Source)
		} else if !m.Writable() {
			read = append(read, m.Source)
		}
	}
	read = append(read, run.Workspace.Include...)
	for _, s := range run.Secrets {
		if s.Broker == nil {
			seen = append(seen, s.Name)
		} else {
			brokered = append(brokered, s.Name)
		}
	}
	for _, r := range run.Egress {
		if host := string(r.Host); r.Open() {
			open = append(open, host)
		} else {
			limited = append(limited, host)
		}
	}
	for _, f := range run.Limits.Requirements() {
		if t.Table[f].Enforced {
			limits = append(limits, strings.TrimPrefix(string(f), "limits.")+" "+run.Limits.Describe(f))
		}
	}
	p.section("At a glance", "The agent can", "")
	if root := run.Workspace.Root; root != "" {
		p.row("Work on a copy of more than the spec's directory", text.Code(root))
	}
	p.row("Read on the host, besides its copy of the workspace", shortList(read, "nothing"))
	p.row("Change on the host, without review", shortList(written, "nothing"))
	if len(spec.Caches) > 0 {
		p.row("Leave files for later runs in", shortList(spec.Caches, ""))
	}
	p.row("Send anything to", shortList(open, "no host"))
	p.row("Send only listed requests to", shortList(limited, "no host"))
	p.row("Read the value of", shortList(seen, "no secret"))
	p.row("Use without seeing", shortList(brokered, "no secret"))
	p.gitAtAGlance(run.Git)
	if b := run.Image.Build; b != nil {
		p.row("Start from an image that is built outside the sandbox, by", text.Code(b.Dockerfile))
	}
	if len(run.Services) > 0 {
		p.row("Talk to these services, whose access is counted above", shortList(run.Services, ""))
	}
	if c := run.Containers; c != nil {
		p.row("Start containers, whose access is counted above, from", shortList(c.Images, ""))
	}
	if run.Sudo {
		p.row("Become root with `sudo`", "in the sandbox alone, with the same access")
	}
	p.row("Use at most", cmp.Or(strings.Join(limits, ", "), "no limit is set"))
	if len(run.Waive) > 0 {
		p.row("Run without", shortList(run.Waive, ""))
	}
	dangers := access.Summarize(spec, access.AsWritten).Dangers()
	if len(dangers) > 0 {
		p.line("\n**Dangerous together:**\n")
	}
	for _, d := range dangers {
		p.line("- " + d.Text.Code())
	}
}

func (p *page) gitAtAGlance(grants plan.GitGrants) {
	var fetched, pushed []egress.Repositories
	for _, g := range grants {
		fetched = append(fetched, g.Repositories)
		if len(g.Push) > 0 {
			pushed = append(pushed, g.Repositories)
		}
	}
	if len(fetched) > 0 {
		p.row("Fetch with the user's git credentials from", shortList(fetched, ""))
		p.row("Push, without review, to", shortList(pushed, "no repository"))
	}
}

// shortList lists the first of some names, and counts the rest.
func shortList[S ~string](names []S, none string) string {
	const shown = 8
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", codeList(names[:shown]), len(names)-shown)
	}
	return cmp.Or(codeList(names), none)
}

// phase describes setup or prepare, if the spec has it.
func (p *page) phase(title, about string, phase plan.Phase) {
	if phase.Idle() {
		return
	}
	p.line("\n## " + title + "\n\n" + about + "\n")
	for _, f := range phase.Features {
		line := "1. The Feature " + text.Code(strings.TrimSuffix(f.Ref+"@"+string(f.Digest), "@"))
		for _, option := range slices.Sorted(maps.Keys(f.Options)) {
			line += ", " + text.Code(option+"="+f.Options[option])
		}
		if len(f.Refused) > 0 {
			line += ". It asks for, and does not get: " + codeList(f.Refused)
		}
		p.line(line)
	}
	for _, step := range phase.Run {
		p.line("1. " + text.Code(step))
	}
	if phase.ShellEnv != "" {
		p.line("\nEach step first reads the start-up files of a shell (" + text.Code(string(phase.ShellEnv)) + ").")
	}
	p.network(title+"'s network", phase.Egress)
	p.git(title+"'s git", phase.Git)
	p.secrets(title+"'s secrets", phase.Secrets, phase.Egress)
}
