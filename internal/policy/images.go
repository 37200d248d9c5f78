package policy

import (
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
)

func (in *inspection) images() {
	if image := in.plan.Image; in.Images == nil && image.Build != nil && (in.Egress != nil || len(in.denied) > 0) {
		bound := diag.Field("egress")
		if in.Egress == nil {
			bound = "denyHosts"
		}
		in.refuse(image.Field, bound, "name an image that is built already", "a Dockerfile is built outside the egress rules, and the policy's images do not list %q", plan.BuiltPrefix)
	}
	if in.Images == nil {
		return
	}
	check := func(f diag.Field, ref string) {
		if !slices.ContainsFunc(in.Images, func(origin string) bool { return comesFrom(ref, origin) }) {
			in.refuse(f, "images", "use one from "+oneOf(in.Images), "the policy does not allow %q", ref)
		}
	}
	check(in.plan.Image.Field, in.plan.Image.Ref)
	for _, t := range slices.Sorted(maps.Keys(in.plan.Overrides)) {
		if image := in.plan.Overrides[t].Image; image != nil {
			check(image.Field, image.Ref)
		}
	}
	for _, f := range in.plan.Setup.Features {
		if _, local := f.Dir(); !local {
			check(f.Field, f.Ref)
		}
	}
	if k := in.plan.VM.Kernel; k != nil {
		check("vm.kernel", k.Ref)
	}
	if registry := in.plan.Kubernetes.Registry; registry != "" {
		check("kubernetes.registry", registry)
	}
}

// comesFrom reports whether ref is origin, or lies below it. A registry's name does not stand for its other ports.
func comesFrom(ref, origin string) bool {
	origin = strings.TrimSuffix(strings.TrimRight(origin, "*"), "/")
	rest, ok := strings.CutPrefix(ref, origin)
	switch {
	case !ok || origin == "" || strings.Contains(ref, "/../") || strings.Contains(ref, "%"):
		return false
	case rest == "" || origin == "oci:" || origin == plan.BuiltPrefix:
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
