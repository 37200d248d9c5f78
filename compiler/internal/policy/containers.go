package policy

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/internal/eval"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/base/imagename"
	"github.com/agentspec/agentspec/internal/base/text"
)

// containers checks what containers ask for besides their egress, their limits and the origin of their images.
func (c *checker) containers() {
	asked := c.demands.Containers
	if asked == nil {
		return
	}
	c.containerCount(asked.Max)
	if asked.Login && c.Containers.Login != nil && !*c.Containers.Login {
		c.refuse("containers.login", "containers.login", "remove it", "the policy does not allow containers to be pulled with a login")
	}
	if c.Services.Root != nil && !*c.Services.Root {
		c.refuse(access.ContainersField, "services.root", "use  services  in their place",
			"the policy does not allow a service to run as root, which any container can")
	}
	for _, image := range asked.Images {
		c.containerRegistry(image)
	}
	if bound, bounded := c.egressBound(); bounded && c.Images == nil {
		for _, image := range asked.Images {
			if hasWildcard(image.Name) {
				c.refuse(image.Field, bound, "name each image with its tag",
					"with %q the agent chooses what is sent to a registry, outside the egress rules, and the policy lists no images", image.Name)
			}
		}
	}
}

// containerRegistry refuses a pattern whose registry is a denied host.
func (c *checker) containerRegistry(image access.Named) {
	registry := url.URL{Host: imagename.Registry(image.Name)}
	host, _ := egress.ParseHost(registry.Hostname()) // Nothing is pulled from a host that does not parse.
	if i := slices.IndexFunc(c.denied, func(d egress.Pattern) bool { return d.Matches(host) }); i >= 0 {
		c.refuse(image.Field, diag.Field("denyHosts").Index(i), "use another registry",
			"the policy denies %s, from which %q is pulled", c.denied[i], image.Name)
	}
}

// containerCount holds containers to their own bound. A policy that has none counts them as services.
func (c *checker) containerCount(asked int) {
	most := c.Containers.Max
	bound := diag.Field("containers.max")
	if most == nil && c.Services.Max != nil {
		most = new(max(0, *c.Services.Max-len(c.demands.Services)))
		bound = "services.max"
	}
	if most == nil || asked <= *most {
		return
	}
	hint := "lower containers.max"
	if *most == 0 {
		hint = "remove containers"
	}
	c.refuse("containers.max", bound, hint, "the policy allows %s at once, and the spec allows %d", text.Count(*most, "container"), asked)
}

func hasWildcard(pattern string) bool { return strings.Contains(pattern, "*") }

// containerFields renders the containers. A spec without them is shown as one that allows none.
func (r *specRenderer) containerFields() object {
	var c plan.Containers
	if r.plan.Containers != nil {
		c = *r.plan.Containers
	}
	return object{"images": nonNilList(c.Images), "max": c.Max, "login": c.Login, "egress": r.rules(c.Egress, access.ContainersField)}
}

// asContainer returns rendered specs with the access of a container of some image in the place of the agent's.
// No constraint can be proved of all that a wildcard matches, so such an image is also left out, which breaks any.
func asContainer(specs []object, image string) (swapped []object) {
	for _, spec := range specs {
		spec = maps.Clone(spec)
		spec["egress"] = spec["containers"].(object)["egress"]
		spec["secrets"] = object{}
		spec["mounts"] = object{}
		spec["image"] = image
		swapped = append(swapped, spec)
		if hasWildcard(image) {
			spec = maps.Clone(spec)
			delete(spec, "image")
			swapped = append(swapped, spec)
		}
	}
	return swapped
}

// containerImages returns the patterns of the Plan's containers, if it has any.
func (c *checker) containerImages() []access.Named {
	if c.demands.Containers == nil {
		return nil
	}
	return c.demands.Containers.Images
}

// blameContainers reports the constraints that containers break. It stops at the first image that breaks one.
func (c *checker) blameContainers(ctx context.Context, specs []object, shared diag.List) error {
	for _, image := range c.containerImages() {
		broken, err := eval.Constrain(ctx, c.src, asContainer(specs, image.Name))
		if err != nil {
			return err
		}
		broken = withoutShared(broken, shared)
		if len(broken) == 0 {
			continue
		}
		aboutImage := func(d diag.Diagnostic) bool { return d.Field == "image" }
		switch {
		case !slices.ContainsFunc(broken, aboutImage):
			c.reportBroken(broken, access.ContainersField)
		case hasWildcard(image.Name):
			c.refuse(image.Field, "spec.image", "name each image with its tag", "the policy constrains images, and cannot judge all that %q matches", image.Name)
		default:
			c.refuse(image.Field, "spec.image", "use another image", "%q breaks the policy's constraint on images", image.Name)
		}
		return nil
	}
	return nil
}
