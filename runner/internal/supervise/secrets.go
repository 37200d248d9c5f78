package supervise

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access/reach"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/base/treepath"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/internal/secret/login"
	"github.com/agentspec/agentspec/runner/internal/proxy"
	"github.com/agentspec/agentspec/runner/internal/store"
)

func (r *run) openVault(ctx context.Context, secrets []plan.Secret, id string) (*secret.Vault, error) {
	defer debug.Stage(ctx, "read the secrets")()
	vault, err := secret.Open(ctx, secrets, r.job.SecretSources, r.workspace().Dirs.Config, id)
	if err != nil {
		return nil, err
	}
	for _, s := range secrets {
		if r.needsTLS(s.Name) {
			vault.RequireTLS(s.Name)
		}
	}
	if absent := r.absentSecrets(secrets, vault); len(absent) > 0 {
		r.workspace().Tell("optional, and absent from this run: " + strings.Join(absent, ", "))
	}
	if short := vault.Short(); len(short) > 0 {
		const warning = "warning: the value of %s is so short that unrelated text may be masked or marked; " +
			"if it is no real secret, put it in env"
		r.workspace().Tellf(warning, text.Some(short))
	}
	return vault, nil
}

// absentSecrets words each optional secret that was not found. An agent needs only one of its own credentials,
// so those are left out.
func (r *run) absentSecrets(secrets []plan.Secret, vault *secret.Vault) (absent []string) {
	agent := r.job.Artifact.Run.Agent
	for _, s := range secrets {
		isCredential := agent != nil && slices.Contains(agent.Credentials, s.Name)
		if !isCredential && slices.Contains(vault.Absent(), s.Name) {
			absent = append(absent, fmt.Sprintf("%s (from %v)", s.Name, r.job.SecretSources[s.Name]))
		}
	}
	return absent
}

// needsTLS reports whether a secret is tied to its hosts by more than the spec's word. Only a certificate proves a host's name.
func (r *run) needsTLS(name string) bool {
	return slices.Contains(r.job.TLSOnly, name) || login.In(r.workspace().Dirs.State).Holds(r.job.SecretSources[name])
}

// checkBrokered refuses to start if the sandbox could read a secret that it must not have,
// or if the proxy would deny every request that carries one.
func (r *run) checkBrokered(ctx context.Context) error {
	spec := r.job.Artifact.Run
	brokered := slices.DeleteFunc(slices.Clone(spec.Secrets), func(secret plan.Secret) bool { return secret.Broker == nil })
	for _, secret := range slices.Concat(brokered, spec.Prepare.Secrets) {
		if err := r.checkSourceHidden(ctx, secret.Name); err != nil {
			return err
		}
	}
	for _, secret := range r.job.hiddenFrom(r.job.Artifact) { // Only those of services can fail by now.
		if r.checkSourceHidden(ctx, secret.Name) != nil {
			return advice.Errorf("keep it in a file that is ignored and was never committed, or outside the repository",
				"%s is a service's secret, but the agent could read its file, %s", secret.Name, r.job.SecretSources[secret.Name].File)
		}
	}
	if err := r.checkRoutes(spec.Secrets, spec.Egress); err != nil {
		return err
	}
	return r.checkRoutes(spec.Prepare.Secrets, spec.Prepare.Egress)
}

// hiddenFrom returns the secrets of all of the job's sandboxes, but for those that are handed over to the one of a.
func (job Job) hiddenFrom(a *artifact.Artifact) []plan.Secret {
	all := slices.Concat(job.Artifact.Run.Secrets, job.Artifact.Run.Prepare.Secrets)
	for _, service := range job.Artifact.Services {
		all = append(all, service.Run.Secrets...)
	}
	own := slices.Concat(a.Run.Secrets, a.Run.Prepare.Secrets)
	return slices.DeleteFunc(all, func(s plan.Secret) bool {
		brokered := slices.ContainsFunc(own, func(o plan.Secret) bool { return o.Name == s.Name && o.Broker != nil })
		return !brokered && slices.ContainsFunc(own, func(o plan.Secret) bool { return o.Name == s.Name })
	})
}

