package policy

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/internal/eval"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/text"
)

// services checks the number of services, and what each asks for besides its image and its grants.
func (c *checker) services() {
	if most := c.Services.Max; most != nil && len(c.demands.Services) > *most {
		c.refuse("services", "services.max", "remove some", "the policy allows %s, and the spec has %d",
			text.Count(*most, "service"), len(c.demands.Services))
	}
	for _, s := range c.demands.Services {
		if s.Root && c.Services.Root != nil && !*c.Services.Root {
			c.refuse(s.Field.Key("root"), "services.root", "give it a user in its place",
				"the policy does not allow service %s to run as root", s.Name)
		}
		// A limit that the policy requires is the run's unless the service has its own, so only its size is left to check.
		for _, f := range plan.AllLimits() {
			most := c.limits.Value(f)
			if value := s.Limits.Value(f); most > 0 && value > most && value != c.demands.Limits.Value(f) {
				c.refuse(s.Field+"."+diag.Field(f), diag.Field(f), "set it to at most "+c.limits.Describe(f),
					"%s of service %s is %s, which is more than the policy allows", f, s.Name, s.Limits.Describe(f))
			}
		}
	}
}

// accessFields are those of a service that plain CUE also sees in the place of the agent's. Otherwise
// a service could have what a policy denies to the agent, and pass it on.
var accessFields = []string{"image", "egress", "secrets", "mounts", "limits"}

func isAccessField(f diag.Field) bool {
	top, _, _ := strings.Cut(string(f), ".")
	return slices.Contains(accessFields, top)
}

// asService returns rendered specs with the access of one of their services in the place of the agent's.
func asService(specs []object, name string) (swapped []object) {
	for _, spec := range specs {
		service := spec["services"].(object)[name].(object)
		spec = maps.Clone(spec)
		for _, f := range accessFields {
			spec[f] = service[f]
		}
		swapped = append(swapped, spec)
	}
	return swapped
}

// blameSandboxes holds each sandbox to the plain CUE by itself, to say which of them break it.
func (c *checker) blameSandboxes(ctx context.Context, specs []object) error {
	shared, err := eval.Constrain(ctx, c.src, specs)
	if err != nil {
		return err
	}
	c.reportBroken(shared, "")
	for _, s := range c.plan.Services {
		broken, err := eval.Constrain(ctx, c.src, asService(specs, s.Name))
		if err != nil {
			return err
		}
		c.reportBroken(withoutShared(broken, shared), s.Field)
	}
	return c.blameContainers(ctx, specs, shared)
}

// withoutShared takes from the constraints that a sandbox breaks those that it has from the agent's, which breaks them too.
func withoutShared(broken, shared diag.List) diag.List {
	return slices.DeleteFunc(broken, func(d diag.Diagnostic) bool {
		same := func(other diag.Diagnostic) bool { return other.Field == d.Field && other.Message == d.Message }
		inherited := !isAccessField(d.Field) || strings.HasPrefix(string(d.Field), "limits")
		return inherited && slices.ContainsFunc(shared, same)
	})
}

func (r *specRenderer) serviceFields() object {
	services := object{}
	for _, s := range r.plan.Services {
		limits := s.Limits
		limits.Time = r.plan.Limits.Time     // It ends with the run.
		limits.Tokens = r.plan.Limits.Tokens // It spends the run's.
		fields := object{
			"image":       s.Image.Ref,
			"env":         nonNilMap(s.Env),
			"ports":       nonNilList(s.Ports),
			"aliases":     nonNilList(s.Aliases),
			"after":       nonNilList(s.After),
			"data":        nonNilList(s.Data),
			"files":       nonNilMap(s.Files),
			"root":        s.Root,
			"once":        s.Once,
			"localhost":   s.Localhost,
			"readyWithin": s.ReadyWithin,
			"egress":      r.rules(s.Egress, s.Field),
			"secrets":     r.secretFields(s.Secrets),
			"mounts":      r.mountFields(s.Mounts),
			"limits":      limitFields(limits),
		}
		setIfNonZero(fields, "localhostPorts", s.LocalhostPorts)
		setIfNonZero(fields, "entrypoint", s.Entrypoint)
		setIfNonZero(fields, "command", s.Command)
		setIfNonZero(fields, "ready", s.Ready)
		setIfNonZero(fields, "dir", s.Dir)
		setIfNonZero(fields, "user", s.User)
		services[s.Name] = fields
	}
	return services
}
