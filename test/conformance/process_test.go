package conformance

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/test/testenv"
)

func exitStatuses(_ *testing.T, s sandbox) {
	s.Run("exit 1").Exits(1).Omits("error")
	s.Run("exit 128").Exits(128)
	s.Run("kill -SEGV $$").Exits(139)
	s.Write("plain", "echo without a first line")
	run := []string{"run", "--trust", "--target", string(s.Runtime.Target), "--"}
	s.Agentspec(append(run, "absent")...).Exits(127).Says("absent: command not found")
	s.Agentspec(append(run, "./plain")...).Exits(126).Says("permission denied")
	s.Sh("chmod +x plain")
	s.Agentspec(append(run, "./plain")...).OK().Prints("without a first line\n")
	s.Agentspec(append(run, "printf", "%s|", "\xff", "", "--trust")...).OK().Prints("\xff||--trust|")
}

func pipes(t *testing.T, s sandbox) {
	data := make([]byte, 5<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	cmd := s.RunCommand("cat; echo apart >/dev/stderr; test -t 0 || test -t 1 || echo no terminal >&2")
	cmd.Stdin = strings.NewReader(string(data))
	if r := s.Start(cmd).Wait().OK().Prints(string(data)); !strings.Contains(r.Stderr, "apart\nno terminal\n") {
		t.Errorf("standard error is %q", r.Stderr)
	}
	if got := s.Sh(`{ echo before; agentspec run --trust --target ` + string(s.Runtime.Target) + ` -- echo inside; } >../out; cat ../out`); got != "before\ninside\n" {
		t.Errorf("a file as standard output holds %q", got)
	}
}

func closedPipe(t *testing.T, s sandbox) {
	r, w, err := os.Pipe()
	testenv.Check(t, err)
	cmd := s.RunCommand("echo kept >f; yes")
	cmd.Stdout = w
	p := s.Start(cmd)
	w.Close()
	r.Close()
	if result := p.Wait().Says("A f"); result.Status != 141 && result.Status != 1 {
		t.Errorf("status %d, want that of SIGPIPE or of a failed write", result.Status)
	}
}

func signals(t *testing.T, s sandbox) {
	for _, c := range []struct {
		trap   string
		signal syscall.Signal
		status int
	}{
		{"", syscall.SIGINT, 130},
		{"trap 'exit 7' TERM;", syscall.SIGTERM, 7},
		{"trap '' HUP;", syscall.SIGHUP, 129},
	} {
		p := s.Start(s.RunCommand(c.trap + "echo kept >f; echo ready; while :; do sleep 0.1; done"))
		p.Await("ready")
		testenv.Check(t, p.Process.Signal(c.signal))
		p.Wait().Exits(c.status).Says("A f")
	}
}

// processes lists the host's processes that belong to the project's sandboxes.
func (s sandbox) processes() string {
	return s.Sh(`for p in /proc/[0-9]*; do case "$(readlink $p/cwd) $(cat $p/mountinfo)" in *` + s.State() + `*) echo $p ;; esac; done 2>/dev/null`)
}

func leftoversEnd(t *testing.T, s sandbox) {
	s.Run("setsid sleep 600 & sleep 600 & echo done").OK().Prints("done\n")
	if left := s.processes(); left != "" {
		t.Errorf("processes are left: %s", left)
	}
}

func changesComeBack(t *testing.T, s sandbox) {
	s.Write("a.go", "foo\n")
	s.Write("gone", "x\n")
	s.Run(`sed -i s/foo/bar/ *.go; rm gone; mkdir d; echo new >d/new; exit 3`).Exits(3).Says("changed 3 files (+2 -2)")
	s.Agentspec("diff").OK().Says("-foo\n+bar\n")
	s.Agentspec("apply").OK()
	if got := s.Sh("cat a.go d/new; test ! -e gone; test -O d/new"); got != "bar\nnew\n" {
		t.Errorf("after apply the files hold %q", got)
	}
}

func lockedTreesAreRemoved(t *testing.T, s sandbox) {
	const lock = `for d in ~/m /m .git/m %s; do mkdir -p $d/a; echo x >$d/a/f; chmod 0 $d/a/f $d/a; chmod 555 $d; done`
	s.Run(strings.Replace(lock, "%s", "", 1)).OK().Says("changed nothing")
	s.Run(strings.Replace(lock, "%s", "m", 1)).OK().Says("A m/a/f")
	s.Agentspec("discard").OK()
	s.Agentspec("prune").OK()
	if left := s.Sh(`find ~/.local -name sandbox -o -name store -o -name '*.trash'`); left != "" {
		t.Errorf("copies are left: %s", left)
	}
}

var containers = map[plan.Target]string{
	"docker": "docker ps --all", "podman": "podman ps --all", "containerd": "ctr -n agentspec container ls", "kata": "ctr -n agentspec container ls",
	"kubernetes": "kubectl get jobs,pods,networkpolicies",
}

// awaitTransfer waits until the host has the file f, which the running sandbox wrote.
func (s sandbox) awaitTransfer() {
	const name = "f"
	if !testenv.Eventually(func() bool {
		found, _ := filepath.Glob(s.State() + "/workspaces/*/runs/*/sandbox/workspace/" + name)
		if len(found) == 0 {
			found, _ = filepath.Glob(s.State() + "/workspaces/*/runs/*/sandbox/workspace.layers/upper/" + name)
		}
		return len(found) > 0
	}) {
		s.T.Fatalf("%s did not reach the host", name)
	}
}

// In a machine, the end of the guest is a panic of the kernel.
func crashedGuest(_ *testing.T, s sandbox) {
	s.Write("kept", "x")
	cmd := s.RunCommand("echo work >f; read -r _; kill -SEGV 1; sleep 600")
	stdin, _ := cmd.StdinPipe()
	p := s.Start(cmd)
	s.awaitTransfer()
	stdin.Close()
	if r := p.Wait().Exits(125).Says("ended before its command did").Says("changed 1 file").Says("A f"); s.Runtime.Streamed {
		r.Says("what changed after the transfer")
	}
	if s.Runtime.Target == "qemu" { // work that cannot come back is no success
		s.Run(`mkdir -p $(for i in $(seq 20); do printf %0200d/ 0; done)`).Exits(125).Says("exited 0, but its last changes did not come back")
	}
}

func killedRunner(t *testing.T, s sandbox) {
	s.Agentspec("lock").OK()
	before := s.Sh("ls -AR")
	p := s.Start(s.RunCommand("echo work >f; echo ready; sleep 600"))
	p.Await("ready")
	if s.processes() == "" {
		t.Fatal("the sandbox's processes cannot be seen")
	}
	s.awaitTransfer()
	s.Agentspec("ls").OK().Says("running")
	s.Agentspec("discard").Exits(1).Says("still running")
	id := strings.TrimSpace(s.Sh("ls " + s.State() + "/active"))
	testenv.Check(t, p.Process.Kill())
	p.Wait()

	s.Agentspec("diff").OK().Says("lost its runner").Says("+work")
	s.noSandboxIsLeft(id)
	if after := s.Sh("ls -AR"); after != before {
		t.Errorf("the project was changed:\n%s", after)
	}
}
