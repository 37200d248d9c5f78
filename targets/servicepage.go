package targets

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/access/grant"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/text"
)

const agentReaches = "The agent can talk to a service, and so **can use whatever the service has**."

// services lists, in the agent's access.md, each service and its grants.
func (p *page) services(spec *plan.Plan) {
	if len(spec.Services) == 0 {
		return
	}
	p.section("Services", "Service", "Image", "It may")
	for _, s := range spec.Services {
		var grants []string
		for _, g := range access.Grants(&plan.Plan{Mounts: s.Mounts, Secrets: s.Secrets, Egress: s.Egress}, access.AsWritten) {
			grants = append(grants, g.Text)
		}
		if s.Image.Build != nil {
			grants = append(grants, grant.OfBuild(*s.Image.Build).Text)
		}
		link := fmt.Sprintf("[%s](%s)", text.Code(s.Name), path.Join(artifact.ServicesDir, s.Name, "access.md"))
		p.row(link, text.Code(s.Image.Ref), cmp.Or(codeList(grants), "reach only the other services"))
	}
	p.line("\nEach is a sandbox of its own. " + agentReaches)
}

// withServices returns a spec and its run with the grants of their services and containers among their own, for a summary of the whole.
func withServices(spec *plan.Plan, run artifact.Run) (*plan.Plan, artifact.Run) {
	whole := *spec
	whole.Mounts = access.AllMounts(spec)
	for _, s := range spec.Services {
		run.Secrets = slices.Concat(run.Secrets, s.Secrets)
		run.Egress = slices.Concat(run.Egress, s.Egress)
	}
	if spec.Containers != nil {
		run.Egress = slices.Concat(run.Egress, spec.Containers.Egress)
	}
	return &whole, run
}

// servicePage writes the access.md of a service, whose sandbox p describes.
func servicePage(p *plan.Plan, run artifact.Run, t artifact.Target) []byte {
	role := *run.Service
	var md page
	md.line(fmt.Sprintf("# What service %s can touch on %s\n", text.Code(role.Name), t.Name))
	md.line("Written by `agentspec build`; change the spec, not this file. All that is not listed is denied.")
	md.line("It has no workspace, and can reach the run's other services. " + agentReaches)

	md.section("Files", "In the sandbox", "From", "Access")
	md.mounts(run, t)
	for _, at := range slices.Sorted(maps.Keys(role.Files)) {
		md.row(text.Code(at), "A copy of the workspace's "+text.Code(role.Files[at]), "no change comes back")
	}
	for _, v := range run.Volumes {
		md.row(text.Code(v.Path), "What the image has there", "read and write; kept until the run is dropped")
	}
	md.rootFiles(run, t)
	md.network("Network", run.Egress)
	md.secrets("Secrets", run.Secrets, run.Egress)

	md.section("Process", "Setting", "Value")
	md.role(role, run.Image)
	for _, name := range slices.Sorted(maps.Keys(p.Env)) {
		md.row("Variable "+text.Code(name), text.Code(p.Env[name]))
	}
	md.row("The host's variables", "None")
	requirements := p.Requirements()
	if role.Root {
		requirements = append(requirements, plan.RootService)
	}
	md.restrictions(requirements, run, t)
	md.bundles()
	return md.Bytes()
}

// role says how a service is started and reached. Where the image decides, it shows what that says on its first platform.
func (p *page) role(r plan.Role, image plan.Image) {
	otherwise := "The image's own"
	if image.Pin != nil {
		r = r.Settled(image.Pin.Platforms[slices.Min(slices.Collect(maps.Keys(image.Pin.Platforms)))])
	}
	if image.Pin != nil || image.Build == nil {
		otherwise = "None"
	}
	var ports []string
	for _, port := range r.Ports {
		ports = append(ports, strconv.Itoa(int(port)))
	}
	names := codeList(append([]string{r.Name}, r.Aliases...))
	if r.Localhost {
		names += ", and by the agent at `localhost`"
	}
	for _, local := range slices.Sorted(maps.Keys(r.LocalhostPorts)) {
		names += fmt.Sprintf("; its port %d by the agent at `localhost:%d`", r.LocalhostPorts[local], local)
	}
	p.row("Reached at", names)
	p.row("Ports", cmp.Or(strings.Join(ports, ", "), otherwise))
	if command := slices.Concat(r.Entrypoint, r.Command); len(command) > 0 {
		otherwise = text.Code(text.ShellLine(command))
	}
	p.row("Command", otherwise)
	if r.Root {
		p.row("Privileges", "**Pretend root**, as in setup")
	}
	if r.User != "" {
		p.row("User", text.Code(r.User))
	}
	if r.Once {
		p.row("Ready", "When it has exited with status 0")
	} else if len(r.Ready) > 0 {
		p.row("Ready", "When "+text.Code(text.ShellLine(r.Ready))+" succeeds")
	}
	if len(r.After) > 0 {
		p.row("Starts after", codeList(r.After))
	}
}
