package access_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/base/imagename"
)

var someDigest = "@sha256:" + strings.Repeat("a", 64)

// spellings returns each way to join one text from each list.
func spellings(lists ...[]string) []string {
	all := []string{""}
	for _, list := range lists {
		var longer []string
		for _, start := range all {
			for _, part := range list {
				longer = append(longer, start+part)
			}
		}
		all = longer
	}
	return all
}

// randomContainers draws from few enough patterns that they often overlap.
func randomContainers(r *rand.Rand, patterns []plan.ImagePattern) *plan.Containers {
	if r.IntN(20) == 0 {
		return nil
	}
	c := &plan.Containers{Max: 1 + r.IntN(8)/7, Login: r.IntN(8) == 0}
	for range 1 + r.IntN(3) {
		c.Images = append(c.Images, patterns[r.IntN(len(patterns))])
	}
	return c
}

func TestReviewSaysWidenedWheneverContainersGetMore(t *testing.T) {
	const pairs = 5000
	registries := []string{"r.test/", "r.test:5000/"}
	names := spellings(registries, []string{"a", "b", "ab", "az", "zb", "azb", "z"}, []string{"", "/a", "/z", "/a/z"},
		[]string{"", ":1", ":1z", ":z1", someDigest})

	// The runner's own judgement is asked once for each pattern and name.
	var patterns []plan.ImagePattern
	allowed := map[plan.ImagePattern][]bool{}
	paths := []string{"a", "ab", "*", "a*", "*b", "a*b", "**", "a/*", "*/a", "a/**", "*/**"}
	for _, written := range spellings(registries, paths, []string{"", ":1", ":1*", ":*1", someDigest}) {
		full, err := imagename.ParsePattern(written)
		if err != nil {
			t.Fatal(err)
		}
		pattern := plan.ImagePattern(full)
		patterns = append(patterns, pattern)
		alone := &plan.Containers{Images: []plan.ImagePattern{pattern}}
		for _, name := range names {
			allowed[pattern] = append(allowed[pattern], alone.Allows(name))
		}
	}
	allows := func(c *plan.Containers, name int) bool {
		return slices.ContainsFunc(c.Images, func(p plan.ImagePattern) bool { return allowed[p][name] })
	}
	gains := func(before, now *plan.Containers) bool {
		if before == nil || now == nil {
			return now != nil
		}
		for name := range names {
			if allows(now, name) && !allows(before, name) {
				return true
			}
		}
		return now.Max > before.Max || now.Login && !before.Login
	}

	r := rand.New(rand.NewPCG(1, 2))
	var quiet, unproved int
	for range pairs {
		before := randomContainers(r, patterns)
		now := randomContainers(r, patterns)
		if before != nil && now != nil && r.IntN(2) == 0 { // A pull request keeps most of the list.
			now.Images = append(slices.Clone(before.Images[r.IntN(2):]), now.Images[0])
		}
		findings := access.Compare(access.Summary{Containers: before}, access.Summary{Containers: now})
		widened := len(findings.Only(access.Widened)) > 0
		switch gained := gains(before, now); {
		case gained && !widened:
			t.Fatalf("nothing is said to widen\nbefore: %v\nnow: %v", before, now)
		case !widened:
			quiet++
		case !gained:
			unproved++
		}
	}
	// A comparison that called everything wider would be sound too.
	t.Logf("%d pairs did not widen, and %d widened though no name bears that out", quiet, unproved)
	if quiet < pairs/10 || unproved > pairs/100 {
		t.Error("too much is called wider without proof")
	}
}
