package targets

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/access/grant"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

var promises = map[plan.Requirement]string{
	plan.Files:       "No host file but those above",
	plan.Network:     "No network of its own",
	plan.Privileges:  "No way to more privilege on the host",
	plan.Syscalls:    "A narrowed kernel interface",
	plan.Egress:      "Only the egress above",
	plan.Secrets:     "Secrets only as above",
	plan.Git:         "Only the repositories and branches above",
	plan.SecretFiles: "No secret on a disk",
	plan.Setup:       "Setup has neither the workspace nor secrets",
	plan.Ports:       "Only the ports above",
	plan.Services:    "Each service has only its own access",
	plan.RootService: "A service's root is not the host's",
	plan.DockerAPI:   "Each container has only the access above",
	plan.Sudo:        "The root of `sudo` is not the host's",
	plan.Mounts:      "Read-only mounts leave the host's files as they are",
	plan.Writable:    "Writable mounts",
}

// A page is Markdown that is being written. Text from a spec enters it only through [text.Code].
type page struct {
	bytes.Buffer
	builtIn   *plan.Agent // says which rules are a built-in agent's; it may be nil
	bundled   [][]string  // the rows for [page.bundles]
	redirects bool        // some preset among those follows redirects
}

func (p *page) line(s string) { p.WriteString(s + "\n") }

func (p *page) row(cells ...string) { p.line("| " + strings.Join(cells, " | ") + " |") }

func (p *page) section(title string, columns ...string) {
	p.line("\n## " + title + "\n")
	p.table(columns...)
}

func (p *page) table(columns ...string) {
	p.row(columns...)
	p.line(strings.Repeat("|---", len(columns)) + "|")
}

func codeList[S ~string](items []S) string {
	spans := make([]string, len(items))
	for i, item := range items {
		spans[i] = text.Code(string(item))
	}
	return strings.Join(spans, ", ")
}

// accessPage writes access.md: every grant, and whether t enforces each restriction.
func accessPage(p *plan.Plan, run artifact.Run, t artifact.Target) []byte {
	md := page{builtIn: p.Agent}
	md.line(fmt.Sprintf("# What the agent can touch on %s\n", t.Name))
	md.line("Written by `agentspec build`; change the spec, not this file. All that is not listed is denied.")

	md.glance(p, run, t)
	md.section("Files", "In the sandbox", "From", "Access")
	md.mounts(run, t)
	for _, v := range run.Volumes {
		switch v.Kind {
		case artifact.CopyVolume:
			from := "A copy of the host's " + text.Code(v.Source) + ", without ignored files"
			md.row(text.Code(v.Path), from, "read and write; changes come back as a diff")
		case artifact.CacheVolume:
			md.row(text.Code(v.Path), "A cache of this workspace's runs", "read and write; kept once the changes are applied")
		}
	}
	workspace := "A copy of the workspace, without ignored files"
	if root := run.Workspace.Root; root != "" {
		workspace = "A copy of **all of " + text.Code(root) + "**, without ignored files"
	}
	if len(run.Workspace.Exclude) > 0 {
		workspace += " or " + codeList(run.Workspace.Exclude)
	}
	if len(run.Workspace.Include) > 0 {
		workspace += ", **but with " + codeList(run.Workspace.Include) + "**"
	}
	switch {
	case len(run.Workspace.Branches) > 0:
		workspace += ", **with every commit of the current branch and of " + codeList(run.Workspace.Branches) + "**, and their tags"
	case run.Workspace.History:
		workspace += ", **with every commit of the current branch**, and its tags"
	default:
		workspace += ", and with no git history"
	}
	md.row(text.Code(inside.Workspace), workspace, "read and write; changes come back as a diff")
	md.rootFiles(run, t)

	md.network("Network", run.Egress)
	if len(run.Ports) > 0 {
		who := "Every user of the host"
		if t.Network == inside.Hosts {
			who += ", and **any machine on its networks**,"
		}
		md.line("\n" + who + " can reach its servers on port " + egress.Rule{Ports: run.Ports}.PortList() + ".")
	}
	md.git("Git", run.Git)
	md.secrets("Secrets", run.Secrets, run.Egress)
	md.services(p)
	md.containers(p.Containers)
	md.phase("Setup", "It runs once, as root, with neither the workspace nor mounts nor secrets.", p.Setup)
	md.phase("Prepare", "It runs in the workspace before the agent. Its network and secrets end with it.", p.Prepare)

	md.section("Process", "Setting", "Value")
	md.agent(run.Agent)
	if len(run.Command) > 0 {
		md.row("Command", text.Code(text.ShellLine(run.Command)))
	} else {
		md.row("Command", "The image's own, or else `sh`")
	}
	for _, process := range run.Processes {
		does := text.Code(text.ShellLine(process.Command))
		if process.ShellEnv != "" {
			does += ", after the start-up files of a shell (" + text.Code(string(process.ShellEnv)) + ")"
		}
		if len(process.Ready) > 0 {
			does += ", checked with " + text.Code(text.ShellLine(process.Ready))
		}
		md.row("Started beside it, as "+text.Code(process.Name), does)
	}
	for _, assignment := range run.ImageEnv {
		name, value, _ := strings.Cut(assignment, "=")
		md.row("The image's variable "+text.Code(name), text.Code(value))
	}
	for _, name := range slices.Sorted(maps.Keys(p.Env)) {
		md.row("Variable "+text.Code(name), text.Code(p.Env[name]))
	}
	md.row("The host's variables", "None")
	if k := run.VM.Kernel; k != nil {
		md.row("Kernel", text.Code(k.Ref)+" at "+text.Code(string(k.Digest)))
	}
	if run.VM.KVM {
		md.row("Hardware virtualisation", "KVM")
	}
	if run.VM.Hypervisor != "" {
		md.row("Hypervisor", text.Code(string(run.VM.Hypervisor)))
	}

	for _, g := range grant.OfCluster(run.Kubernetes) {
		md.row("Cluster", text.Code(g.Text))
	}
	md.otherGrants(access.OtherGrants(p))
	md.restrictions(p.Requirements(), run, t)
	md.bundles()
	return md.Bytes()
}

