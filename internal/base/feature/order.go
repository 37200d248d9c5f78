package feature

import (
	"slices"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
)

// Max bounds the Features of one spec, dependencies included.
const Max = 64

// A Node is a Feature and what it must follow.
type Node struct {
	plan.DevFeature
	Needs []int    // Needs holds the indexes of the Features that it depends on.
	After []string // After names the Features that it follows, if they are installed at all.
}

// Order returns the Features, each after those that it depends on or follows, and else as they are given.
func Order(nodes []Node) ([]plan.DevFeature, error) {
	done := make([]bool, len(nodes))
	ready := func(i int) bool {
		for j, other := range nodes {
			isOther := func(name string) bool { return Name(name) == Name(other.Ref) }
			follows := i != j && slices.ContainsFunc(nodes[i].After, isOther)
			if !done[j] && (follows || slices.Contains(nodes[i].Needs, j)) {
				return false
			}
		}
		return true
	}
	var ordered []plan.DevFeature
	for len(ordered) < len(nodes) {
		var waiting []string
		next := -1
		for i := 0; i < len(nodes) && next < 0; i++ {
			if !done[i] && ready(i) {
				next = i
			} else if !done[i] {
				waiting = append(waiting, nodes[i].Ref)
			}
		}
		if next < 0 {
			const hint = "remove one, or mend its dependsOn or installsAfter"
			return nil, advice.Errorf(hint, "these Features wait for each other: %s", text.Some(waiting))
		}
		done[next] = true
		ordered = append(ordered, nodes[next].DevFeature)
	}
	return ordered, nil
}
