package stored

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentspec/agentspec/test/testenv"
)

var add = flag.String("add", "", "add testdata/`NAME`.tar.gz, as today's program writes it")

func TestMain(m *testing.M) { testenv.Main(m) }

// inPlace runs a script in /mnt/repo, in a mount namespace of its own: what is stored is found by the repository's real path.
func inPlace(p *testenv.Project, script string) testenv.Result {
	p.T.Helper()
	return p.Start(p.Command("unshare", "-Urm", "sh", "-ec", `mkdir -p ../mnt/repo; mount --bind ../mnt /mnt; cd /mnt/repo
		export AGENTSPEC_HOME=/mnt/home; `+script)).Wait()
}

func record(t *testing.T, archive string) {
	if _, err := os.Stat(archive); err == nil {
		t.Fatalf("%s is what a release stored, and stays as it is", archive)
	}
	p := testenv.NewProject(t, testenv.Named("runc"), "host")
	p.Env = append(p.Env, "IMAGE="+testenv.NewRegistry(t).Push(t, "stored:1", testenv.Image(t, v1.Config{Env: []string{"PINNED=yes"}}, testenv.Tar(t, testenv.Dir("bin")))))
	// Without the date of the last pruning, nothing is dropped for its age when the archive is opened. The root and
	// its configuration are this machine's, and each start makes them anew.
	const without = "--exclude=home/state/pruned --exclude=sandbox/rootfs --exclude=sandbox/config.json"
	inPlace(p, ". "+filepath.Dir(archive)+"/use.sh; tar -czf "+archive+" -C /mnt --xattrs --sort=name --numeric-owner "+without+" repo home/state").OK()
}

func TestWhatWasStoredOpens(t *testing.T) {
	testdata := filepath.Join(testenv.Top(), "test/stored/testdata")
	if *add != "" {
		record(t, filepath.Join(testdata, *add+".tar.gz"))
	}
	archives, err := filepath.Glob(testdata + "/*.tar.gz")
	if err != nil || len(archives) == 0 {
		t.Fatalf("no archives: %v", err)
	}
	for _, archive := range archives {
		for name, opens := range uses {
			t.Run(filepath.Base(archive)+"/"+name, func(t *testing.T) {
				t.Parallel()
				p := testenv.NewProject(t, testenv.Named("runc"), "host")
				inPlace(p, "tar -xzf "+archive+" -C /mnt --xattrs --xattrs-include='*'").OK()
				opens(func(script string) testenv.Result { p.T.Helper(); return inPlace(p, script) })
			})
		}
	}
}

type shell func(script string) testenv.Result

var uses = map[string]func(shell){
	"lock": func(sh shell) {
		// The registry that it names is long gone.
		sh("cd pinned; agentspec build --target runc; git diff --exit-code agent.lock; cat .agentspec/runc/run.json").OK().Says(`"digest": "sha256:`).Says("PINNED").Says("npm.stored.test")
	},
	"approval, login and cache": func(sh shell) {
		sh(`agentspec run --target runc -- sh -c 'cat ~/cache/file; test -n "$ANTHROPIC_API_KEY"'`).OK().Prints("kept\n")
		sh("sed -i s/GET/POST/ agent.cue; agentspec run --target runc -- true").Exits(125).Says("POST /v1/**")
	},
	"run in a copy":     wholeRun("copy"),
	"run in an overlay": wholeRun("overlay"),
	"run half applied": func(sh shell) {
		sh("echo mine >a; agentspec apply half >/dev/null; cat a b").OK().Prints("mine\nTWO\n")
		sh("agentspec undo half; cat a b").OK().Prints("mine\ntwo\n")
		sh("agentspec undo half").Exits(1).Says("no apply to undo")
	},
	"applied run": func(sh shell) {
		sh("agentspec undo cached").Exits(1).Says("git apply -R")
		sh("rm d; agentspec prune").OK().Says("kept run cached")
		sh("agentspec apply cached --again; cat d").OK().Prints("new\n")
	},
	"forks": func(sh shell) {
		sh("agentspec checkpoints copy --json").OK().Prints("[]\n")
		sh("agentspec diff copy overlay --name-only").OK().Prints("copy\noverlay\n")
		for _, name := range []string{"copy", "overlay"} {
			sh("agentspec run --fork " + name + " -- git log -1 --format=%s").OK().Prints("by " + name + "\n")
			sh("agentspec discard " + name + "; agentspec diff --name-only").OK().Prints("c\n" + name + "\n")
		}
	},
	"batch": func(sh shell) {
		sh("agentspec ls batch").OK().Says("1 done, 1 failed")
		sh("agentspec apply batch-2 >/dev/null; cat task").OK().Prints("2\n")
	},
}

func wholeRun(name string) func(shell) {
	return func(sh shell) {
		sh("agentspec diff " + name + " --name-only").OK().Prints("c\n" + name + "\n")
		sh("agentspec log " + name).OK().Says("denied.test")
		sh("agentspec apply " + name + " --branch taken >/dev/null; git log -1 --format=%s taken").OK().Prints("by " + name + "\n")
		sh("agentspec run --resume " + name + " -- sh -c 'cat ~/note " + name + "; test ! -e c'").OK().Prints(name + "\n" + name + "\n")
		sh("agentspec apply " + name + "; test ! -e c; cat " + name).OK().Prints(name + "\n")
	}
}
