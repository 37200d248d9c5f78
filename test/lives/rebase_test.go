package lives

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentspec/agentspec/test/testenv"
)

// The branch work has left main, which has moved on and has a tag behind it. One file is untracked.
const divergedRepository = `
git checkout -qb main; agentspec lock; echo 1 >shared; git add -A; git commit -qm first; git tag -am one v1
git checkout -qb work; echo w >feature; git add -A; git commit -qm feature
git checkout -q main; echo 2 >shared; git commit -qam ahead; git checkout -q work
echo mine >notes`

func TestARebaseInside(t *testing.T) {
	for _, w := range ways {
		t.Run(w.name, func(t *testing.T) {
			t.Parallel()
			rt := testenv.Named(w.runtime)
			image := "host"
			if rt.Streamed && !testenv.Long() {
				t.Skip("git is slow in an emulated machine; make test LONG=1 runs this")
			}
			if rt.Streamed {
				testenv.OnceOnly(t)
				image = testenv.NewRegistry(t).Push(t, "git:1", testenv.Image(t, v1.Config{}, testenv.Busybox(t), hostsGit(t)))
			}
			p := testenv.NewProject(t, rt, image)
			if !rt.Streamed {
				p.Env = append(p.Env, "AGENTSPEC_WORKSPACES="+w.name)
			}
			p.Spec(`workspace: {history: true, branches: ["main"]}`)
			p.Sh(divergedRepository)
			p.Run(`set -e; git describe | cut -c1-4; git diff --name-only main...HEAD; git rebase -q main
				echo a >agent; git add agent; git commit -qm agent; git pack-refs --all; echo more >>agent`).
				OK().Prints("v1-2\nfeature\nnotes\n").Omits("left out").Says("now lie on")
			p.Agentspec("diff", "--name-only").OK().Prints("agent\nshared\n")

			p.Agentspec("apply", "--branch", "rebased").OK()
			const want = "ahead\nfeature\nagent\nagent\nfeature\na\nmore\n"
			got := p.Sh(`git log -1 --format=%s $(git merge-base main rebased); git log --reverse --format=%s main..rebased^
				git diff --name-only main rebased; git show rebased:agent`)
			if got != want {
				t.Errorf("the branch has:\n%swant:\n%s", got, want)
			}

			p.Agentspec("apply", "1").OK()
			if got := p.Sh("git status --porcelain"); got != " M shared\n?? agent\n?? notes\n" {
				t.Errorf("the work tree has:\n%s", got)
			}
		})
	}
}

// hostsGit returns a layer with this machine's git and the libraries that it loads.
func hostsGit(t *testing.T) []byte {
	git := testenv.Require(t, "git")
	loaded, err := exec.Command("ldd", git).Output()
	testenv.Check(t, err)
	files := map[string]string{"usr/bin/git": git}
	for word := range strings.FieldsSeq(string(loaded)) {
		if name, isPath := strings.CutPrefix(word, "/"); isPath {
			files[name] = word
		}
	}
	var entries []testenv.Entry
	for name, source := range files {
		content, err := os.ReadFile(source)
		testenv.Check(t, err)
		entries = append(entries, testenv.File(name, string(content)))
	}
	return testenv.Tar(t, entries...)
}
