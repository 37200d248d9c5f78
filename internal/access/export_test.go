package access

import "github.com/agentspec/agentspec/compiler/plan"

// Package targets imports this one, so the test that compares the two lies outside it.

var DefaultTargets = defaultTargets

func Ranked(t plan.Target) bool { return isolations[t] != unknown }
