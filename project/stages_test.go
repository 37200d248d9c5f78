package project_test

import (
	"testing"

	"github.com/agentspec/agentspec/project"
	"github.com/agentspec/agentspec/runner"
)

func TestAStageThatWasNotReachedDoesNothing(t *testing.T) {
	ctx := t.Context()
	if _, err := new(project.Project).Pin(ctx); err == nil {
		t.Error("a project that was not opened is pinned")
	}
	if _, err := new(project.Pinned).Resolve(ctx, project.Request{}); err == nil {
		t.Error("a project that was not pinned is resolved")
	}
	if _, err := new(project.Resolved).Approve(ctx); err == nil {
		t.Error("a project that was not resolved is approved")
	}
	if _, err := new(project.Approved).Start(ctx, runner.Streams{}); err == nil {
		t.Error("a project that was not approved starts")
	}
}
