package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/agentspec/agentspec/compiler/plan"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/test/testenv"
)

// TestRunThenApplyEqualsDirectEdits also holds that git apply takes the diff to the same tree.
func TestRunThenApplyEqualsDirectEdits(t *testing.T) {
	copied := slices.Concat(testenv.Runtimes(), testenv.Direct())
	copied = slices.DeleteFunc(copied, func(rt testenv.Runtime) bool {
		return slices.Contains([]plan.Target{"apple", "tart", "seatbelt", "kubernetes", "bochs"}, rt.Target)
	})
	runtimes := slices.Concat(copied, testenv.Direct(), testenv.Direct(), testenv.Direct())
	image := testenv.NewRegistry(t).Push(t, "busybox:1", testenv.Image(t, v1.Config{}, testenv.Busybox(t)))
	for i, rt := range runtimes {
		if !testenv.Dealt(i, 3) {
			continue
		}
		seed := uint64(i)
		t.Run(fmt.Sprintf("%d-%s", seed, rt.Name), func(t *testing.T) {
			t.Parallel()
			e := testenv.Editor{Rand: rand.New(rand.NewPCG(seed, 1))}
			p := testenv.NewProject(t, rt, image)
			p.Agentspec("lock").OK()
			if i >= len(copied) { // on a snapshot, and then on a delta to it
				p.Env = append(p.Env, "AGENTSPEC_WORKSPACES=overlay")
				p.Sh(e.Script(25))
				p.Run("true").OK()
			}
			p.Sh(e.Script(25) + "git add -A\n" + e.Script(5))
			p.Sh("find . -depth -type d -empty ! -path './.git/*' -delete") // as in git, an empty directory is no part of a tree
			direct, patched := filepath.Join(p.Root, "direct"), filepath.Join(p.Root, "patched")
			testenv.Check(t, fsutil.CopyTree(direct, p.Dir))
			testenv.Check(t, fsutil.CopyTree(patched, p.Dir))

			edits := "for d in a b; do if [ -d $d ] && [ ! -L $d ]; then mv $d $d.moved; mkdir $d; touch $d/new; fi; done\n" + e.Script(20)
			p.Sh("cd ../direct\n" + edits)
			want := testenv.Tree(t, direct)
			p.Run("set -e\n" + edits).OK()
			testenv.Check(t, os.WriteFile(filepath.Join(p.Root, "patch"), []byte(p.Agentspec("diff").OK().Stdout), 0o600))
			apply := []string{"apply", "--allow=a.moved", "--allow=b.moved"}
			for _, name := range testenv.OddNames {
				apply = append(apply, "--allow="+name)
			}
			p.Agentspec(apply...).OK()
			if got := testenv.Tree(t, p.Dir); !maps.Equal(got, want) {
				t.Errorf("after apply:\n%q\nwant:\n%q", got, want)
			}
			p.Sh("cd ../patched; git apply --whitespace=nowarn ../patch")
			if got := testenv.Tree(t, patched); !maps.Equal(got, want) {
				t.Errorf("after git apply:\n%q\nwant:\n%q", got, want)
			}
		})
	}
}
