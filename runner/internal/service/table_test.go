package service

import (
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/test/testenv"
)

func TestANameIsOneServicesUntilThatIsRemoved(t *testing.T) {
	first := New(plan.Role{Name: "first", Aliases: []string{"db"}, Ports: []uint16{1}}, sandbox.Job{}, nil)
	second := New(plan.Role{Name: "second", Aliases: []string{"db"}, Ports: []uint16{2}}, sandbox.Job{}, nil)
	var table Table
	testenv.Check(t, table.Add(first))
	if table.Add(second) == nil || table.Find("second") != nil {
		t.Fatal("a service was entered although its alias is taken")
	}
	table.Remove(first)
	testenv.Check(t, table.Add(second))
	if table.Find("first") != nil || table.Find("db") != second {
		t.Error("the names have not moved")
	}
	for port, want := range map[uint16]string{1: "no service is at db:1", 2: "has not started yet"} {
		if _, err := table.Dial("db", port); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("port %d: got %v, want %q", port, err, want)
		}
	}
}
