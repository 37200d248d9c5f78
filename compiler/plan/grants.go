package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/agentspec/agentspec/compiler/diag"
)

// A GrantKind is a class of access.
type GrantKind string

// The kinds of grant.
const (
	MountGrant   GrantKind = "mount"
	HistoryGrant GrantKind = "history"
	WaiverGrant  GrantKind = "waiver"
)

// A Grant is access that needs the user's approval. Two grants of one kind
// give the same access if their texts are equal.
type Grant struct {
	Kind  GrantKind  `json:"kind"`
	Text  string     `json:"text"`
	Field diag.Field `json:"-"`
}

// Grants lists all that p needs approved. mountSources holds the real path of
// each mount, so that a symlink that is pointed elsewhere is a new grant.
func (p *Plan) Grants(mountSources []string) []Grant {
	var grants []Grant
	for i, m := range p.Mounts {
		grants = append(grants, Grant{MountGrant, fmt.Sprintf("%s %q, at %q", m.Mode.Describe(), mountSources[i], m.Path), m.Field})
	}
	if p.Workspace.History {
		grants = append(grants, Grant{HistoryGrant, "read every commit of the current branch", "workspace.history"})
	}
	for _, t := range slices.Sorted(maps.Keys(p.Overrides)) {
		for _, w := range p.Overrides[t].Waive {
			grants = append(grants, Grant{WaiverGrant, fmt.Sprintf("run on %s without %s being enforced", t, w), diag.Field("overrides").Key(string(t)).Key("waive")})
		}
	}
	return grants
}
