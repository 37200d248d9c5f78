package artifact

import "github.com/agentspec/agentspec/compiler/plan"

// ContainerDir holds the template of a container's sandbox, among the files of an artifact.
const ContainerDir = "container"

// ForContainer returns the artifact of one container of a's run: the template, with a name and a pinned image of a
// registry. The caller has judged the image. The result is a service's artifact with no command of its own, no mount,
// no volume and no secret. Its Run.Service.Root says whether the target has pretend root.
func (a *Artifact) ForContainer(name string, image plan.Image) *Artifact {
	own := *a.Container
	role := *own.Run.Service
	role.Name = name
	own.Run.Service = &role
	own.Run.Image = image
	own.Images = []plan.Image{image}
	return &own
}
