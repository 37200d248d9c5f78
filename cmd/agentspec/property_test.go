package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/testenv"
)

// TestRunThenApplyEqualsDirectEdits also holds that git apply takes the diff to the same tree.
func TestRunThenApplyEqualsDirectEdits(t *testing.T) {
	runtimes := slices.Concat(testenv.Runtimes(), testenv.Direct(), testenv.Direct(), testenv.Direct())
	image := testenv.NewRegistry(t).Push(t, "busybox:1", testenv.Image(t, v1.Config{}, testenv.Busybox(t)))
	for i, rt := range runtimes {
		seed := uint64(i)
		t.Run(fmt.Sprintf("%d-%s", seed, rt.Name), func(t *testing.T) {
			t.Parallel()
			e := testenv.Editor{Rand: rand.New(rand.NewPCG(seed, 1))}
			p := testenv.NewProject(t, rt, image)
			p.Agentspec("lock").OK()
			p.Sh(e.Script(25) + "git add -A\n" + e.Script(5))
			p.Sh("find . -depth -type d -empty ! -path './.git/*' -delete") // as in git, an empty directory is no part of a tree
			direct, patched := filepath.Join(p.Root, "direct"), filepath.Join(p.Root, "patched")
			testenv.Check(t, fsutil.CopyTree(direct, p.Dir))
			testenv.Check(t, fsutil.CopyTree(patched, p.Dir))

			edits := e.Script(20)
			p.Sh("cd ../direct\n" + edits)
			want := testenv.Tree(t, direct)
			p.Run("set -e\n" + edits).OK()
			testenv.Check(t, os.WriteFile(filepath.Join(p.Root, "patch"), []byte(p.Agentspec("diff").OK().Stdout), 0o600))
			apply := []string{"apply"}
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
