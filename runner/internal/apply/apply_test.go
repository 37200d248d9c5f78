package apply

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/runner/internal/store"
	te "github.com/agentspec/agentspec/test/testenv"
)

var (
	before = map[string]string{"edit": "1", "gone/f": "1", "to-dir": "1", "to-file/deep/f": "1", "same": "1"}
	after  = map[string]string{"edit": "2", "new/deep/f": "2", "to-dir/f": "2", "to-file": "2", "same": "1"}
)

const earlier, interrupted Transaction = "earlier", "interrupted"

type fixture struct {
	dir, journal string
	store        store.Store
	from, to     store.OID
}

func newFixture(t *testing.T, result map[string]string) fixture {
	t.Helper()
	root := te.TempDir(t)
	f := fixture{dir: root + "/tree", journal: root + "/journal", store: store.Store(root + "/store")}
	te.Check(t, f.store.Create("sha1"))
	commit := func(files map[string]string) store.OID {
		oid, err := f.store.Commit(t.Context(), "", func(w store.Writer) error {
			for name, content := range files {
				te.Check(t, w.Put(name, store.Regular, int64(len(content)), strings.NewReader(content)))
			}
			return nil
		})
		te.Check(t, err)
		return oid
	}
	f.from, f.to = commit(before), commit(result)
	for name, content := range before {
		te.WriteFile(t, filepath.Join(f.dir, name), content)
	}
	return f
}

func (f fixture) plan(t *testing.T) *Plan {
	t.Helper()
	changes, err := f.store.Changes(t.Context(), f.from, f.to)
	te.Check(t, err)
	p, err := Prepare(t.Context(), f.dir, f.store, changes, Options{})
	te.Check(t, err)
	t.Cleanup(p.Close)
	return p
}

// interrupt leaves the work tree as an apply that died after some steps would, and reports whether those were all.
func (f fixture) interrupt(t *testing.T, steps int) bool {
	t.Helper()
	p := f.plan(t)
	j, err := p.stage(t.Context(), f.journal, interrupted)
	te.Check(t, err)
	for i := range min(steps, len(p.steps)) {
		te.Check(t, p.swap(j, i))
	}
	return steps >= len(p.steps)
}

func (f fixture) expect(t *testing.T, files map[string]string, top ...string) {
	t.Helper()
	got := te.Tree(t, f.dir)
	if !maps.EqualFunc(got, files, func(g, w string) bool { return g == "file "+w }) {
		t.Errorf("got %q, want %q", got, files)
	}
	if entries, _ := os.ReadDir(f.dir); top != nil && !slices.EqualFunc(entries, top, func(e os.DirEntry, name string) bool { return e.Name() == name }) {
		t.Errorf("the top holds %v, want %q", entries, top)
	}
}

func TestAnInterruptedApplyIsRolledBackFromAnyStep(t *testing.T) {
	for steps, all := 0, false; !all; steps++ {
		f := newFixture(t, after)
		all = f.interrupt(t, steps)
		for _, wantRollback := range []bool{true, false} {
			r, err := Recover(f.dir, f.journal, earlier)
			if err != nil || r.RolledBack != wantRollback {
				t.Fatalf("after %d steps: %+v, %v", steps, r, err)
			}
			f.expect(t, before, "edit", "gone", "same", "to-dir", "to-file")
		}
	}
}

func TestACommittedApplyIsCompleted(t *testing.T) {
	f := newFixture(t, after)
	f.interrupt(t, 100)
	_, err := Recover(f.dir, f.journal, interrupted)
	te.Check(t, err)
	f.expect(t, after, "edit", "new", "same", "to-dir", "to-file")
}

func TestARollbackKeepsWhatTheUserHasEditedSince(t *testing.T) {
	f := newFixture(t, after)
	f.interrupt(t, 100)
	te.WriteFile(t, f.dir+"/edit", "the user's")
	r, err := Recover(f.dir, f.journal, earlier)
	if err != nil || len(r.SetAside) != 1 {
		t.Fatalf("%+v, %v", r, err)
	}
	want := maps.Clone(before)
	want[r.SetAside[0]] = "the user's"
	f.expect(t, want)
}

func TestAnEditDuringAnApplyStopsIt(t *testing.T) {
	f := newFixture(t, after)
	p := f.plan(t)
	te.WriteFile(t, f.dir+"/edit", "the user's")
	if err := p.Write(t.Context(), f.journal, interrupted); err == nil {
		t.Fatal("the apply went through")
	}
	_, err := Recover(f.dir, f.journal, earlier)
	te.Check(t, err)
	want := maps.Clone(before)
	want["edit"] = "the user's"
	f.expect(t, want)
}

func TestAChangeOutsideTheWorkspaceIsRefused(t *testing.T) {
	f := newFixture(t, after)
	files, err := f.store.Files(t.Context(), f.to)
	te.Check(t, err)
	for _, path := range []string{"../x", "/x", "a/../../x", ".git/config", "a/.GIT/config", "git~1/x", ".g\u200cit/x", ".git./x"} {
		if _, err := Prepare(t.Context(), f.dir, f.store, []store.Change{{Path: path, New: files["edit"]}}, Options{}); err == nil {
			t.Errorf("%q was accepted", path)
		}
	}
}

func TestAMissingStageIsNotCalledARollback(t *testing.T) {
	f := newFixture(t, after)
	f.interrupt(t, 100)
	stage, _ := filepath.Glob(f.dir + "/.agentspec-apply-*")
	te.Check(t, os.RemoveAll(stage[0]))
	if r, err := Recover(f.dir, f.journal, earlier); err != nil || r.RolledBack || !r.Stranded {
		t.Errorf("%+v, %v", r, err)
	}
	f.expect(t, after)
}
