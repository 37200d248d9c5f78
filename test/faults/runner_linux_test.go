package faults

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/test/testenv"
)

// working starts run r, which writes a file and then waits.
func working(t *testing.T, target, before string) (*testenv.Project, *testenv.Process) {
	t.Helper()
	p := testenv.NewProject(t, testenv.Named(target), "host")
	script := before + "echo work >file; echo ready; sleep 100"
	runner := p.Start(p.Command("agentspec", "run", "--target", target, "--name", "r", "--", "sh", "-c", script))
	runner.Await("ready")
	return p, runner
}

// suspend returns once every thread has stopped, which one that waits for the disk can delay.
func suspend(t *testing.T, p *testenv.Process) {
	t.Helper()
	testenv.Check(t, p.Process.Signal(syscall.SIGSTOP))
	testenv.Check(t, unix.Waitid(unix.P_PID, p.Process.Pid, new(unix.Siginfo), unix.WSTOPPED|unix.WNOWAIT, nil))
}

func says(t *testing.T, p *testenv.Process, text string) {
	t.Helper()
	if !testenv.Eventually(func() bool { return strings.Contains(p.Errs.String(), text) }) {
		t.Fatalf("%v does not say %q, but %q and %q", p.Args, text, p.Errs.String(), p.Out.String())
	}
}

func TestASuspendedRunnerIsNamedAndStopped(t *testing.T) {
	t.Parallel()
	p, runner := working(t, "runc", "")
	suspend(t, runner)
	var waiting []*testenv.Process
	for _, line := range []string{"diff", "apply --dry-run", "wait", "log --follow", "exec -- true"} {
		waiting = append(waiting, p.Start(p.Command("agentspec", strings.Fields(line)...)))
	}
	for _, command := range waiting {
		says(t, command, "may be suspended; continue it, or end the run and keep its work with  agentspec stop r")
	}
	p.Agentspec("stop").OK().Says("continuing it").Omits("killing")
	runner.Wait().Exits(143)
	for _, command := range waiting {
		command.Wait()
	}
	p.Agentspec("diff").OK().Says("+work")
}

// A job that was suspended at its terminal is suspended again as soon as it reads from that.
func TestARunnerThatStaysSuspendedIsKilled(t *testing.T) {
	t.Parallel()
	testenv.OnceOnly(t)
	p, runner := working(t, "gvisor", "trap '' TERM; ")
	suspend(t, runner)
	stop := p.Start(p.Command("agentspec", "stop"))
	says(t, stop, "continuing it")
	testenv.Eventually(func() bool {
		_ = runner.Process.Signal(syscall.SIGSTOP)
		return strings.Contains(stop.Errs.String(), "killing it")
	})
	stop.Wait().OK().Says("killing it")
	runner.Wait()
	p.Agentspec("diff").OK().Says("+work")
	if left := leftovers(p, ""); left != "" {
		t.Errorf("left behind: %s", left)
	}
}

func TestAWaitForALockNamesItsSuspendedHolder(t *testing.T) {
	t.Parallel()
	p := testenv.NewProject(t, testenv.Named("runc"), "host")
	p.Run("echo work >file").OK()
	holder := p.Start(p.Command("sh", "-c", `exec flock -F "$0"/workspaces/*/tree.lock sh -c 'echo held; kill -STOP $$'`, p.State()))
	holder.Await("held")
	apply := p.Start(p.Command("agentspec", "apply"))
	says(t, apply, "holds a lock and is suspended")
	testenv.Check(t, holder.Process.Signal(syscall.SIGCONT))
	holder.Wait().OK()
	apply.Wait().OK()
}

func TestARunEndsWhenItsStateIsDeleted(t *testing.T) {
	for _, target := range []string{"runc", "gvisor"} {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			p, runner := working(t, target, "")
			ids := strings.TrimSpace(p.Sh("ls " + p.State() + "/active"))
			// It is suspended, so that another run has its name and its path before it notices.
			suspend(t, runner)
			p.Sh("chmod -R u+rwX " + p.State() + "; rm -rf " + p.State())
			p.Agentspec("run", "--target", target, "--name", "r", "--", "touch", "later").OK()
			testenv.Check(t, runner.Process.Signal(syscall.SIGCONT))
			runner.Wait().Exits(125).Says("was deleted or moved")
			p.Agentspec("diff", "--name-only").OK().Prints("later\n")
			if left := leftovers(p, ids); left != "" {
				t.Errorf("left behind: %s", left)
			}
		})
	}
}

func TestACommandThatWillNotEndGoesWithItsState(t *testing.T) {
	t.Parallel()
	testenv.OnceOnly(t)
	p, runner := working(t, "gvisor", "trap '' TERM; ")
	ids := strings.TrimSpace(p.Sh("ls " + p.State() + "/active"))
	// A runner that saves its record meanwhile would make rm fail.
	suspend(t, runner)
	p.Sh("chmod -R u+rwX " + p.State() + "; rm -rf " + p.State())
	testenv.Check(t, runner.Process.Signal(syscall.SIGCONT))
	runner.Wait().Exits(125).Says("was deleted or moved")
	if left := leftovers(p, ids); left != "" {
		t.Errorf("left behind: %s", left)
	}
}

func TestARunStaysInReachWhenItsSocketIsDeleted(t *testing.T) {
	t.Parallel()
	p, runner := working(t, "runc", "")
	sockets, _ := filepath.Glob(p.State() + "/workspaces/*/runs/r/control")
	testenv.Check(t, os.Remove(sockets[0]))
	p.Agentspec("stop").OK()
	runner.Wait().Exits(143)
}
