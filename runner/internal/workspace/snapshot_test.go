package workspace

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/volume"
	"github.com/agentspec/agentspec/test/testenv"
)

// A series is one workspace, given to run after run.
type series struct {
	*testenv.Project
	runs     int
	baseline *Baseline // of the last run
}

// next returns the tree that a sandbox would see.
func (s *series) next(t *testing.T, way Way) (view string, dir volume.Dir) {
	t.Helper()
	s.runs++
	repo, err := git.Discover(t.Context(), s.Dir)
	testenv.Check(t, err)
	run := fmt.Sprint(s.Root, "/run", s.runs)
	dir = volume.Dir(run + "/workspace")
	src := Source{Dir: s.Dir, Repo: repo, Snapshots: s.Root + "/snapshots", Spares: s.Root + "/spares", Way: func(bool) Way { return way }}
	s.baseline, err = Provide(t.Context(), src, dir, store.Store(run+"/store"))
	testenv.Check(t, err)
	if way == Spare {
		testenv.Check(t, restock(t.Context(), src.Snapshots, src.Spares))
	}
	if way != Overlay {
		return string(dir), dir
	}
	for _, layer := range []string{dir.Lower(1), dir.Lower(0)} {
		testenv.Check(t, volume.Merge(run+"/view", layer, true))
	}
	return run + "/view", dir
}

func TestEachViewIsTheWorkspaceAndNoMore(t *testing.T) {
	for seed := range uint64(7) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			e := testenv.Editor{Rand: rand.New(rand.NewPCG(seed, 3))}
			s := newSeries(t, "")
			s.Sh("rm -rf .git; git init -q --object-format=" + []string{"sha1", "sha256"}[seed%2] + "; seq 70000 >large; cp large twin; " + e.Script(25))
			for round := range 6 {
				mixed := []Way{Spare, Spare, Overlay}[round%3]
				view, _ := s.next(t, []Way{Copy, Overlay, Overlay, Spare, Spare, mixed, mixed}[seed])
				if got, want := testenv.Tree(t, view), testenv.Tree(t, s.Dir); !maps.Equal(got, want) {
					t.Fatalf("round %d:\n%.2000q\nwant:\n%.2000q", round, got, want)
				}
				// A blob that nothing names would be an old version, or a file that is now ignored.
				if said := s.Sh("cd " + view + "; git fsck --strict --unreachable 2>&1; git diff-files --name-only; git status --porcelain; git verify-pack .git/objects/pack/*.idx"); said != "" {
					t.Fatalf("round %d: %s", round, said)
				}
				s.Sh(e.Script(8) + []string{"git add -A", "echo >>large", "seq 9 >twin"}[round%3])
			}
		})
	}
}

func TestASnapshotFollowsEditsAndRules(t *testing.T) {
	s := newSeries(t, "")
	s.Sh("echo aaaa >f; echo hunter2 >key; touch -d 2020-01-01 f")
	first, firstDir := s.next(t, Overlay)
	for _, content := range []string{"bbbb", "cccc"} { // of the same size and time, and at once
		s.Sh("echo " + content + " >f; touch -d 2020-01-01 f; echo key >.gitignore")
		view, _ := s.next(t, Overlay)
		if got := s.Sh("cd " + view + "; cat f; grep -rl hunter2 . || true"); got != content+"\n" {
			t.Errorf("the view has %q", got)
		}
	}
	_, a := s.next(t, Overlay)
	_, b := s.next(t, Overlay)
	if fsutil.RealPath(a.Lower(0)) != fsutil.RealPath(b.Lower(0)) || s.Sh("cat "+first+"/f "+firstDir.Lower(1)+"/f") != "aaaa\naaaa\n" {
		t.Error("an unchanged workspace got a new snapshot, or an old snapshot has changed")
	}
}

func TestASnapshotWhoseCommitHasNoDateIsNotReused(t *testing.T) {
	s := newSeries(t, "")
	_, first := s.next(t, Overlay)
	file := filepath.Join(filepath.Dir(fsutil.RealPath(first.Lower(0))), manifestFile)
	m, err := loadManifest(file)
	testenv.Check(t, err)
	m.Dated = 0
	testenv.Check(t, m.save(file))

	view, second := s.next(t, Overlay)
	if fsutil.RealPath(second.Lower(0)) == fsutil.RealPath(first.Lower(0)) {
		t.Error("the snapshot was reused")
	}
	if fsutil.RealPath(second.Lower(1)) != fsutil.RealPath(first.Lower(1)) {
		t.Error("its files were copied again")
	}
	s.Sh("cd " + view + "; git fsck; test $(git log -1 --format=%ct) -ge $(($(date +%s) - 600))")
}
