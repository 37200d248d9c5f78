package spec

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/base/imagename"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// MaxImagePatterns is the most that containers.images can list.
const MaxImagePatterns = 128

type containerFields struct {
	Images []string
	Max    int
	Login  bool
	Egress EgressFields
}

// containers adds the containers to p, which has all else by now.
func (c *checker) containers(p *plan.Plan, in *containerFields) {
	if in == nil {
		return
	}
	own := &plan.Containers{Images: c.imagePatterns(in.Images), Max: in.Max, Login: in.Login, PresetEnv: map[string]string{}}
	p.Containers = own
	c.egress(scope{base: access.ContainersField, rules: &own.Egress, env: own.PresetEnv}, in.Egress)
	c.diags = append(c.diags, dockerClashes(p)...)
}

func (c *checker) imagePatterns(written []string) (patterns []plan.ImagePattern) {
	f := access.ContainersField.Key("images")
	if len(written) == 0 {
		c.report(c.src.AtLabel(f, "containers allows no image", `list those that the tests use, as in  images: ["postgres:17"]`))
	}
	if len(written) > MaxImagePatterns {
		c.report(c.src.AtLabel(f, fmt.Sprintf("there are more than %d images", MaxImagePatterns),
			`use a wildcard, such as "ghcr.io/acme/*"`))
		return nil
	}
	for i, pattern := range written {
		full, err := imagename.ParsePattern(pattern)
		if err != nil {
			c.report(c.src.AtValue(f.Index(i), err.Problem, err.Hint))
		}
		patterns = append(patterns, plan.ImagePattern(full))
	}
	return patterns
}

// dockerClashes reports each variable and port that the Docker API needs, and that p has for something else.
func dockerClashes(p *plan.Plan) diag.List {
	if p.Containers == nil {
		return nil
	}
	return append(dockerVariableClashes(p), dockerPortClashes(p)...)
}

func dockerVariableClashes(p *plan.Plan) (diags diag.List) {
	needed := inside.DockerEnv()
	needed["DOCKER_TLS_VERIFY"] = "" // With any value, clients would expect TLS.
	for _, name := range slices.Sorted(maps.Keys(needed)) {
		if f, set := setsOtherwise(p, name, needed[name]); set {
			diags = append(diags, dockerClash(p, f, name+" would keep clients from the Docker API of containers",
				"remove it: containers sets all that they need"))
		}
	}
	return diags
}

// setsOtherwise returns the field that gives the agent a variable with another value than the one wanted, if any does.
func setsOtherwise(p *plan.Plan, name, wanted string) (_ diag.Field, found bool) {
	if value, set := p.Env[name]; set && value != wanted {
		if slices.Contains(p.RunOnly, name) {
			return diag.Field("runEnv").Key(name), true
		}
		return diag.Field("env").Key(name), true
	}
	if p.Agent != nil {
		if value, set := p.Agent.Env[name]; set && value != wanted {
			return agentField.Key("env").Key(name), true
		}
	}
	for _, s := range p.Secrets {
		if s.Name == name && (s.Env || s.Broker != nil) {
			return s.Field, true
		}
	}
	return "", false
}

func dockerPortClashes(p *plan.Plan) (diags diag.List) {
	port := netip.MustParseAddrPort(inside.DockerAddress).Port()
	message := fmt.Sprintf("port %d is the Docker API of containers", port)
	if slices.Contains(p.Ports, port) {
		diags = append(diags, dockerClash(p, "ports", message+", which only the sandbox may reach", "have the server use another"))
	}
	for _, s := range p.Services {
		for _, local := range localPorts(s) {
			if local.number == port {
				diags = append(diags, dockerClash(p, local.field, message+", so service "+s.Name+" cannot have it at localhost",
					"reach the service by its name alone"))
			}
		}
	}
	return diags
}

func dockerClash(p *plan.Plan, f diag.Field, message, hint string) diag.Diagnostic {
	if _, placed := p.Source.Places[f]; !placed {
		return p.Source.AtLabel(access.ContainersField, message, hint+"; it comes from your config.cue")
	}
	d := p.Source.AtLabel(f, message, hint)
	d.Notes = []diag.Note{{Pos: p.Source.Place(access.ContainersField).Label, Message: "containers is here"}}
	return d
}
