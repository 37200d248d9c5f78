package spec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/git"
)

const (
	maxRepositories = 256
	maxPushPatterns = 64
)

// GitFields is an evaluated #Git.
type GitFields map[string]struct{ Push []string }

// CheckGit checks the field git of a file other than a spec.
func CheckGit(src *diag.Source, in GitFields) (plan.GitGrants, diag.List) {
	c := &checker{src: src}
	grants := c.git("git", in)
	return grants, c.diags
}

func (c *checker) git(base diag.Field, in GitFields) (grants plan.GitGrants) {
	if len(in) > maxRepositories {
		c.report(c.src.AtLabel(base, fmt.Sprintf("there are more than %d repositories", maxRepositories),
			`use a pattern, such as "github.com/acme/*"`))
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(in)) {
		f := base.Key(key)
		if repositories, ok := c.repositories(f, key); ok {
			grants = append(grants, plan.GitGrant{Repositories: repositories, Push: c.push(f.Key("push"), in[key].Push), Field: f})
		}
	}
	sortGit(grants)
	return grants
}

func (c *checker) repositories(f diag.Field, written string) (egress.Repositories, bool) {
	repositories, err := egress.ParseRepositories(written)
	if err != nil {
		problem := "that is not a pattern for repositories: " + err.Error()
		hint := `write a host and a path, such as "github.com/acme/app" or "github.com/acme/*"`
		if remote, ok := git.ParseRemote(written); ok && remote.Name() != written {
			problem = "a repository is named by its host and its path, and not by an address"
			hint = fmt.Sprintf("write %q, which serves for HTTPS and SSH alike", remote.Name())
		}
		c.report(c.src.AtLabel(f, problem, hint))
		return "", false
	}
	host, _ := repositories.Server()
	if _, isAddress := host.Addr(); isAddress || host.IsLocal() || !strings.Contains(string(host), ".") {
		c.report(c.src.AtLabel(f, fmt.Sprintf("%s is not the name of a git server", host), `start with one, as in "github.com/acme/app"`))
		return "", false
	}
	return repositories, true
}

func (c *checker) push(f diag.Field, written []string) (patterns []egress.Branches) {
	if len(written) > maxPushPatterns {
		c.report(c.src.AtLabel(f, fmt.Sprintf("there are more than %d branches", maxPushPatterns), `use a pattern, such as "agent/*"`))
		return nil
	}
	for i, s := range written {
		branches, err := egress.ParseBranches(s)
		if err != nil {
			c.report(c.src.AtValue(f.Index(i), fmt.Sprintf("cannot push to %q: %v", s, err), `name branches, as in "agent/*"`))
		}
		patterns = append(patterns, branches)
	}
	return slices.Compact(slices.Sorted(slices.Values(patterns)))
}

func sortGit(grants plan.GitGrants) {
	slices.SortStableFunc(grants, func(a, b plan.GitGrant) int { return cmp.Compare(a.Repositories, b.Repositories) })
}
