package faults

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentspec/agentspec/test/testenv"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func scale[T int | string](short, long T) T {
	if testenv.Long() {
		return long
	}
	return short
}

// leftovers lists the processes, mounts and cgroups that belong to a project's runs.
func leftovers(p *testenv.Project, ids string) string {
	return p.Sh(`set +e; for p in /proc/[0-9]*; do case "$(readlink $p/cwd) $(cat $p/mountinfo)" in *` + p.State() + `*) echo $p ;; esac; done 2>/dev/null
		ls ` + p.State() + `/active 2>/dev/null; ls -A | grep agentspec-apply; for id in ` + ids + `; do find /sys/fs/cgroup -maxdepth 5 -name "*$id*" 2>/dev/null; done; true`)
}

// A victim is a project whose every file holds the number of the last edit that was applied.
type victim struct {
	*testenv.Project
	rand *rand.Rand
	took map[string]time.Duration // by stage, when it was left alone
	hits map[string]int
}

const files = 300

// strike kills agentspec at a random moment between a sign of a stage and its usual end. The first time, it only measures that.
// If the command ends by itself, it must have that status.
func (v *victim) strike(stage string, status int, cmd *exec.Cmd, sign func(*testenv.Process) bool) *testenv.Process {
	p := v.Start(cmd)
	ended := make(chan struct{})
	go func() { _ = p.Cmd.Wait(); close(ended) }()
	for waiting := true; waiting && !sign(p); {
		select {
		case <-ended:
			waiting = false
		case <-time.After(200 * time.Microsecond):
		}
	}
	began, blow := time.Now(), (<-chan time.Time)(nil)
	if took := v.took[stage]; took > 0 {
		blow = time.After(time.Duration(v.rand.Float64() * float64(took)))
	}
	select {
	case <-ended:
		v.took[stage] = time.Since(began)
	case <-blow:
		_ = p.Process.Kill()
		<-ended
	}
	if !p.ProcessState.Exited() {
		v.hits[stage]++
	} else if p.ProcessState.ExitCode() != status {
		v.T.Fatalf("%s: %s", stage, p.Errs.String())
	}
	return p
}

func (v *victim) holds() string {
	return strings.Join(strings.Fields(v.Sh("cat d*/f* | sort | uniq -c")), " ")
}

func (v *victim) round(t *testing.T, n int, stage string) {
	script, sign := fmt.Sprintf(`echo begun; for f in d*/f*; do echo %d >$f; done; echo done`, n), func(*testenv.Process) bool { return true }
	before, after := v.holds(), fmt.Sprint(files, " ", n)
	switch stage {
	case "pull":
		v.Agentspec("prune", "--all").OK()
		sign = func(p *testenv.Process) bool { return strings.Contains(p.Errs.String(), "pulling") }
	case "snapshot":
		v.Sh("touch d1/* d2/*")
	case "run", "record":
		sign = func(p *testenv.Process) bool {
			return strings.Contains(p.Out.String(), map[string]string{"run": "begun", "record": "done"}[stage])
		}
	}
	var p *testenv.Process
	if stage == "apply" {
		v.Run(script).OK()
		v.strike(stage, 0, v.Command("agentspec", "apply"), sign)
	} else {
		p = v.strike(stage, 0, v.RunCommand(script), sign)
	}
	ids := v.Sh("ls " + v.State() + "/active 2>/dev/null | cut -d. -f1 | xargs")
	listing := v.Agentspec("ls").OK().Omits("needs attention").Omits("unrecorded").Omits("running").Omits("preparing")
	var left string
	if !testenv.Eventually(func() bool { left = leftovers(v.Project, strings.TrimSpace(ids)); return left == "" }) {
		t.Fatalf("round %d, %s: left are %s", n, stage, left)
	}
	if now := v.holds(); now != before && (now != after || stage != "apply") {
		t.Fatalf("round %d, %s: the work tree holds %q", n, stage, now)
	}
	if p == nil || strings.Contains(p.Out.String(), "done") {
		if v.Agentspec("apply").OK(); v.holds() != after {
			t.Fatalf("round %d, %s: the agent's work is lost; the work tree holds %q", n, stage, v.holds())
		}
		v.Agentspec("discard").OK() // Otherwise each later prune would search the repository for its work.
	} else if strings.Contains(listing.Stdout, "unapplied") {
		v.Agentspec("diff").OK().Says(fmt.Sprint("+", n))
		v.Agentspec("discard").OK()
	}
}

func TestKilledAtRandomMoments(t *testing.T) {
	stages := []string{"pull", "snapshot", "run", "record", "apply"}
	for seed, way := range []struct{ runtime, files string }{{"runc", "overlay"}, {"gvisor", "copy"}, {"crun", "spare"}} {
		if testenv.Halves() && (way.runtime != "runc" || os.Geteuid() != 0) {
			continue
		}
		t.Run(way.runtime, func(t *testing.T) {
			t.Parallel()
			image := testenv.NewRegistry(t).Push(t, "busybox:1", testenv.Image(t, v1.Config{}, testenv.Busybox(t)))
			v := &victim{testenv.NewProject(t, testenv.Named(way.runtime), image), rand.New(rand.NewPCG(uint64(seed), 9)), map[string]time.Duration{}, map[string]int{}}
			if v.Env = append(v.Env, "AGENTSPEC_WORKSPACES="+way.files); os.Geteuid() == 0 {
				v.Spec(`limits: memory: "1g"`)
			}
			v.Sh(fmt.Sprintf("for d in $(seq 10); do mkdir d$d; for f in $(seq %d); do echo 0 >d$d/f$f; done; done; agentspec lock", files/10))
			for n, each := 1, scale(1, 20); slices.ContainsFunc(stages, func(s string) bool { return v.hits[s] < each }); n++ {
				if stage := stages[n%len(stages)]; v.hits[stage] < each {
					v.round(t, n, stage)
				}
			}
			t.Logf("kills: %v", v.hits)
		})
	}
}

func TestManyRunsBesidePrune(t *testing.T) {
	testenv.OnceOnly(t)
	t.Parallel()
	p := testenv.NewProject(t, testenv.Named("crun"), testenv.NewRegistry(t).Push(t, "busybox:1", testenv.Image(t, v1.Config{}, testenv.Busybox(t))))
	p.Env = append(p.Env, "AGENTSPEC_WORKSPACES=overlay")
	p.Spec(`caches: ["~/cache"]`)
	p.Sh("echo base >base; agentspec lock")
	pruning := p.Start(p.Command("sh", "-ec", "until [ -e ../end ]; do agentspec prune --all; date +%N >moving; done"))
	var runs []*testenv.Process
	count := 20
	if testenv.Race { // so many slowed evaluations at once would pass their deadline
		count = 5
	}
	for n := range count {
		runs = append(runs, p.Start(p.RunCommand(fmt.Sprintf("sleep 0.%d; cat base >f%d; ls /bin/sh", n%10, n))))
	}
	for _, run := range runs {
		run.Wait().OK().Says("changed 1 file")
	}
	if got := p.Sh(fmt.Sprintf("for n in $(seq %d); do agentspec apply $n; done; touch ../end; cat f* | uniq -c", count)); strings.TrimSpace(got) != fmt.Sprint(count, " base") {
		t.Errorf("the files hold %q", got)
	}
	pruning.Wait().OK()
}