// checkSourceHidden fails if the sandbox could read the very file that a secret comes from.
func (r *run) checkSourceHidden(ctx context.Context, name string) error {
	file := r.job.SecretSources[name].File
	if file == "" {
		return nil
	}
	rel, inWorkspace := strings.CutPrefix(file, r.workspace().Path+"/")
	if r.getsFile(rel) {
		return advice.Errorf("add it to .gitignore or to workspace.exclude",
			"%s is brokered, but its file, %s, would be copied into the sandbox", name, rel)
	}
	for _, s := range r.job.Artifact.Run.Secrets {
		whole := r.job.SecretSources[s.Name]
		if s.Broker == nil && whole.File == file && whole.Variable == "" && r.job.SecretSources[name].Variable != "" {
			return advice.Errorf("read "+s.Name+" with dotenv too, or from another file",
				"%s is kept from the agent, but the secret %s would hand over all of its file, %s", name, s.Name, rel)
		}
	}
	if included := r.included.pathOf(file); included != "" {
		return advice.Errorf("keep the secret in another file, or take that out of workspace.include and name each variable in secrets",
			"%s is kept from the agent, but workspace.include would copy in its file, %s", name, text.Name(included))
	}
	if inWorkspace && r.job.Artifact.Run.Workspace.History {
		committed, err := r.trees[0].baseline.HistoryHas(ctx, r.repo, rel)
		if err != nil {
			return fmt.Errorf("%s is brokered, and its file, %s, may be in the history that the sandbox gets: %w", name, rel, err)
		}
		if committed {
			return advice.Errorf("remove  history  and  branches  or use a new value from another file",
				"%s is brokered, but its file, %s, is in the history that the sandbox gets", name, rel)
		}
	}
	holds := func(dir string) bool { return fsutil.Within(file, dir) }
	facts := r.main.Host
	if slices.ContainsFunc(slices.Collect(maps.Values(facts.Paths)), holds) && !slices.ContainsFunc(facts.Private, holds) {
		return advice.Errorf("keep it in another file", "%s is brokered, but image \"host\" shows its file, %s", name, file)
	}
	return nil
}

// getsFile reports whether the sandbox gets a file of the user's workspace: at its start, or by this sync or an earlier one.
func (r *run) getsFile(path string) bool {
	baseline := r.trees[0].baseline
	if baseline.Has(path) || baseline.Synced[treepath.Path(path)] {
		return true
	}
	brings := func(c store.Change) bool { return c.Path == path && c.New.Mode != store.Absent }
	return r.syncPlan != nil && slices.ContainsFunc(r.syncPlan.edits, brings)
}

// checkRoutes fails if the rules lead to a secret's host only in ways that the secret may not go.
// It only tells the user early: the proxy judges each request.
func (r *run) checkRoutes(secrets []plan.Secret, rules egress.Rules) error {
	for _, secret := range secrets {
		for _, host := range secret.Broker {
			var problems []error
			for _, rule := range rules {
				if !reach.Overlap(rule.Host, host) {
					continue
				}
				for _, port := range rule.Ports {
					problems = append(problems, r.checkRoute(secret.Name, rule, port))
				}
			}
			if len(problems) > 0 && !slices.Contains(problems, nil) {
				return problems[0]
			}
		}
	}
	return nil
}

func (r *run) checkRoute(name string, rule egress.Rule, port uint16) error {
	const httpPort = 80
	ownPorts := slices.Collect(maps.Values(r.record.Ports))
	if slices.Contains(ownPorts, port) && proxy.HostNetwork().IsOwn(rule.Address) {
		return advice.Errorf("give the host's service and the sandbox's server different ports",
			"%s is brokered to %s at port %d of this machine, which leads back into the sandbox", name, rule.Host, port)
	}
	if port == httpPort && r.needsTLS(name) {
		return advice.Errorf("allow a port on which that host speaks TLS, such as 443",
			"%s is a login or is bound to its hosts by a policy, so it needs TLS, but %s is allowed only on port 80",
			name, rule.Host)
	}
	return nil
}

// masked returns a command's arguments without the values of secrets.
func masked(args []string, vault *secret.Vault) []string {
	out := make([]string, len(args))
	for i, arg := range args {
		out[i] = vault.Needles().MaskString(arg)
	}
	return out
}
