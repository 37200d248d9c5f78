package access

import (
	"fmt"
	"maps"
	"slices"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access/grant"
	"github.com/agentspec/agentspec/internal/base/imagename"
	"github.com/agentspec/agentspec/internal/base/text"
)

// ContainersField is where a spec allows containers.
const ContainersField = diag.Field("containers")

const (
	containerKind  = "container"
	imagesField    = ContainersField + ".images"
	maxField       = ContainersField + ".max"
	loginField     = ContainersField + ".login"
	containerScope = "in containers, which the agent controls, "
)

// ContainerService returns the sandbox of any container of p as a service, whose image is not chosen yet.
// It has the containers' egress and the run's limits, and no other access.
func ContainerService(p *plan.Plan) plan.Service {
	limits := p.Limits
	limits.Time = 0   // It ends with the run.
	limits.Tokens = 0 // It spends the run's.
	return plan.Service{
		Role:      plan.Role{Name: containerKind},
		Image:     plan.Image{Kind: plan.PulledImage, Field: imagesField},
		Egress:    p.Containers.Egress,
		PresetEnv: p.Containers.PresetEnv,
		Limits:    limits,
		Field:     ContainersField,
	}
}

func containerGrants(p *plan.Plan, _ Facts) (grants []grant.Grant) {
	c := p.Containers
	if c == nil {
		return nil
	}
	var registries []string
	for i, pattern := range c.Images {
		grants = append(grants, grant.Grant{Kind: containerKind, Text: "pull and run " + string(pattern), Field: imagesField.Index(i)})
		registries = append(registries, imagename.Registry(string(pattern)))
	}
	grants = append(grants, grant.Grant{
		Kind:  containerKind,
		Text:  fmt.Sprintf("have %s at once, each a sandbox of its own", text.Count(c.Max, "container")),
		Field: maxField,
	})
	if c.Login {
		grants = append(grants, grant.Grant{
			Kind:  "login",
			Text:  "read those images, fetched with your login to " + text.Join(missing(registries, nil), "and"),
			Field: loginField,
		})
	}
	return grants
}

// containerEgress returns what containers may reach, if there are any.
func (s Summary) containerEgress() egress.Rules {
	if s.Containers == nil {
		return nil
	}
	return s.Containers.Egress
}

func (c *comparison) containers() {
	before := c.before.Containers
	now := c.now.Containers
	switch {
	case now == nil && before == nil:
	case now == nil:
		c.addGone(Narrowed, containerKind, ContainersField, plain("the agent can no longer start containers"))
	case before == nil:
		c.add(Widened, containerKind, ContainersField,
			plain(fmt.Sprintf("the agent can now start containers, %d at once, which do not count towards its limits", now.Max)))
		c.containerImages(&plan.Containers{}, now)
	default:
		c.containerImages(before, now)
		c.containerCount(before.Max, now.Max)
		if !maps.Equal(before.PresetEnv, now.PresetEnv) { // The agent chooses a container's variables anyway.
			c.add(Changed, "env", ContainersField+".egress.presets", plain("presets now give containers other variables"))
		}
	}
}

// containerImages calls a pattern wider unless one earlier pattern allows all that it does.
func (c *comparison) containerImages(before, now *plan.Containers) {
	gained := "containers can now run %s"
	if before.Login && now.Login { // A login that is new has a finding of its own.
		gained += ", fetched with the login of whoever runs this"
	}
	for i, pattern := range now.Images {
		if !coveredBy(before.Images, pattern) && slices.Index(now.Images, pattern) == i {
			c.add(Widened, containerKind, imagesField.Index(i), Say(gained, pattern))
		}
	}
	for i, pattern := range before.Images {
		if coveredBy(now.Images, pattern) || slices.Index(before.Images, pattern) < i {
			continue
		}
		lost := "containers can no longer run %s"
		if slices.ContainsFunc(now.Images, func(kept plan.ImagePattern) bool { return covers(pattern, kept) }) {
			lost = "containers can no longer run all of %s"
		}
		c.addGone(Narrowed, containerKind, imagesField.Index(i), Say(lost, pattern))
	}
	if now.Login && !before.Login {
		c.add(Widened, "login", loginField, plain("the images of containers can now be fetched with the login of whoever runs this, and read"))
	} else if before.Login && !now.Login {
		c.addGone(Narrowed, "login", loginField, plain("the images of containers are no longer fetched with a login"))
	}
}

func covers(wide, narrow plan.ImagePattern) bool {
	return wide == narrow || imagename.Covers(string(wide), string(narrow))
}

func coveredBy(all []plan.ImagePattern, narrow plan.ImagePattern) bool {
	return slices.ContainsFunc(all, func(wide plan.ImagePattern) bool { return covers(wide, narrow) })
}

func (c *comparison) containerCount(before, now int) {
	if now > before {
		c.add(Widened, containerKind, maxField, plain(fmt.Sprintf("the number of containers is raised from %d to %d", before, now)))
	} else if now < before {
		c.add(Narrowed, containerKind, maxField, plain(fmt.Sprintf("the number of containers is lowered from %d to %d", before, now)))
	}
}

func (c *comparison) containerScope() {
	if c.now.Containers != nil {
		c.scope(containerScope, Scope{Egress: c.before.containerEgress()}, Scope{Egress: c.now.containerEgress()})
	}
}

// A ContainerDemand is what containers ask for besides their egress.
type ContainerDemand struct {
	Images []Named // the patterns
	Max    int
	Login  bool
}

func (d *Demands) addContainers(p *plan.Plan) {
	c := p.Containers
	if c == nil {
		return
	}
	d.Containers = &ContainerDemand{Max: c.Max, Login: c.Login}
	for i, pattern := range c.Images {
		d.Containers.Images = append(d.Containers.Images, Named{string(pattern), imagesField.Index(i)})
	}
	d.Images = append(d.Images, d.Containers.Images...)
}
