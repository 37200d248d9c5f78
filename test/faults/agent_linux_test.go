package faults

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/agentspec/agentspec/test/testenv"
)

// peak returns the most memory that agentspec, or a program that it waited for, had at once, in MiB.
func peak(p *testenv.Process) int64 { return p.ProcessState.SysUsage().(*syscall.Rusage).Maxrss >> 10 }

func TestWhatAnAgentLeaves(t *testing.T) {
	testenv.OnceOnly(t)
	size, count := scale("70M", "5G"), scale(3000, 1_000_000)
	for name, c := range map[string]struct {
		script, refusal, diff, check string
		memory                       int64
	}{
		"a large file": {script: "yes | head -c " + size + " >big", diff: "too large to show, and added by agentspec apply: big", check: "yes | head -c " + size + " | cmp - big"},
		"a sparse one": {script: "truncate -s 1T holes", refusal: "with holes, the changed files hold more than 32 GiB"},
		"many files": {
			script: fmt.Sprintf("for d in $(seq %d); do mkdir d$d; (cd d$d; seq 1000 | xargs touch); done", count/1000),
			check:  fmt.Sprintf("test $(find d* -type f | wc -l) = %d", count), memory: int64(count / 500),
		},
		"special files": {script: `mkfifo pipe; perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Local => "sock", Listen => 1)'`, check: "test ! -e pipe -a ! -e sock"},
		"locked ones":   {script: "mkdir -p a/b; echo x >a/b/f; chmod 0 a/b/f a/b a", diff: "+x", check: "grep x a/b/f"},
		"a long path":   {script: `perl -e 'for (1..30) { mkdir "d" x 200; chdir "d" x 200 } open F, ">f"'`, refusal: "a path is longer than 4000 bytes"},
	} {
		for _, way := range []string{"copy", "overlay", "spare"} {
			if c.memory > 1000 && way != "overlay" || way == "spare" && !testenv.Long() {
				continue
			}
			t.Run(name+"/"+way, func(t *testing.T) {
				t.Parallel()
				p := testenv.NewProject(t, testenv.Named("runc"), "host")
				p.Env, p.Patience = append(p.Env, "AGENTSPEC_WORKSPACES="+way), 20*time.Minute
				run := p.Start(p.RunCommand("echo kept >kept; " + c.script))
				result, most := run.Wait(), peak(run)
				if c.refusal != "" {
					result.Exits(125).Says(c.refusal).Says("nothing is lost")
					p.Sh("cd " + p.State() + "/workspaces/*/runs/1/sandbox; cd workspace.layers/upper 2>/dev/null || cd workspace; rm -rf holes ddd*")
				} else if result.OK(); c.diff != "" {
					p.Agentspec("diff").OK().Says(c.diff)
				}
				apply := p.Start(p.Command("agentspec", "apply"))
				apply.Wait().OK()
				p.Sh("grep kept kept; " + c.check)
				if t.Logf("peaks: run %d MiB, apply %d MiB", most, peak(apply)); max(most, peak(apply)) > 250+c.memory && !testenv.Race {
					t.Error("that is too much")
				}
			})
		}
	}
}

func TestAHostileGuest(t *testing.T) {
	testenv.OnceOnly(t)
	for behaviour, status := range map[string]int{"garbage first": 125, "garbage": 125, "flood": 124, "deaf": 124, "says it has ended": 124} {
		t.Run(behaviour, func(t *testing.T) {
			t.Parallel()
			p := testenv.NewProject(t, testenv.Named("runc"), "host")
			p.Env = append(p.Env, "AGENTSPEC_GUEST="+testenv.Require(t, testenv.Engines("bin/firecracker"))) // the stand-ins are one program
			p.Spec(`limits: time: "1s"`)
			p.Write("behaviour", behaviour)
			run := p.Start(p.RunCommand("true"))
			if r := run.Wait().Exits(status); behaviour != "garbage first" {
				r.Says("A work")
			}
			if t.Logf("peak: %d MiB", peak(run)); peak(run) > 500 && !testenv.Race || leftovers(p, "") != "" {
				t.Errorf("that is too much, or some is left: %s", leftovers(p, ""))
			}
		})
	}
}
