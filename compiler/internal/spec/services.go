package spec

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/lazy"
)

const servicesField = diag.Field("services")

type serviceFields struct {
	Image                      imageFields
	Entrypoint, Command, Ready []string
	Dir, User                  *string
	Root, Localhost, Once      bool
	Env, Files                 map[string]string
	Ports                      []json.Number
	LocalhostPorts             map[string]json.Number
	Aliases, After, Data       []string
	ReadyWithin                string
	Egress                     EgressFields
	Secrets                    map[string]secretFields
	Mounts                     map[string]mountFields
	Limits                     LimitFields
}

// services adds the services to p, which has all else by now.
func (c *checker) services(p *plan.Plan, fields map[string]serviceFields) {
	if len(fields) > plan.MaxServices {
		message := fmt.Sprintf("there are %d services, and a run can have %d", len(fields), plan.MaxServices)
		c.report(c.src.AtLabel(servicesField, message, "remove those that the agent does not need"))
		return
	}
	if len(fields) == 0 {
		return
	}
	// The slice never moves, since a preset adds to a service's rules once its mirror is known.
	p.Services = make([]plan.Service, len(fields))
	for i, name := range slices.Sorted(maps.Keys(fields)) {
		c.service(p, &p.Services[i], name, fields[name])
	}
	c.serviceNames(p.Services, fields)
	c.serviceOrder(p.Services, fields)
	c.diags = append(c.diags, shadowedHosts(p)...)
	c.diags = append(c.diags, sharedLocalPorts(p)...)
}

func (c *checker) service(p *plan.Plan, s *plan.Service, name string, in serviceFields) {
	f := servicesField.Key(name)
	*s = plan.Service{
		Role:      c.role(f, name, in),
		Image:     c.anyImage(f.Key("image"), in.Image),
		Env:       in.Env,
		Mounts:    c.mounts(f.Key("mounts"), in.Mounts),
		Egress:    egress.Rules{},
		PresetEnv: map[string]string{},
		Limits:    inherited(c.limitsAt(f, in.Limits), p.Limits),
		Field:     f,
	}
	c.env(f.Key("env"), in.Env)
	c.servicePlaces(s, in, p.Workspace)
	if s.Image.Kind == plan.HostImage && len(in.Entrypoint)+len(in.Command) == 0 {
		c.report(c.src.AtLabel(f, fmt.Sprintf(`service %s has nothing to run, since image "host" has no command`, name),
			`add one, as in  command: ["redis-server"]`))
	}
	own := scope{f, &s.Egress, &s.Secrets, s.PresetEnv}
	c.egress(own, in.Egress)
	c.secrets(&plan.Plan{Mounts: s.Mounts}, own, in.Secrets)
	for _, secret := range s.Secrets {
		c.serviceSecret(s, secret)
	}
}

// inherited returns a service's limits, with the run's in the place of those that it lacks.
func inherited(own, run plan.Limits) plan.Limits {
	return plan.Limits{
		CPUs:   cmp.Or(own.CPUs, run.CPUs),
		Memory: cmp.Or(own.Memory, run.Memory),
		Pids:   cmp.Or(own.Pids, run.Pids),
		Disk:   cmp.Or(own.Disk, run.Disk),
	}
}

var imageUser = lazy.Regexp(`^\w[\w.-]{0,63}(:\w[\w.-]{0,63})?$`)

func (c *checker) role(f diag.Field, name string, in serviceFields) plan.Role {
	r := plan.Role{
		Name:        name,
		Aliases:     slices.DeleteFunc(sortedSet(in.Aliases), func(alias string) bool { return strings.EqualFold(alias, name) }),
		Localhost:   in.Localhost,
		Ports:       c.ports(f.Key("ports"), in.Ports),
		Entrypoint:  in.Entrypoint,
		Command:     in.Command,
		Root:        in.Root,
		After:       sortedSet(in.After),
		Once:        in.Once,
		Ready:       in.Ready,
		ReadyWithin: c.duration(f.Key("readyWithin"), in.ReadyWithin),
	}
	r.LocalhostPorts = c.localhostPorts(f.Key("localhostPorts"), in.LocalhostPorts, r.Ports)
	if len(in.Entrypoint) > 0 {
		c.commandAt(f.Key("entrypoint"), in.Entrypoint)
	}
	if in.Command != nil && len(in.Command) == 0 {
		c.report(c.src.AtValue(f.Key("command"), "an empty command would leave the image's CMD as it is",
			"remove it; to run the entrypoint with no arguments, set  entrypoint"))
	}
	for i, arg := range in.Command {
		c.argument(f.Key("command").Index(i), arg)
	}
	c.commandAt(f.Key("ready"), in.Ready)
	if in.Once && in.Ready != nil {
		c.report(c.src.AtLabel(f.Key("ready"), "a service that runs once is ready when it has exited", "remove ready or once"))
	}
	if in.Dir != nil {
		r.Dir = path.Clean(*in.Dir)
		if !path.IsAbs(r.Dir) || strings.ContainsFunc(r.Dir, unicode.IsControl) {
			c.report(c.src.AtValue(f.Key("dir"), fmt.Sprintf("%q is not an absolute path", *in.Dir), `for example:  dir: "/srv/app"`))
		}
	}
	if in.User != nil {
		r.User = *in.User
		if !imageUser().MatchString(r.User) {
			c.report(c.src.AtValue(f.Key("user"), fmt.Sprintf("%q is not a user", r.User),
				`write a name or a number, and perhaps a group, as in "postgres" or "999:999"`))
		}
	}
	return r
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }
