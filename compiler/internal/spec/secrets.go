package spec

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access/reach"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/lazy"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

const maxSecrets = 256

type secretFields struct {
	From     *sourceFields
	Optional bool
	Broker   *struct{ Hosts []string }
	Env      bool
	File     *string
}

type sourceFields struct {
	Env, File, Dotenv string
	Command           []string
}

var secretName = lazy.Regexp(`^[A-Za-z_][A-Za-z0-9_]{0,127}$`)

func (c *checker) secrets(p *plan.Plan, to scope, fields map[string]secretFields) {
	base := to.base.Key("secrets")
	if len(fields) > maxSecrets {
		c.report(c.src.AtLabel(base, fmt.Sprintf("there are more than %d secrets", maxSecrets),
			"remove those that the agent does not need"))
		return
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		in := fields[name]
		f := base.Key(name)
		s := plan.Secret{Name: name, From: plan.SecretSource{Env: name}, Optional: in.Optional, Env: in.Env, Field: f}
		if !c.secretName(f, name) {
			continue
		}
		c.cloudClash(f, name, in, *to.secrets)
		if in.From != nil {
			s.From = c.source(f.Key("from"), name, *in.From)
		}
		switch {
		case in.Broker != nil && (in.Env || in.File != nil):
			c.report(c.src.AtLabel(f, name+" is both brokered and handed over",
				"a brokered secret's variable holds a placeholder already, so remove env and file"))
		case in.Broker != nil:
			s.Broker = c.brokerHosts(f.Key("broker").Key("hosts"), in.Broker.Hosts)
		case in.File != nil:
			s.File = cleanPath(*in.File)
		case !in.Env:
			s.File = path.Join(inside.SecretsDir, name)
		}
		if in.Broker == nil && (in.File != nil || !in.Env) {
			c.secretFile(p, *to.secrets, s)
		}
		if _, set := p.Env[name]; set && (s.Env || in.Broker != nil) {
			holder := diag.Field("env")
			if slices.Contains(p.RunOnly, name) {
				holder = "runEnv"
			}
			c.report(c.src.AtLabel(holder.Key(name), name+" is also a secret", "remove it from "+string(holder)))
		}
		*to.secrets = append(*to.secrets, s)
	}
	// A faulty rule has its own message, and a mirror's is not known before the lock.
	if c.diags.Err() == nil && len(c.mirrored) == 0 {
		c.diags = append(c.diags, unreachableBrokers(c.src, *to.secrets, *to.rules)...)
	}
}

func (c *checker) secretName(f diag.Field, name string) bool {
	ok := secretName().MatchString(name) && !strings.HasPrefix(name, "AGENTSPEC_") && name != "HOME" && name != "PATH"
	if !ok {
		c.report(c.src.AtLabel(f, fmt.Sprintf("%q cannot be a secret's name", name),
			"name it like a variable of your own, such as ACME_TOKEN"))
	}
	return ok
}

func (c *checker) source(f diag.Field, name string, in sourceFields) plan.SecretSource {
	given := 0
	for _, n := range []int{len(in.Env), len(in.File), len(in.Dotenv), len(in.Command)} {
		given += min(n, 1)
	}
	aboutSource := func(d diag.Diagnostic) bool { return strings.HasPrefix(string(d.Field), string(f)) }
	switch {
	case given != 1 && !slices.ContainsFunc(c.diags, aboutSource):
		c.report(c.src.AtValue(f, fmt.Sprintf("%s must name exactly one source", f), `for example:  from: env: "ACME_TOKEN"`))
	case in.Env != "" && !variableName.MatchString(in.Env):
		// The source line is left out, in case this is the value itself.
		d := c.src.AtValue(f.Key("env"), fmt.Sprintf("%s is not a variable's name", f.Key("env")),
			`give the name alone, as in  env: "ACME_TOKEN"`)
		d.Source = ""
		c.report(d)
	}
	if in.Dotenv != "" {
		return plan.SecretSource{File: cleanPath(in.Dotenv), Variable: name}
	}
	return plan.SecretSource{Env: in.Env, File: cleanPath(in.File), Command: in.Command}
}

func (c *checker) brokerHosts(f diag.Field, hosts []string) []egress.Pattern {
	if len(hosts) == 0 {
		c.report(c.src.AtValue(f, "a brokered secret needs at least one host", `for example:  hosts: ["api.github.com"]`))
	}
	var patterns []egress.Pattern
	for i, host := range hosts {
		p, problem, hint := HostPattern(host)
		if p == egress.Any {
			problem = "a secret that any host can get is no secret"
			hint = "name the hosts that need it"
		}
		if problem != "" {
			hint, _, _ = strings.Cut(hint, ": {") // here it is a host alone, not a rule
			c.report(c.src.AtValue(f.Index(i), problem, hint))
		}
		patterns = append(patterns, p)
	}
	return patterns
}

// secretFile checks that the file's symlink is made in the sandbox's own root, and nowhere on the host.
func (c *checker) secretFile(p *plan.Plan, others []plan.Secret, s plan.Secret) {
	problem := ""
	if !fsutil.Within(path.Dir(s.File), inside.SecretsDir) {
		problem, _ = badMountPath(s.File)
	}
	switch {
	case fsutil.Within(s.File, inside.Workspace):
		problem = "it would become part of the diff"
	case slices.ContainsFunc(p.Mounts, func(m plan.Mount) bool { return fsutil.Overlap(s.File, m.Path) }):
		problem = "a mount is there"
	case slices.ContainsFunc(p.Caches, func(dir string) bool { return fsutil.Overlap(s.File, dir) }):
		problem = "a cache is there"
	case slices.ContainsFunc(others, func(o plan.Secret) bool { return fsutil.Overlap(s.File, o.File) }):
		problem = "another secret is there"
	}
	if problem != "" {
		c.report(c.src.AtValue(s.Field.Key("file"), fmt.Sprintf("cannot put a secret at %q: %s", s.File, problem),
			fmt.Sprintf("for example:  file: %q", path.Join(inside.SecretsDir, s.Name))))
	}
}

// unreachableBrokers reports each brokered host that no rule lets the sandbox reach.
func unreachableBrokers(src *diag.Source, secrets []plan.Secret, rules egress.Rules) (diags diag.List) {
	for _, s := range secrets {
		for i, host := range s.Broker {
			if !slices.ContainsFunc(rules, func(r egress.Rule) bool { return reach.Overlap(r.Host, host) }) {
				diags = append(diags, src.AtValue(s.Field.Key("broker").Key("hosts").Index(i),
					fmt.Sprintf("%s is brokered to %s, which no egress rule allows", s.Name, host),
					fmt.Sprintf("add  egress: hosts: %q: {}", host)))
			}
		}
	}
	return diags
}

// CheckBrokers reports each brokered host that no rule reaches. The Plan must have all its rules by then.
func (s *Spec) CheckBrokers() error {
	p := s.Plan
	diags := slices.Concat(unreachableBrokers(p.Source, p.Secrets, p.Egress),
		unreachableBrokers(p.Source, p.Prepare.Secrets, p.Prepare.Egress))
	for _, service := range p.Services {
		diags = append(diags, unreachableBrokers(p.Source, service.Secrets, service.Egress)...)
	}
	return diags.Err()
}

func sortSecrets(secrets []plan.Secret) {
	slices.SortFunc(secrets, func(a, b plan.Secret) int { return strings.Compare(a.Name, b.Name) })
}
