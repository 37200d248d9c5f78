package state

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
)

// A Service is one that a run had at its last start. The type of that name in package runner describes the fields.
type Service struct {
	Name   string `json:"name"`
	Failed bool   `json:"failed,omitempty"`
	Exit   *int   `json:"exit,omitempty"`
}

const serviceDirPrefix = "service-"

// ServiceDir returns the name of a service's sandbox in the run's directory.
func ServiceDir(service string) string { return serviceDirPrefix + service }

// ServiceOutputFile returns the name of the file with the end of a service's output.
func ServiceOutputFile(service string) string { return OutputFile + "-" + service }

// NoteServiceFailed notes that a service did not become ready, or died. status is nil if it has none.
func (rec *Record) NoteServiceFailed(name string, status *int) {
	rec.Services = slices.Clone(rec.Services) // An earlier Info may share it.
	for i, s := range rec.Services {
		if s.Name == name {
			rec.Services[i] = Service{Name: name, Failed: true, Exit: status}
		}
	}
}

// CheckService fails unless the run has a service of that name.
func (rec *Record) CheckService(name string) error {
	var names []string
	for _, s := range rec.Services {
		names = append(names, s.Name)
	}
	switch {
	case slices.Contains(names, name):
		return nil
	case len(names) == 0:
		return advice.Errorf("declare one in the spec's  services", "run %s has no services", rec.Name)
	}
	return advice.Errorf("name "+text.Join(names, "or"), "run %s has no service called %s", rec.Name, text.Name(name))
}

// RemoveSandboxDirs deletes the files of all of a run's sandboxes, which must have ended.
func (run *Run) RemoveSandboxDirs() error {
	entries, err := os.ReadDir(run.Dir)
	errs := []error{err}
	for _, e := range entries {
		if e.Name() == MainSandboxDir || strings.HasPrefix(e.Name(), serviceDirPrefix) {
			errs = append(errs, fsutil.RemoveAll(run.Path(e.Name())))
		}
	}
	return errors.Join(errs...)
}
