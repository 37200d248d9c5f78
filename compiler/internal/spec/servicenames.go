package spec

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/lazy"
	"github.com/agentspec/agentspec/internal/base/text"
)

const maxAliases = 32

// ownName is the host name of every sandbox.
const ownName = "sandbox"

// A service's name is a host's and a directory's.
var serviceName = lazy.Regexp(`^[A-Za-z0-9_]([\w.-]{0,126}\w)?$`)

// serviceNames checks that each name and alias can be looked up, and leads to one service.
func (c *checker) serviceNames(services []plan.Service, fields map[string]serviceFields) {
	type owner struct {
		service string
		at      diag.Pos
	}
	owners := map[string]owner{}
	claim := func(s plan.Service, name string, at func(diag.Field, string, string) diag.Diagnostic, f diag.Field) {
		if problem := badServiceName(name); problem != "" {
			c.report(at(f, fmt.Sprintf("%.130q cannot name a service: %s", name, problem), `choose a name such as "db"`))
			return
		}
		d := at(f, "", "rename one; a look-up does not tell capitals from small letters")
		first, taken := owners[strings.ToLower(name)]
		if !taken {
			owners[strings.ToLower(name)] = owner{s.Name, d.Pos}
		} else if first.service != s.Name {
			d.Message = fmt.Sprintf("%s is already a name of service %s", name, first.service)
			d.Notes = []diag.Note{{Pos: first.at, Message: "it gets that name here"}}
			c.report(d)
		}
	}
	for _, s := range services {
		claim(s, s.Name, c.src.AtLabel, s.Field)
	}
	for _, s := range services {
		f := s.Field.Key("aliases")
		if len(s.Aliases) > maxAliases {
			c.report(c.src.AtLabel(f, fmt.Sprintf("there are more than %d aliases", maxAliases), "remove those that nothing looks up"))
			continue
		}
		for i, alias := range fields[s.Name].Aliases {
			claim(s, alias, c.src.AtValue, f.Index(i))
		}
	}
}

func badServiceName(name string) string {
	host, err := egress.ParseHost(name)
	_, isAddress := host.Addr()
	switch {
	case !serviceName().MatchString(name):
		return `it takes up to 128 letters, digits, "_", "-" and ".", and neither of the last two at an end`
	case err != nil || isAddress:
		return "a resolver would not take it for a host's name"
	case host.IsLocal() || host == ownName:
		return "in every sandbox, that name is the sandbox's own"
	}
	return ""
}

// serviceOrder checks that each service can start: all that it comes after exist, and none waits for it.
func (c *checker) serviceOrder(services []plan.Service, fields map[string]serviceFields) {
	names := slices.Sorted(maps.Keys(fields))
	done := map[string]bool{}
	var visit func(waiting []string)
	visit = func(waiting []string) {
		name := waiting[len(waiting)-1]
		for i, other := range fields[name].After {
			f := servicesField.Key(name).Key("after").Index(i)
			if !slices.Contains(names, other) {
				c.report(c.src.AtValue(f, fmt.Sprintf("there is no service %q", other), unknownServiceHint(other, services, names)))
			} else if start := slices.Index(waiting, other); start >= 0 {
				cycle := strings.Join(waiting[start:], " after ") + " after " + other
				c.report(c.src.AtValue(f, "a service would wait for itself: "+cycle, "remove one of these from  after"))
			} else if !done[other] {
				visit(append(slices.Clone(waiting), other))
			}
		}
		done[name] = true
	}
	for _, name := range names {
		if !done[name] {
			visit([]string{name})
		}
	}
}

func unknownServiceHint(name string, services []plan.Service, names []string) string {
	guess, _ := text.Nearest(name, names)
	if i := slices.IndexFunc(services, func(s plan.Service) bool { return slices.Contains(s.Aliases, name) }); i >= 0 {
		guess = services[i].Name
	}
	if guess != "" {
		return fmt.Sprintf("did you mean %q?", guess)
	}
	return "the services are " + text.Join(names, "and")
}

// shadowedHosts reports each name of a service that a rule allows as a host too. The service would get its traffic.
func shadowedHosts(p *plan.Plan) (diags diag.List) {
	rules := slices.Concat(p.Egress, p.Prepare.Egress)
	for _, s := range p.Services {
		rules = append(rules, s.Egress...)
	}
	for _, s := range p.Services {
		diags = append(diags, shadowedBy(p, s.Name, s.Field, rules)...)
		for _, alias := range s.Aliases {
			diags = append(diags, shadowedBy(p, alias, s.Field.Key("aliases"), rules)...)
		}
	}
	return diags
}

// shadowedBy refuses a name that a rule spells out or that a secret is sent to, and warns of one that a wildcard covers.
func shadowedBy(p *plan.Plan, name string, f diag.Field, rules egress.Rules) diag.List {
	host := egress.Host(strings.ToLower(name))
	clash := func(message string, other diag.Field, note string) diag.Diagnostic {
		d := p.Source.AtLabel(f, message, "give the service another name")
		d.Notes = []diag.Note{{Pos: p.Source.Place(other).Label, Message: note}}
		return d
	}
	for _, secret := range p.AllSecrets() {
		if slices.ContainsFunc(secret.Broker, func(to egress.Pattern) bool { return to.Matches(host) }) {
			message := fmt.Sprintf("%s is the name of a service, and of a host that %s is brokered to", name, secret.Name)
			return diag.List{clash(message, secret.Field, "the secret is here")}
		}
	}
	message := name + " is the name of a service, and so hides the allowed host of that name"
	matching := rules.ForHost(host)
	if i := slices.IndexFunc(matching, func(r egress.Rule) bool { return string(r.Host) == string(host) }); i >= 0 {
		return diag.List{clash(message, matching[i].Field, "the host is allowed here")}
	}
	if len(matching) > 0 && strings.Contains(name, ".") { // No public host has a name without a dot.
		return diag.List{clash(message, matching[0].Field, "this rule covers it").AsWarning()}
	}
	return nil
}

// CheckServices reports the clashes that only the lock shows: with a mirror's host, or between the ports of images.
func (s *Spec) CheckServices() error {
	return slices.Concat(shadowedHosts(s.Plan), sharedLocalPorts(s.Plan), dockerClashes(s.Plan)).Err()
}
