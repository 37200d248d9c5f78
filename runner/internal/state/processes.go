package state

import (
	"slices"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
)

// A Process is one of the spec's start, as a run had it at its last start. Of both, the same is known.
type Process = Service

// ProcessOutputFile returns the name of the file with the end of a process's output.
func ProcessOutputFile(name string) string { return "process-" + name }

// NoteProcessFailed notes that a process did not become ready, or died. status is nil if it has none.
func (rec *Record) NoteProcessFailed(name string, status *int) {
	rec.Processes = slices.Clone(rec.Processes) // An earlier Info may share it.
	if i := slices.IndexFunc(rec.Processes, func(p Process) bool { return p.Name == name }); i >= 0 {
		rec.Processes[i] = Process{Name: name, Failed: true, Exit: status}
	}
}

// CheckProcess fails unless the run has a process of that name.
func (rec *Record) CheckProcess(name string) error {
	var names []string
	for _, p := range rec.Processes {
		names = append(names, p.Name)
	}
	switch {
	case slices.Contains(names, name):
		return nil
	case len(names) == 0:
		return advice.Errorf("declare one in the spec's  start", "run %s has started no process beside its command", rec.Name)
	}
	return advice.Errorf("name "+text.Join(names, "or"), "run %s has no process called %s", rec.Name, text.Name(name))
}
