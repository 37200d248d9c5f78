package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// runsc keeps process ids in its state, and would kill whichever processes now have them.
func TestStaleProcessIDsAreNotSignalled(t *testing.T) {
	for _, rt := range testenv.Direct() {
		t.Run(rt.Name, func(t *testing.T) {
			p := testenv.NewProject(t, rt, "host")
			runner := p.Start(p.RunCommand("echo ready; sleep 600"))
			runner.Await("ready")
			state, _ := filepath.Glob(p.State() + "/workspaces/*/runs/1/sandbox/state")
			p.Sh("cp -a " + state[0] + " ../saved")
			testenv.Check(t, runner.Process.Kill())
			runner.Wait()

			bystander := exec.Command("sleep", "600")
			testenv.Check(t, bystander.Start())
			saved, pid := filepath.Join(p.Root, "saved"), regexp.MustCompile(`(?i)("(gofer|init_process_)?pid": ?)\d+`)
			forged := 0
			for name := range testenv.Tree(t, saved) {
				data, err := os.ReadFile(filepath.Join(saved, name))
				testenv.Check(t, err)
				if len(data) == 0 { // A lock, or a mount point that may not be written.
					continue
				}
				forged += len(pid.FindAll(data, -1))
				testenv.WriteFile(t, filepath.Join(state[0], name), pid.ReplaceAllString(string(data), fmt.Sprintf("${1}%d", bystander.Process.Pid)))
			}
			p.Agentspec("ls").OK().Says("unchanged")

			testenv.Check(t, bystander.Process.Signal(syscall.SIGTERM))
			_ = bystander.Wait()
			if sig := bystander.ProcessState.Sys().(syscall.WaitStatus).Signal(); sig != syscall.SIGTERM || forged == 0 {
				t.Errorf("with %d ids forged, the bystander died of %v", forged, sig)
			}
		})
	}
}

func TestSeccompDeniesByDefault(t *testing.T) {
	testenv.Require(t, "perl")
	for _, rt := range []testenv.Runtime{runc, {Target: "crun", Program: "crun"}} {
		// Without the profile, each of these succeeds or fails for another reason. 425 is io_uring_setup and 40 is AF_VSOCK.
		script := fmt.Sprintf(`perl -e 'for $n (425, %d, %d) { syscall($n, 0, 0, 0); print $!+0, " " } socket(S, 40, 1, 0); print $!+0'`, syscall.SYS_KEYCTL, syscall.SYS_PERF_EVENT_OPEN)
		testenv.NewProject(t, rt, "host").Run(script).OK().Prints("38 38 38 38")
	}
}

// On a tmpfs, a write through a mapping that was first read changes no timestamp.
func TestAnEditThroughAMappingIsSeen(t *testing.T) {
	testenv.Require(t, "python3")
	state, err := os.MkdirTemp("/dev/shm", "agentspec-test-")
	testenv.Check(t, err)
	defer os.RemoveAll(state)
	p := testenv.NewProject(t, runc, "host")
	p.Env = append(p.Env, "AGENTSPEC_HOME="+state)
	p.Sh("echo aaaa >f; for i in $(seq 1000); do echo >later$i; done")
	p.Run(`python3 -c "import mmap; f = open('f', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[0]; m[0] = 90"`).OK().Says("M f")
}