func (p *page) mounts(run artifact.Run, t artifact.Target) {
	for _, m := range run.Mounts {
		mode := "read-only"
		switch {
		case m.Writable() && !t.Table[plan.Writable].Enforced:
			mode = "none: it is waived"
		case !t.Table[plan.Writable].Enforced:
			mode = "a copy; the host's files stay as they are"
		case m.Writable():
			mode = "**read and write**, at once and without review"
		}
		p.row(text.Code(m.Path), "The host's "+text.Code(m.Source), mode)
	}
}

// rootFiles says where the root file system comes from.
func (p *page) rootFiles(run artifact.Run, t artifact.Target) {
	if b := run.Image.Build; b != nil {
		from := text.Code(b.Dockerfile) + ", **built outside the sandbox and its egress rules** from " + text.Code(b.Context)
		p.row("`/`", from+" without ignored files", "writes are thrown away")
	} else if run.Image.Pin == nil {
		mode := "read-only"
		if !t.Hosted {
			mode += "; writes elsewhere are thrown away"
		}
		p.row("`/`", "The host's system directories, as `hostPaths` in run.json lists them", mode)
	} else {
		p.row("`/`", text.Code(run.Image.Ref)+" at "+text.Code(string(run.Image.Pin.Digest)), "writes are thrown away")
	}
}

func (p *page) restrictions(requirements []plan.Requirement, run artifact.Run, t artifact.Target) {
	p.section("Restrictions", "Restriction", "On "+string(t.Name), "How")
	for _, f := range requirements {
		what := promises[f]
		status := "enforced"
		if what == "" {
			what = fmt.Sprintf("`%s` is %s", f, run.Limits.Describe(f))
		}
		if !t.Table[f].Enforced {
			status = "**unsupported, waived**"
		} else if f.WaivedBy(run.Waive) {
			status = "enforced if the host can, else **waived**"
		}
		p.row(what, status, t.Table[f].How)
	}
	if len(run.Limits.Requirements()) == 0 {
		p.line("\nThe spec sets no limit on CPU, memory, processes, disk or time.")
	}
	if len(run.Waive) > 0 {
		p.line("\nWaivers: " + text.Join(run.Waive, "and") + ".")
	}
}

func (p *page) otherGrants(grants []grant.Grant) {
	if len(grants) == 0 {
		return
	}
	p.section("Other grants", "Kind", "The agent may")
	for _, g := range grants {
		p.row(g.Kind, text.Code(g.Text))
	}
}

func (p *page) git(title string, grants plan.GitGrants) {
	if len(grants) == 0 {
		return
	}
	p.section(title, "Repositories", "With the user's own credentials, it may")
	for _, g := range grants {
		may := "fetch"
		if len(g.Push) > 0 {
			may += ", and **push to " + codeList(g.Push) + "** without review"
		}
		p.row(text.Code(string(g.Repositories)), may)
	}
	p.line("\nTheir hosts may be at private addresses. Their large files (LFS) go to and come from wherever those hosts say.")
}

func (p *page) secrets(title string, secrets []plan.Secret, rules egress.Rules) {
	if len(secrets) == 0 {
		return
	}
	p.section(title, "Name", "From the host's", "The sandbox gets")
	for _, s := range secrets {
		from := "variable " + text.Code(s.From.Env)
		if s.From.File != "" {
			from = "file " + text.Code(s.From.File)
		}
		if s.From.Variable != "" {
			from = "env " + from
		}
		if s.From.Cloud != "" {
			from = "login: " + text.Code(strings.TrimPrefix(s.From.String(), "your "))
		}
		var gets []string
		if s.Cloud == plan.AWS {
			gets = append(gets, "dummy keys; requests to "+codeList(s.Broker)+" are signed for "+codeList(s.Services)+" in "+codeList(s.Regions))
		} else if s.Broker != nil {
			gets = append(gets, "a placeholder, swapped in requests to "+codeList(s.Broker))
		}
		if places := grant.InClear(s, rules); len(places) > 0 {
			gets = append(gets, "in plain HTTP the value goes **in clear** to "+codeList(places)+", "+grant.UnlessTLSOnly)
		}
		if s.Env {
			gets = append(gets, "**the value**, in a variable")
		}
		if s.File != "" {
			gets = append(gets, "**the value**, in "+text.Code(s.File))
		}
		p.row(text.Code(s.Name), from, strings.Join(gets, "; "))
	}
}

func (p *page) agent(a *plan.Agent) {
	if a == nil {
		return
	}
	origin := "the image's own"
	if pin := a.Install.Pin; pin != nil {
		origin += ", or else " + text.Code(a.Install.NPM+"@"+pin.Version) + " from npm"
	} else if script := a.Install.Script; len(script.Run) > 0 {
		origin += ", or else installed by " + codeList(script.Run)
	}
	p.row("Agent", text.Code(a.Name)+": "+origin)
	for _, r := range a.InstallEgress() {
		p.row("Its installation may", text.Code(grant.OfRule(r).Text))
	}
	for _, name := range slices.Sorted(maps.Keys(a.Files)) {
		p.row("Its settings", text.Code("~/"+name)+", as in run.json")
	}
}
