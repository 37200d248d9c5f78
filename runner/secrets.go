package runner

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access/reach"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/internal/secret/login"
	"github.com/agentspec/agentspec/runner/internal/proxy"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

func (r *Runner) openVault(ctx context.Context, job Job, secrets []plan.Secret, id string) (*secret.Vault, error) {
	vault, err := secret.Open(ctx, secrets, job.SecretSources, r.dirs.Config, id)
	if err != nil {
		return nil, err
	}
	for _, s := range secrets {
		if r.needsTLS(job, s.Name) {
			vault.RequireTLS(s.Name)
		}
	}
	if short := vault.Short(); len(short) > 0 {
		const warning = "warning: the value of %s is so short that unrelated text may be masked or marked; if it is no real secret, put it in env"
		r.notifyf(warning, text.Some(short))
	}
	return vault, nil
}

// needsTLS reports whether a secret is tied to its hosts by more than the spec's word. Only a certificate proves a host's name.
func (r *Runner) needsTLS(job Job, name string) bool {
	return slices.Contains(job.TLSOnly, name) || login.In(r.dirs.State).Holds(job.SecretSources[name])
}

// checkBrokered refuses to start if the sandbox could read a secret that it must not have,
// or if the proxy would deny every request that carries one.
func (s *supervisor) checkBrokered(ctx context.Context) error {
	run := s.job.artifact.Run
	brokered := slices.DeleteFunc(slices.Clone(run.Secrets), func(secret plan.Secret) bool { return secret.Broker == nil })
	for _, secret := range slices.Concat(brokered, run.Prepare.Secrets) {
		if err := s.checkSourceHidden(ctx, secret.Name); err != nil {
			return err
		}
	}
	if err := s.checkRoutes(run.Secrets, run.Egress); err != nil {
		return err
	}
	return s.checkRoutes(run.Prepare.Secrets, run.Prepare.Egress)
}

// checkSourceHidden fails if the sandbox could read the very file that a secret comes from.
func (s *supervisor) checkSourceHidden(ctx context.Context, name string) error {
	file := s.job.SecretSources[name].File
	if file == "" {
		return nil
	}
	rel, inWorkspace := strings.CutPrefix(file, s.runner.workspace+"/")
	if s.baseline.Has(rel) {
		return advice.Errorf("add it to .gitignore or to workspace.exclude", "%s is brokered, but its file, %s, would be copied into the sandbox", name, rel)
	}
	if inWorkspace && s.job.artifact.Run.Workspace.History {
		if commit, _ := s.repo.User().In(s.runner.workspace).Line(ctx, "rev-list", "-1", "--full-history", "HEAD", "--", ":(literal)"+rel); commit != "" {
			return advice.Errorf("remove  history: true  or use a new value from another file", "%s is brokered, but its file, %s, is in the history that the sandbox gets", name, rel)
		}
	}
	holds := func(dir string) bool { return fsutil.Within(file, dir) }
	if slices.ContainsFunc(slices.Collect(maps.Values(s.host.Paths)), holds) && !slices.ContainsFunc(s.host.Private, holds) {
		return advice.Errorf("keep it in another file", "%s is brokered, but image \"host\" shows its file, %s", name, file)
	}
	return nil
}

// checkRoutes fails if the rules lead to a secret's host only in ways that the secret may not go.
// It only tells the user early: the proxy judges each request.
func (s *supervisor) checkRoutes(secrets []plan.Secret, rules egress.Rules) error {
	for _, secret := range secrets {
		for _, host := range secret.Broker {
			var problems []error
			for _, rule := range rules {
				if !reach.Overlap(rule.Host, host) {
					continue
				}
				for _, port := range rule.Ports {
					problems = append(problems, s.checkRoute(secret.Name, rule, port))
				}
			}
			if len(problems) > 0 && !slices.Contains(problems, nil) {
				return problems[0]
			}
		}
	}
	return nil
}

func (s *supervisor) checkRoute(name string, rule egress.Rule, port uint16) error {
	const httpPort = 80
	ownPorts := slices.Collect(maps.Values(s.record.Ports))
	if slices.Contains(ownPorts, port) && proxy.HostNetwork().IsOwn(rule.Address) {
		return advice.Errorf("give the host's service and the sandbox's server different ports",
			"%s is brokered to %s at port %d of this machine, which leads back into the sandbox", name, rule.Host, port)
	}
	if port == httpPort && s.runner.needsTLS(s.job, name) {
		return advice.Errorf("allow a port on which that host speaks TLS, such as 443",
			"%s is a login or is bound to its hosts by a policy, so it needs TLS, but %s is allowed only on port 80", name, rule.Host)
	}
	return nil
}

// leakKey stands for a version of a file in the record, since the path itself may hold the value.
func leakKey(c store.Change) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(string(c.New.OID)+c.Path)))
}

// findSecrets marks each change that holds a secret's value, those of commits too, whose messages it masks. That can
// only be done by the run's own runner, since no value is stored; any other marks all that could.
func (run *Run) findSecrets(ctx context.Context, changes []store.Change, commits []workspace.Commit) error {
	rec := &run.record
	if !rec.HasSecrets {
		return nil
	}
	from := rec.Origin
	for i := range commits {
		more, err := run.store().Changes(ctx, from, commits[i].OID)
		if err != nil {
			return err
		}
		changes = append(changes, more...)
		from = commits[i].OID
		if run.vault != nil {
			commits[i].Message = run.vault.Needles().MaskString(commits[i].Message)
		} else {
			commits[i].Message = "A commit whose message was not searched for secrets"
		}
	}
	blobs, err := run.store().Reader(ctx)
	if err != nil {
		return err
	}
	defer blobs.Close()
	leaks := map[string]string{}
	for _, c := range changes {
		known, searched := rec.Leaks[leakKey(c)]
		switch {
		case c.New.Mode == store.Absent:
		case searched:
			leaks[leakKey(c)] = known
		case run.vault == nil:
			leaks[leakKey(c)] = "it may hold a secret: the run ended before it was searched"
		default:
			finder := &secret.Finder{Needles: run.vault.Needles()}
			_, _ = io.WriteString(finder, c.Path+"\x00")
			if err := blobs.Copy(finder, c.New.OID); err != nil {
				return err
			}
			if finder.Found != "" {
				leaks[leakKey(c)] = "it holds the value of the secret " + finder.Found
			}
		}
	}
	rec.Leaks = leaks
	return nil
}

// marks returns why each of the marked changes needs the user's say-so. They lead to a commit.
func (run *Run) marks(ctx context.Context, commit store.OID, changes []store.Change) (map[string]string, error) {
	marks, err := run.markRules().Marks(ctx, run.store(), commit, changes)
	if err != nil {
		return nil, err
	}
	for _, c := range changes {
		if leak, ok := run.record.Leaks[leakKey(c)]; ok {
			marks[c.Path] = strings.TrimSuffix(leak+", and "+marks[c.Path], ", and ")
		}
	}
	return marks, nil
}
