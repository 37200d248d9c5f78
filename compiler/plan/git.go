package plan

import (
	"slices"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
)

// A GitGrant lets a sandbox fetch from some repositories with the user's own credentials, which stay on the host.
type GitGrant struct {
	Repositories egress.Repositories `json:"repositories"`
	Push         []egress.Branches   `json:"push,omitempty"` // the branches that it may also create and update; sorted
	Field        diag.Field          `json:"-"`
}

// GitGrants is a set of grants, which only add to each other.
type GitGrants []GitGrant

// For returns the grants that cover all of some repositories.
func (grants GitGrants) For(repositories egress.Repositories) GitGrants {
	return slices.DeleteFunc(slices.Clone(grants), func(g GitGrant) bool { return !g.Repositories.Covers(repositories) })
}

// Branches returns the patterns of all that the grants may push to.
func (grants GitGrants) Branches() (all []egress.Branches) {
	for _, g := range grants {
		all = append(all, g.Push...)
	}
	return slices.Compact(slices.Sorted(slices.Values(all)))
}

// MayPush reports whether one of the grants covers all of some branches.
func (grants GitGrants) MayPush(branches egress.Branches) bool {
	return slices.ContainsFunc(grants.Branches(), func(b egress.Branches) bool { return b.Covers(branches) })
}
