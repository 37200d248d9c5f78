package cache

import (
	"testing"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/test/testenv"
)

func TestAKeyCoversTheRunsServices(t *testing.T) {
	w := state.Workspace{Path: t.TempDir()}
	keyWith := func(service artifact.Run) Key {
		a := &artifact.Artifact{Run: artifact.Run{Services: []string{"db"}}, Services: []*artifact.Artifact{{Run: service}}}
		key, err := KeyOf(w, a, nil, plan.AMD64)
		testenv.Check(t, err)
		return key
	}
	plain := keyWith(artifact.Run{})
	for name, service := range map[string]artifact.Run{
		"image":   {Image: plan.Image{Ref: "r.test/other:1"}},
		"command": {Service: &plan.Role{Command: []string{"other"}}},
		"egress":  {Egress: egress.Rules{{Host: "a.test"}}},
	} {
		if keyWith(service) == plain {
			t.Errorf("a service with another %s shares the caches", name)
		}
	}
	if keyWith(artifact.Run{Target: "crun", Limits: plan.Limits{Pids: 20}}) != plain {
		t.Error("another runtime and another limit start the caches anew")
	}
}
