package targets

import (
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

const agentControls = "The agent can run any command in a container, and so **can use whatever a container has**."

// lowerContainer makes the template of a container's sandbox.
func lowerContainer(p *plan.Plan, t artifact.Target) (*artifact.Artifact, error) {
	s := access.ContainerService(p)
	s.Root = t.Table[plan.RootService].Enforced
	return lowerService(p, s, t, containerPage)
}

// addDockerAPI gives the agent's run the Docker API, and the variables that lead to it.
func addDockerAPI(run *artifact.Run, containers *plan.Containers) {
	run.Containers = containers
	env := inside.DockerEnv()
	maps.Copy(env, run.RunEnv)
	run.RunEnv = env
}

// addContainer gives the artifact of a run the template and its files.
func addContainer(whole, template *artifact.Artifact) {
	whole.Container = template
	for name, data := range template.Files {
		whole.Files[path.Join(artifact.ContainerDir, name)] = data
	}
}

// containers describes, in the agent's access.md, the containers that it may start.
func (p *page) containers(c *plan.Containers) {
	if c == nil {
		return
	}
	login := "None"
	if c.Login {
		login = "**Yours**, so the agent can read each of those images that you can"
	}
	p.section("Containers", "Setting", "Value")
	p.row("Images", codeList(c.Images))
	p.row("Login to their registries", login)
	p.row("At once", text.Count(c.Max, "container"))
	env := inside.DockerEnv()
	for _, name := range slices.Sorted(maps.Keys(env)) {
		p.row("The agent's variable "+text.Code(name), text.Code(env[name]))
	}
	p.line(fmt.Sprintf("\nEach is [a sandbox of its own](%s). %s", path.Join(artifact.ContainerDir, "access.md"), agentControls))
	p.line("The host pulls the images, so each registry learns the names that the agent asks for.")
	p.network("Containers' network", c.Egress)
}

// containerPage writes the access.md of the template, whose sandbox p describes.
func containerPage(p *plan.Plan, run artifact.Run, t artifact.Target) []byte {
	var md page
	md.line(fmt.Sprintf("# What a container can touch on %s\n", t.Name))
	md.line("Written by `agentspec build`; change the spec, not this file. All that is not listed is denied.")
	md.line("Each container that the agent starts is made from the files beside this one. " + agentControls)

	md.section("Files", "In the sandbox", "From", "Access")
	md.row("Where the agent binds them", "Copies of files of the agent's workspace", "read and write; changes go back to that workspace")
	md.row("Where the agent mounts them", "Copies of this run's volumes", "read and write; they end with the run")
	md.row("`/`", "An image that `containers.images` allows", "writes are thrown away")
	md.network("Network", run.Egress)

	md.section("Process", "Setting", "Value")
	md.row("Command and variables", "The image's, or those that the agent gives")
	requirements := p.Requirements()
	if run.Service.Root {
		md.row("Privileges", "**Pretend root**, as in setup")
		requirements = append(requirements, plan.RootService)
	} else {
		md.row("Privileges", "An ordinary user's, since this target has no pretend root")
	}
	md.row("Secrets, and the host's variables", "None")
	md.restrictions(requirements, run, t)
	md.bundles()
	return md.Bytes()
}
