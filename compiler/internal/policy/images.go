package policy

import (
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
)

// CheckImage reports whether the policy forbids an image or a Feature that is about to be
// fetched, and that the Plan does not have yet.
func (p Policy) CheckImage(s *spec.Spec, image access.Named) diag.List {
	var diags diag.List
	for _, l := range p.layers {
		c := &checker{layer: l, plan: s.Plan, demands: access.Demands{Images: []access.Named{image}}}
		c.images()
		diags = append(diags, c.diags...)
	}
	return diags
}

func (c *checker) images() {
	if c.Images == nil {
		c.builds()
		return
	}
	for _, image := range c.demands.Images {
		origins := c.Images
		if slices.Contains(c.containerImages(), image) { // As a pattern, "oci:5000/app" names a registry and its port.
			origins = slices.DeleteFunc(slices.Clone(origins), func(origin string) bool { return isLocalKind(trimOrigin(origin)) })
		}
		if !slices.ContainsFunc(origins, func(origin string) bool { return comesFrom(image.Name, origin) }) {
			c.refuse(image.Field, "images", "use one from "+orList(c.Images), "the policy does not allow %q", image.Name)
		}
	}
}

// builds refuses a Dockerfile under a policy that bounds egress and has no list of images.
func (c *checker) builds() {
	bound, bounded := c.egressBound()
	if !bounded {
		return
	}
	for _, build := range c.demands.Builds {
		c.refuse(build.Field, bound, "name an image that is built already",
			"a Dockerfile is built outside the egress rules, and the policy's images do not list %q", plan.BuiltPrefix)
	}
}

// egressBound returns the field by which the policy bounds egress, if it does.
func (c *checker) egressBound() (_ diag.Field, bounded bool) {
	if c.Egress != nil {
		return "egress", true
	}
	return "denyHosts", len(c.denied) > 0
}

func (c *checker) packages() {
	if c.Packages == nil {
		return
	}
	for _, p := range c.demands.Packages {
		listed := slices.ContainsFunc(c.Packages, func(pattern string) bool { return matchName(pattern, p.Name) })
		if !listed && !spec.IsPresetPackage(p.Name) {
			c.refuse(p.Field, "packages", "use a preset's, or "+orList(c.Packages),
				"the policy does not allow the package %s", p.Name)
		}
	}
}

// comesFrom reports whether ref is origin, or lies below it. A registry's name does not stand for its other ports.
// If ref is a pattern, the answer holds for all that it matches, since its wildcards must come after origin.
func comesFrom(ref, origin string) bool {
	origin = trimOrigin(origin)
	rest, ok := strings.CutPrefix(ref, origin)
	switch {
	case !ok || origin == "" || hasWildcard(origin) || strings.Contains(ref, "/../") || strings.Contains(ref, "%"):
		return false
	case rest == "" || isLocalKind(origin):
		return true
	case origin == "host":
		return false
	}
	if _, afterScheme, isURL := strings.Cut(origin, "://"); isURL {
		origin = afterScheme
	}
	// After a host alone, ":" would start a port and "@" end a login. After a path they start a tag and a digest.
	hasPath := strings.Contains(origin, "/")
	return rest[0] == '/' || hasPath && (rest[0] == ':' || rest[0] == '@')
}

func trimOrigin(origin string) string { return strings.TrimSuffix(strings.TrimRight(origin, "*"), "/") }

// isLocalKind reports whether an origin stands for all layouts or for all builds.
func isLocalKind(origin string) bool { return origin == "oci:" || origin == plan.BuiltPrefix }
