package batch

import (
	"fmt"
	"testing"

	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/test/testenv"
)

func newStore(t *testing.T) *Store {
	r, err := runner.Open(testenv.TempDir(t), runner.Options{Root: t.TempDir()})
	testenv.Check(t, err)
	return Open(t.TempDir(), r, func(message string) { t.Error(message) })
}

func TestEachPromptGivesCountTasks(t *testing.T) {
	b, err := newStore(t).Create(t.Context(), Batch{Prompts: []string{"a", "b"}, Count: 2})
	testenv.Check(t, err)
	got := ""
	for _, task := range b.Tasks(t.Context()) {
		got += fmt.Sprint(task.Run, " ", task.Prompt, " ", task.Status, "; ")
	}
	if want := "b1-1 a queued; b1-2 a queued; b1-3 b queued; b1-4 b queued; "; got != want {
		t.Errorf("got %s", got)
	}
}

func TestNamesAndSizesThatAreRefused(t *testing.T) {
	s := newStore(t)
	one := []string{""}
	_, err := s.Create(t.Context(), Batch{Name: "taken", Prompts: one, Count: 1})
	testenv.Check(t, err)
	for _, b := range []Batch{
		{Name: "taken", Prompts: one, Count: 1}, {Name: "taken-7", Prompts: one, Count: 1}, {Name: "12", Prompts: one, Count: 1},
		{Name: "../out", Prompts: one, Count: 1}, {Prompts: one}, {Prompts: one, Count: MaxTasks + 1}, {Count: 1},
	} {
		if _, err := s.Create(t.Context(), b); err == nil {
			t.Errorf("%+v is stored", b)
		}
	}
}

func TestATaskWithoutARunnerIsInterrupted(t *testing.T) {
	s := newStore(t)
	b, err := s.Create(t.Context(), Batch{Prompts: []string{""}, Count: 2})
	testenv.Check(t, err)
	testenv.Check(t, b.save(Task{Number: 1, Status: Running}))
	testenv.Check(t, b.save(Task{Number: 2, Status: Done}))
	if tasks := b.Tasks(t.Context()); tasks[0].Status != Interrupted || tasks[1].Status != Done || len(s.List()) != 1 {
		t.Errorf("got %+v", tasks)
	}
	testenv.Check(t, b.save(Task{Number: 1, Status: Failed}))
	if left := s.List(); len(left) != 0 {
		t.Errorf("a batch with nothing to run or to show is kept: %+v", left[0])
	}
}
