package access_test

import (
	"slices"
	"testing"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/targets"
)

func TestEveryTargetIsRanked(t *testing.T) {
	var names []plan.Target
	for _, target := range targets.All() {
		if !artifact.Unseal(target).NamedOnly {
			names = append(names, target.Name)
		}
		if !access.Ranked(target.Name) {
			t.Errorf("how well %s isolates is not known", target.Name)
		}
	}
	if !slices.Equal(names, access.DefaultTargets) {
		t.Errorf("defaultTargets is %v, and run tries %v", access.DefaultTargets, names)
	}
}
