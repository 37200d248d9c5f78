package conformance

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/agentspec/agentspec/internal/testenv"
)

func timeLimit(_ *testing.T, s sandbox) {
	s.Spec(`limits: time: "1s"`)
	s.Run(`trap '' TERM; echo kept >f; sleep 600`).Exits(124).Says("limits.time").Says("A f")
}

func processLimit(_ *testing.T, s sandbox) {
	const spawn = `(i=0; while [ $i -lt 60 ]; do sleep 600 & i=$((i+1)); done; echo all started); echo survived`
	s.Spec(`limits: pids: 200`)
	s.Run(spawn).OK().Prints("all started\nsurvived\n")
	s.Spec(`limits: pids: 30`)
	s.Run(spawn).OK().Prints("survived\n")
}

// refusedUnlessWaived checks a limit that takes a cgroup, for a user who has none.
func refusedUnlessWaived(s sandbox, limit, feature string) {
	s.Spec(limit)
	s.Run("echo ran").Exits(125).Prints("").Says("agent.cue:2:").Says("cannot enforce " + feature)
	s.Spec(fmt.Sprintf("%s\noverrides: %s: waive: [%q]", limit, s.Runtime.Target, feature))
	s.Run("echo ran").OK().Prints("ran\n").Says(feature + " is waived")
}

func memoryLimit(_ *testing.T, s sandbox) {
	const limit = `limits: memory: "128m"`
	if !isRoot() {
		refusedUnlessWaived(s, limit, "limits.memory")
		return
	}
	s.Spec(limit)
	s.Run(`dd if=/dev/zero of=/dev/null bs=20M count=1`).OK()
	s.Run(`echo kept >f; exec dd if=/dev/zero of=/dev/null bs=400M count=1`).Exits(137).Says("limits.memory").Says("A f")
}

func cpuLimit(t *testing.T, s sandbox) {
	const limit = `limits: cpus: 0.5`
	if !isRoot() {
		refusedUnlessWaived(s, limit, "limits.cpus")
		return
	}
	s.Spec(limit)
	cmd := s.RunCommand("echo ready; cat")
	stdin, _ := cmd.StdinPipe()
	p := s.Start(cmd)
	p.Await("ready")
	quota := s.Sh(`cd $(find /sys/fs/cgroup/ -type d -name $(ls ` + s.State() + `/active) -exec sh -c 'test -e $0/cpu.max -o -e $0/cpu.cfs_quota_us' {} \; -print -quit)
		grep -q . cgroup.procs; cat cpu.max 2>/dev/null || echo $(cat cpu.cfs_quota_us cpu.cfs_period_us)`)
	stdin.Close()
	p.Wait().OK()
	if quota != "50000 100000\n" {
		t.Errorf("the sandbox's cgroup has quota and period %q", quota)
	}
}

func timeLimitWhileSuspended(t *testing.T, s sandbox) {
	s.Spec(`limits: time: "1s"`)
	p := s.Start(s.RunCommand(`trap '' TERM; echo ready; sleep 6; touch late`))
	p.Await("ready")
	testenv.Check(t, p.Process.Signal(syscall.SIGSTOP))
	time.Sleep(7 * time.Second)
	testenv.Check(t, p.Process.Signal(syscall.SIGCONT))
	p.Wait().Exits(124).Says("changed nothing")
}
