package state

import (
	"io"
	"reflect"
	"slices"
	"testing"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/test/testenv"
)

func TestTransitions(t *testing.T) {
	const refused State = "refused"
	starting := func(rec *Record) error { return rec.Start(nil) }
	withChanges := func(rec *Record) error {
		rec.Files = 2
		rec.Pending = 2
		return rec.Recorded()
	}
	applying := func(left int) func(*Record) error {
		return func(rec *Record) error {
			rec.Files = 2
			rec.NoteApplied("applied", "seen", left)
			return nil
		}
	}
	branching := func(rec *Record) error {
		rec.Files = 2
		rec.Pending = 2
		rec.NoteBranched()
		return nil
	}
	from := []State{Preparing, Running, Unrecorded, Unchanged, Unapplied, Applied}
	for name, c := range map[string]struct {
		change func(*Record) error
		to     []State
	}{
		"start":          {starting, []State{Running, refused, Running, Running, Running, Running}},
		"end":            {(*Record).End, []State{refused, Unrecorded, Unrecorded, refused, refused, refused}},
		"record nothing": {(*Record).Recorded, []State{refused, refused, Unchanged, refused, refused, refused}},
		"record changes": {withChanges, []State{refused, refused, Unapplied, refused, refused, refused}},
		"never began":    {(*Record).NeverBegan, []State{refused, refused, Unchanged, refused, refused, refused}},
		"apply some":     {applying(1), []State{Preparing, Running, Unrecorded, Unapplied, Unapplied, Unapplied}},
		"apply all":      {applying(0), []State{Preparing, Running, Unrecorded, Applied, Applied, Applied}},
		"branch":         {branching, []State{Preparing, Running, Unrecorded, Applied, Applied, Applied}},
	} {
		for i, before := range from {
			rec := Record{Info: Info{State: before}, Result: "result"}
			err := c.change(&rec)
			got := rec.State
			if err != nil && got == before {
				got = refused
			}
			if got != c.to[i] {
				t.Errorf("%s, from %s: got %s (%v), want %s", name, before, got, err, c.to[i])
			}
		}
	}
}

func newWorkspace(t *testing.T) Workspace {
	d, err := dirs.Below(testenv.TempDir(t))
	testenv.Check(t, err)
	return Open(d, fsutil.RealPath(t.TempDir()), nil)
}

func create(t *testing.T, w Workspace, name string) (*Run, io.Closer) {
	run, lock, err := w.Create(t.Context(), Record{Info: Info{Name: name}, ID: NewID()})
	testenv.Check(t, err)
	t.Cleanup(func() { lock.Close() })
	return run, lock
}

func TestARecordListsAllItsSandboxesUntilItEnds(t *testing.T) {
	w := newWorkspace(t)
	run, _ := create(t, w, "")
	sandboxes := []Sandbox{
		{Dir: MainSandboxDir, Commands: artifact.Commands{Stop: []string{"stop", "main"}}},
		{Dir: "db", Commands: artifact.Commands{Stop: []string{"stop", "db"}}},
	}
	testenv.Check(t, run.Start(sandboxes))
	testenv.Check(t, run.Save())

	found, err := w.Find("1")
	testenv.Check(t, err)
	if !reflect.DeepEqual(found.Sandboxes(), sandboxes) {
		t.Errorf("it has the sandboxes %v", found.Sandboxes())
	}
	testenv.Check(t, found.End())
	if left := found.Sandboxes(); len(left) > 0 || found.Ended.IsZero() {
		t.Errorf("it ended at %v, with the sandboxes %v", found.Ended, left)
	}
}

func TestARecordOfTheFirstReleaseHasOneSandbox(t *testing.T) {
	w := newWorkspace(t)
	const stored = `{"version": 1, "name": "1", "state": "running", "commands": {"start": ["run"]}, "foreign": true}`
	testenv.WriteFile(t, w.run("1").Path(RecordFile), stored)
	run, err := w.Find("")
	testenv.Check(t, err)
	want := []Sandbox{{Dir: "sandbox", Commands: artifact.Commands{Start: []string{"run"}}}}
	if !reflect.DeepEqual(run.Sandboxes(), want) || !run.Untrusted {
		t.Errorf("it was read as %+v", run.Record)
	}
}

func TestNamesAndNumbers(t *testing.T) {
	w := newWorkspace(t)
	create(t, w, "2")
	run, _ := create(t, w, "")
	part, lock, err := run.CreatePart(t.Context(), artifact.Volume{Path: "/opt/my lib", Dir: "copy-1"}, "/lib")
	testenv.Check(t, err)
	defer lock.Close()
	if run.Name != "3" || part.Name != "3.my-lib" || part.Number != 3 || part.Owner().ID != run.ID {
		t.Errorf("the run is %s, and its part is %+v", run.Name, part.Record)
	}
	if latest, err := w.Find(""); err != nil || latest.ID != run.ID {
		t.Errorf("the latest run is %+v, %v", latest, err)
	}
	for _, name := range []string{"3", "../up"} {
		if _, _, err := w.Create(t.Context(), Record{Info: Info{Name: name}, ID: NewID()}); err == nil {
			t.Errorf("a run was called %q", name)
		}
	}
}

func TestOnlyARunThatNoOneHoldsIsAbandoned(t *testing.T) {
	w := newWorkspace(t)
	create(t, w, "held")
	_, lock := create(t, w, "left")
	lock.Close()
	var abandoned []string
	for _, id := range ActiveIDs(w.Dirs) {
		IfAbandoned(t.Context(), w.Dirs, id, nil, func(run *Run) { abandoned = append(abandoned, run.Name) })
	}
	if !slices.Equal(abandoned, []string{"left"}) {
		t.Errorf("these were taken for abandoned: %v", abandoned)
	}
}
