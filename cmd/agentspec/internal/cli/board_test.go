package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/project"
)

func TestTheLiveTableFitsItsTerminal(t *testing.T) {
	tasks := make([]project.Task, 100)
	for i := range tasks {
		tasks[i] = project.Task{Number: i + 1, Run: fmt.Sprint("b-", i+1), Status: project.TaskQueued, Prompt: "a\tb\x1b[2J\nc"}
	}
	tasks[40].Status, tasks[70].Status = project.TaskRunning, project.TaskStarting
	lines := taskLines(mostRelevant(tasks, 3), nil)
	if table := strings.Join(lines, "\n"); len(lines) != 4 || !strings.Contains(table, "b-41") || !strings.Contains(table, "b-71") || strings.Contains(table, "\x1b") {
		t.Errorf("the table is:\n%s", table)
	}
}
