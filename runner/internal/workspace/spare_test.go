package workspace

import (
	"fmt"
	"maps"
	"os"
	"testing"

	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/test/testenv"
)

const spareTree = "../spares/latest/" + treeDir

func newSeries(t *testing.T, script string) *series {
	s := &series{Project: testenv.NewProject(t, testenv.Runtime{Program: "git"}, "host")}
	s.Sh(script)
	return s
}

// nextEqual returns the next run's view, which must be the work tree and must hold no changes.
func (s *series) nextEqual(t *testing.T) string {
	t.Helper()
	view, dir := s.next(t, Spare)
	if got, want := testenv.Tree(t, view), testenv.Tree(t, s.Dir); !maps.Equal(got, want) {
		t.Errorf("the view has %q, and the work tree %q", got, want)
	}
	result, err := s.baseline.Record(t.Context(), dir, store.Store(fmt.Sprint(s.Root, "/run", s.runs, "/store")), false)
	if err != nil || result.Commit != s.baseline.Commit {
		t.Errorf("an untouched copy has changes: %v", err)
	}
	return view
}

func TestOnlyWhatHasChangedIsCopiedIntoTheSpare(t *testing.T) {
	s := newSeries(t, "echo 1 >kept; echo 1 >edited")
	s.nextEqual(t)
	s.Sh("ls -i " + spareTree + "/kept | cut -d' ' -f1 >../inode; echo 2 >edited")
	view := s.nextEqual(t)
	s.Sh("test $(cat ../inode) = $(ls -i " + view + "/kept | cut -d' ' -f1)")
}

func TestASpareKeepsNothingThatHasGoneOrIsNowIgnored(t *testing.T) {
	s := newSeries(t, "mkdir -p secret/deep; echo hunter2 >secret/deep/key; echo hunter2 >old; echo x >other")
	s.next(t, Spare)
	s.Sh("echo secret >.gitignore; rm old")
	view, _ := s.next(t, Spare)
	if found := s.Sh("cd " + view + "; grep -rl hunter2 . || true; find . -name secret"); found != "" {
		t.Errorf("the view has %q", found)
	}
}

func TestNothingOfAnAgentReachesTheNextRun(t *testing.T) {
	s := newSeries(t, "mkdir d; echo 1 >d/f")
	view := s.nextEqual(t)
	for range 2 {
		s.Sh("cd " + view + "; echo planted >>d/f; echo planted >new; chmod -R u+w .git; for f in .git/index .git/objects/pack/*; do echo planted >>$f; done")
		view = s.nextEqual(t)
		if found := s.Sh("grep -rl planted " + view + " || true"); found != "" {
			t.Errorf("the next view has %q", found)
		}
	}
}

func TestADamagedSpareOrSnapshotIsMended(t *testing.T) {
	for name, damage := range map[string]string{
		"a deleted file":         "rm " + spareTree + "/d/f",
		"a deleted directory":    "rm -r " + spareTree + "/d",
		"an edited file":         "sleep 0.02; echo 2 >" + spareTree + "/d/f",
		"no tree":                "rm -r " + spareTree,
		"no manifest":            "echo >../spares/latest/" + manifestFile,
		"a file of the snapshot": "rm -r ../spares; rm ../snapshots/entry-*/tree/d/f",
	} {
		t.Run(name, func(t *testing.T) {
			s := newSeries(t, "mkdir d; echo 1 >d/f")
			s.nextEqual(t)
			s.Sh(damage)
			s.nextEqual(t)
		})
	}
}

func TestASpareFromBeforeARestartIsNotTaken(t *testing.T) {
	s := newSeries(t, "echo 1 >f")
	s.nextEqual(t)
	file := s.Root + "/spares/latest/" + manifestFile
	m, err := loadManifest(file)
	testenv.Check(t, err)
	m.Boot = "earlier"
	testenv.Check(t, m.save(file))
	s.Sh("touch " + spareTree + "/mark")
	if _, err := os.Stat(s.nextEqual(t) + "/mark"); err == nil {
		t.Error("it was taken")
	}
}
