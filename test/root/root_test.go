package root

import (
	"fmt"
	"os"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// onEach runs a test on runc and on gVisor. Under make test, root has one of them and the ordinary user the other.
func onEach(t *testing.T, test func(*testing.T, *testenv.Project)) {
	t.Parallel()
	for i, name := range []string{"runc", "gvisor"} {
		if testenv.Dealt(i+len(t.Name()), 2) {
			t.Run(name, func(t *testing.T) { test(t, newProject(t, name)) })
		}
	}
}

// onEachIfLong is onEach under LONG, and otherwise leaves out gVisor, where the test is slow.
func onEachIfLong(t *testing.T, test func(*testing.T, *testenv.Project)) {
	if testenv.Long() {
		onEach(t, test)
		return
	}
	test(t, onRunc(t))
}

// onRunc is for a test to which the runtime makes no difference.
func onRunc(t *testing.T) *testenv.Project {
	t.Parallel()
	testenv.OnceOnly(t)
	return newProject(t, "runc")
}

func newProject(t *testing.T, runtime string) *testenv.Project {
	image := testenv.NewRegistry(t).Push(t, "busybox:1", testenv.Image(t, v1.Config{}, testenv.Busybox(t)))
	p := testenv.NewProject(t, testenv.Named(runtime), image)
	p.Spec("sudo: true")
	return p
}

func resume(p *testenv.Project, script string) testenv.Result {
	return p.Agentspec("run", "--trust", "--target", string(p.Runtime.Target), "--resume", "1", "--", "sh", "-c", script)
}

func TestWhatAptInstallsLastsThroughAResume(t *testing.T) {
	onEachIfLong(t, func(_ *testing.T, p *testenv.Project) {
		image, port := p.AptImage()
		egress := fmt.Sprintf(`egress: hosts: "apt.test": {address: "127.0.0.1", ports: [%d]}`, port)
		p.SpecWith(image, "sudo: true\n"+egress)
		const offer = `setup: {run: ["apt-get update && apt-get install -y tool"], egress: presets: ["debian"]}`
		p.Run("sudo apt-get update >&2 && sudo apt-get install -y tool >&2 && tool").OK().Prints("installed\n").Says(offer)
		resume(p, "tool; sudo rm /usr/bin/diff").OK().Prints("installed\n").Says(offer)
		resume(p, "tool; command -v diff || echo gone").OK().Prints("installed\ngone\n")

		p.SpecWith(image, "sudo: true\n"+`setup: run: ["true"]`)
		resume(p, "tool").Exits(127).Says("the image has changed").Omits(offer)
	})
}

func TestSudoActsAsItsNamesake(t *testing.T) {
	onEachIfLong(t, func(_ *testing.T, p *testenv.Project) {
		p.Spec("sudo: true\nenv: OWN: \"spec\"\nprepare: run: [\"sudo id -u >/etc/prepared\"]")
		p.Run(`cat /etc/prepared; sudo -n -u root id -u
			export MINE=mine; show='echo $OWN,$MINE,$HOME,$SUDO_USER'
			sudo sh -c "$show"; sudo -E sh -c "$show"; sudo MINE=given sh -c "$show"
			sudo -i pwd; sudo -s echo 'a  b' '$USER'; (cd /etc; sudo sudo pwd)
			echo piped | sudo tee made; sudo yes | head -n 1
			sudo sh -c 'exit 7'; echo $?; sudo absent; echo $?; sudo -u nobody id; echo $?
			sudo sh -c 'trap "echo caught; exit 3" TERM; touch /tmp/up; sleep 60 & wait' &
			until test -e /tmp/up; do sleep 0.05; done; kill $!; wait $!; echo $?
			sudo sh -c 'kill -9 $PPID'; sudo echo again`).OK().
			Prints("0\n0\nspec,,/root,agent\nspec,mine,/home/agent,agent\nspec,given,/root,agent\n" +
				"/root\na  b root\n/etc\npiped\ny\n7\n127\n1\ncaught\n3\nagain\n").Says("no other user")
		p.Agentspec("diff").OK().Says("+piped")
	})
}

func TestSudoAtATerminal(t *testing.T) {
	onEachIfLong(t, func(_ *testing.T, p *testenv.Project) {
		term := p.OnTerminal(p.RunCommand(`exec sudo sh -c 'test -t 0 && echo asking; read word; echo "got $word" >/tmp/said; exec tail -f /tmp/said'`))
		term.Await("asking")
		term.Type("this\r")
		term.Await("got this")
		term.Type("\x03")
		term.Wait().Exits(130)
	})
}

func TestRootHasNoMoreOfTheHost(t *testing.T) {
	onEach(t, func(t *testing.T, p *testenv.Project) {
		p.Agentspec("verify", "--target", string(p.Runtime.Target)).OK().Says("the root of sudo").Says("15 of 15")
		testenv.WriteFile(t, p.Root+"/shared/file", "")
		p.Spec(fmt.Sprintf(`sudo: true, mounts: "/shared": {source: %q, mode: "rw"}`, p.Root+"/shared"))
		p.Run("sudo chmod 4755 /shared/file").OK()
		info, err := os.Stat(p.Root + "/shared/file")
		testenv.Check(t, err)
		if info.Mode()&os.ModeSetuid != 0 {
			t.Error("root made a set-user-id file on the host")
		}
	})
}

func TestRootSharesTheLimitOnProcesses(t *testing.T) {
	t.Parallel()
	if os.Getuid() == 0 {
		t.Skip("root's limit is a cgroup, which knows nothing of user namespaces")
	}
	p := newProject(t, "runc")
	p.Spec("sudo: true, limits: pids: 80")
	p.Write("fill", "for i in $(seq 40); do sleep 60 & done; echo filled")
	p.Run("sudo sh fill").OK().Prints("filled\n")
	p.Run("sh fill; sudo sh fill").Prints("filled\n")
}

func TestOnlyTheUserHasRootWithoutTheField(t *testing.T) {
	p := onRunc(t)
	p.Spec("")
	run := p.Start(p.RunCommand("echo begun; exec sleep 600"))
	run.Await("begun")
	p.Agentspec("exec", "1", "--root", "--", "sh", "-c", "id -u | sudo tee /etc/kept").OK().Prints("0\n")
	p.Agentspec("exec", "1", "--", "sudo", "id").Exits(1).Says("sudo: true").Says("exec --root")
	p.Agentspec("stop", "1").OK()
	run.Wait()
	resume(p, "cat /etc/kept").OK().Prints("0\n")
}

func TestSudoComesBeforeTheHostsOwn(t *testing.T) {
	p := onRunc(t)
	p.SpecWith("host", "sudo: true")
	p.Run("sudo id -u").OK().Prints("0\n")
	p.Agentspec("build", "--target", "seatbelt").Exits(1).Says("target seatbelt cannot enforce sudo")
}
