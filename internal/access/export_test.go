package access

import "github.com/agentspec/agentspec/compiler/plan"

// Package targets imports this one, so the test that compares the two lies outside it.

var DefaultTargets = defaultTargets

func Ranked(t plan.Target) bool { return isolations[t] != unknown }

// GrantRows returns the names of the table's rows that are grants.
func GrantRows() (names []string) {
	for _, r := range table {
		if r.grants != nil {
			names = append(names, r.name)
		}
	}
	return names
}
