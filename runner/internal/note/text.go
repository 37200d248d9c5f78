// Package note tells an agent of its sandbox. [Text] words the note, and [Home.Write] puts it where the agent reads instructions.
//
// The note only informs. The agent can change its copy, and nothing is decided by it.
package note

import (
	"fmt"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/text"
)

// The model reads the note with every request, so its lists are cut short.
const (
	maxHosts = 30
	maxItems = 6
	maxItem  = 120 // bytes
)

// Text returns the note, in Markdown, for a run of an artifact on a platform.
func Text(a *artifact.Artifact, platform plan.Platform, run string) string {
	lines := []string{
		"# Your sandbox",
		"",
		"You are in an agentspec sandbox, and work on a copy of the user's files. The user reviews your changes before applying them.",
		"",
		"- " + history(a.Run.Workspace),
		"- " + sudo(a.Run.Sudo),
		"- " + containers(a.Run.Containers),
	}
	for _, g := range a.Run.Git[:min(len(a.Run.Git), maxHosts)] {
		lines = append(lines, "- "+repositories(g))
	}
	for _, s := range a.Run.Secrets {
		if s.Cloud == plan.AWS && s.Name == awsSecret {
			lines = append(lines, "- "+awsLogin(s))
		}
	}
	for _, s := range a.Services {
		lines = append(lines, "- "+service(s.Run.Service.Settled(s.Run.Variant(platform))))
	}
	if len(a.Run.Processes) > 0 {
		var names []string
		for _, p := range a.Run.Processes {
			names = append(names, p.Name)
		}
		lines = append(lines, "- These processes were started for you, in this sandbox: "+list(names)+".")
	}
	lines = append(lines, "")
	lines = append(lines, network(a.Run.Egress)...)
	lines = append(lines, "",
		"Any other request gets a 403 from the proxy, or a name that does not resolve. Retrying will not help, and do not look for a way around it.",
		"If you need it, tell the user what you need and why. They can allow it at once, outside the sandbox, with",
		fmt.Sprintf("`agentspec allow --run %s HOST`, or with a URL in place of HOST to let you only read that.", text.Shell(run)),
		"Anything else that you lack needs a change to `agent.cue` by the user, and a new start.",
	)
	return strings.Join(lines, "\n") + "\n"
}

func history(w plan.Workspace) string {
	switch {
	case len(w.Branches) > 0:
		return "git has the history of the current branch, and of " + list(w.Branches) + "."
	case w.History:
		return "git has the history of the current branch, and of no other."
	}
	return "git has none of the project's history."
}

func repositories(g plan.GitGrant) string {
	line := "git can fetch from " + text.Code(string(g.Repositories)) + ", with no login"
	if len(g.Push) == 0 {
		return line + "."
	}
	return line + ", and push to these branches only: " + list(g.Push) + "."
}

// awsSecret is the name of the field aws's secret. That of an agent's via is not for the agent's own commands.
const awsSecret = "AWS"

func awsLogin(s plan.Secret) string {
	return "AWS's CLI and SDKs are logged in, for " + list(s.Services) + " in " + list(s.Regions) +
		". Name no profile. Another service or region needs a change to `aws` in `agent.cue`."
}

func sudo(granted bool) string {
	if granted {
		return "`sudo` works, with no password. It opens no further host."
	}
	return "You have no `sudo`, and cannot become root."
}

func containers(c *plan.Containers) string {
	if c == nil {
		return "You cannot start containers."
	}
	return fmt.Sprintf("`DOCKER_HOST` leads to a Docker API. It runs up to %s, of these images only: %s.",
		text.Count(c.Max, "container"), list(c.Images))
}

func service(role plan.Role) string {
	name := text.Code(role.Name)
	if role.Once {
		return "Service " + name + " has run to its end."
	}
	var addresses []string
	for _, port := range role.Ports {
		addresses = append(addresses, fmt.Sprintf("%s:%d", role.Name, port))
		if role.Localhost {
			addresses = append(addresses, fmt.Sprintf("localhost:%d", port))
		}
	}
	if len(addresses) == 0 {
		return "Service " + name + " is up, and has no port."
	}
	return "Service " + name + " is up, at " + list(addresses) + "."
}

func network(rules egress.Rules) []string {
	var hosts []string
	for _, r := range rules {
		if !strings.HasPrefix(r.Preset, egress.AgentPreset) {
			hosts = append(hosts, "- "+host(r))
		}
	}
	if len(hosts) == 0 {
		return []string{"Besides your own API, you can reach no host."}
	}
	if len(hosts) > maxHosts {
		hosts = append(hosts[:maxHosts], fmt.Sprintf("- and %d more", len(hosts)-maxHosts))
	}
	return append([]string{"Besides your own API, you can reach only:", ""}, hosts...)
}

func host(r egress.Rule) string {
	line := text.Code(string(r.Host))
	if r.Host == egress.Any {
		line = "any public host"
	}
	line += ", port " + text.Clip(r.PortList(), maxItem)
	switch {
	case strings.HasPrefix(r.Preset, egress.CloudPreset):
		line += ", with the login that its SDKs find by themselves"
	case r.Preset != "":
		line += ", to fetch and not to publish (" + r.Preset + ")"
	case !r.Open():
		line += ", only " + list(r.Requests)
	}
	return line
}

// list shows the first few items as code, in which no agent takes "@" for the name of a file to read.
func list[S ~string](items []S) string {
	var shown []string
	for _, item := range items[:min(len(items), maxItems)] {
		shown = append(shown, text.Code(text.Clip(string(item), maxItem)))
	}
	if len(items) > maxItems {
		shown = append(shown, fmt.Sprintf("%d more", len(items)-maxItems))
	}
	return text.Join(shown, "and")
}
