package conformance

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/test/testenv"
)

// allowContainers writes a spec that lets the agent run its own image, and gives it the functions of docker.sh.
func (s sandbox) allowContainers(fields string) {
	client, err := os.ReadFile("testdata/programs/docker.sh")
	testenv.Check(s.T, err)
	s.Write("docker.sh", string(client))
	s.Spec("containers: images: [image]\nenv: IMAGE: image\n" + fields)
}

// withClient returns a script that has those functions, and has pulled the image.
func withClient(script string) string { return ". ./docker.sh; pull $IMAGE >/dev/null\n" + script }

// hold starts a run that lasts until its input is closed, and returns when its script has come to its end.
func (s sandbox) hold(script string) (*testenv.Process, io.Closer) {
	cmd := s.RunCommand(script + "\necho held; cat")
	stdin, err := cmd.StdinPipe()
	testenv.Check(s.T, err)
	run := s.Start(cmd)
	s.T.Cleanup(func() { stdin.Close() })
	run.Await("held")
	return run, stdin
}

// onRuncAndGVisor runs a test on runc and, under LONG, on gVisor too.
func onRuncAndGVisor(t *testing.T, test promise) {
	t.Parallel()
	for _, name := range []string{"runc", "gvisor"} {
		t.Run(name, func(t *testing.T) {
			if name == "gvisor" && !testenv.Long() {
				t.Skip("make test LONG=1 runs it")
			}
			rt := testenv.Named(name)
			registry := testenv.NewRegistry(t)
			test(t, sandbox{testenv.NewProject(t, rt, imageFor(t, rt, registry)), registry})
		})
	}
}

// The sample of make test would hold no engine. For an ordinary user, Docker is the one that differs most from runc.
func TestContainersOnAnEngine(t *testing.T) {
	if !testenv.Halves() || isRoot() {
		t.Skip("TestConformance runs it, or the ordinary user's half")
	}
	t.Parallel()
	rt := testenv.Named("docker")
	registry := testenv.NewRegistry(t)
	containersRun(t, sandbox{testenv.NewProject(t, rt, imageFor(t, rt, registry)), registry})
}

// containersRun has two containers. The front reports all that it can reach on a published port.
func containersRun(t *testing.T, s sandbox) {
	if s.Runtime.Machine() { // Three emulated machines boot, one after another.
		s.Patience = 10 * time.Minute
	}
	port := testenv.Serve(t, hello)
	s.Env = append(s.Env, "TOKEN="+value)
	s.allowContainers(pinned("agent.test", port, "") + "containers: " + pinned("granted.test", port, "") + `secrets: TOKEN: env: true`)
	// An engine's "/" is not the guest's, so both binds go directly in it.
	s.Write("seed", "seed\n")
	s.Write("init/front.sh", fmt.Sprintf(`mkdir /tmp/www; cd /tmp/www
		{
			cat /seed
			until wget -Y off -qO- http://store/hosts >/dev/null; do sleep 0.1; done; echo peer
			for host in granted agent; do wget -qO- http://$host.test:%d/$host || echo no $host; done
			for via in on off; do no_proxy= wget -Y $via -qO- http://127.0.0.1:2375/_ping || echo no API; done
			{ env; cat /run/secrets/*; } | grep -e TOKEN -e DOCKER_HOST -e %s || echo no secret
			test -e /workspace/agent.cue || echo no workspace
		} >index.html 2>/dev/null
		exec httpd -f -p 8080`, port, valuePattern))
	run, stdin := s.hold(withClient(`api GET /_ping; echo; api POST /networks/create '{"Name": "net"}' >/dev/null
		container store 'exec httpd -f -p 80 -h /etc' '"NetworkMode": "net"'
		container front '. /init/front.sh' '"NetworkMode": "net", "Binds": ["/workspace/init:/init:ro", "/workspace/seed:/seed:ro"],
			"PortBindings": {"8080/tcp": [{"HostPort": "18080"}]}'
		page http://127.0.0.1:18080/`))
	id := s.runID()
	if s.inPod() {
		s.eachPodHasAPolicy(id, 3)
	}
	stdin.Close()
	run.Wait().OK().Prints("OK\nseed\npeer\nhello /granted\nno agent\nno API\nno API\nno secret\nno workspace\nheld\n").
		Says("from container front").Says(`to allow it: containers: egress: hosts: "agent.test"`)
	s.noSandboxIsLeft(id)
}

func TestRunsSeeOnlyTheirOwnContainers(t *testing.T) {
	onRuncAndGVisor(t, func(_ *testing.T, s sandbox) {
		s.allowContainers("")
		const web = `api POST /networks/create '{"Name": "net"}' >/dev/null
			container %[1]s 'echo %[1]s >/tmp/index.html; exec httpd -f -p 80 -h /tmp' '"NetworkMode": "net",
				"PortBindings": {"80/tcp": [{"HostPort": "%[2]d"}]}'
			page http://127.0.0.1:%[2]d/`
		first, stdin := s.hold(withClient(fmt.Sprintf(web, "first", 18081)))
		s.Run(withClient(fmt.Sprintf(web, "second", 18082) + `
			names
			api POST /containers/first/kill | grep -o 'No such container'
			wget -qO- http://127.0.0.1:18081/ 2>/dev/null || echo no port
			for peer in second first; do
				container to-$peer "wget -qO- http://$peer/" '"NetworkMode": "net"'
				status to-$peer
			done`)).OK().Prints("second\nsecond\nNo such container\nno port\n0\n1\n")
		s.Agentspec("exec", "1", "--", "sh", "-c", ". ./docker.sh; names; page http://127.0.0.1:18081/").OK().Prints("first\nfirst\n")
		stdin.Close()
		first.Wait().OK()
	})
}

func TestAServiceDoesNotReachTheDockerAPI(t *testing.T) {
	onRuncAndGVisor(t, func(_ *testing.T, s sandbox) {
		const probe = `echo $DOCKER_HOST; for via in on off; do no_proxy= wget -Y $via -qO- http://127.0.0.1:2375/_ping 2>/dev/null || echo no API; done`
		s.allowContainers(fmt.Sprintf("let agents = image\n"+`services: db: {image: agents, command: ["sleep", "600"], ready: ["true"]}
			prepare: run: [%q]`, "("+probe+") >prepared"))
		run, stdin := s.hold("cat prepared; wget -qO- http://127.0.0.1:2375/_ping; echo")
		s.Agentspec("exec", "1", "--service", "db", "--", "sh", "-c", probe).OK().Prints("\nno API\nno API\n")
		stdin.Close()
		run.Wait().OK().Prints("\nno API\nno API\nOK\nheld\n")
	})
}

func TestKilledRunnerLeavesNoContainer(t *testing.T) {
	onRuncAndGVisor(t, func(t *testing.T, s sandbox) {
		s.allowContainers("")
		run, _ := s.hold(withClient(`for i in 0 1 2 3 4 5 6 7 8 9; do container c$i "trap '' TERM HUP; exec sleep 600" & done; wait`))
		id := s.runID()
		const records = "/workspaces/*/runs/*/record.json"
		if listed := s.Sh(`grep -o '"container-[0-9]*"' ` + s.State() + records + " | sort -u"); strings.Count(listed, "\n") != 10 {
			t.Fatalf("the record lists the sandboxes\n%s", listed)
		}
		if processes := s.processes(); strings.Count(processes, "\n") < 11 {
			t.Fatalf("eleven sandboxes have only the processes\n%s", processes)
		}
		testenv.Check(t, run.Process.Kill())
		run.Wait().Prints("held\n")
		s.Agentspec("ls").OK().Omits("CONTAINER") // Any command cleans up.
		s.noSandboxIsLeft(id)
		if left := s.Sh("find " + s.State() + " -maxdepth 5 -name 'container-*'"); left != "" {
			t.Errorf("their files are left: %s", left)
		}
		s.Agentspec("run", "--trust", "--resume", "1", "--", "sh", "-c", withClient("names; container c0 'exit 3'; status c0")).OK().Prints("3\n")
	})
}

func TestTheRunsLimitsBoundEachContainer(t *testing.T) {
	onRuncAndGVisor(t, func(t *testing.T, s sandbox) {
		if !s.hasCgroups() {
			t.Skip("this user can set no such limit")
		}
		s.allowContainers(`limits: {memory: "128m", cpus: 0.5}`)
		run, stdin := s.hold(withClient(`container small 'dd if=/dev/zero of=/dev/null bs=20M count=1'; status small
			container large 'dd if=/dev/zero of=/dev/null bs=400M count=1'; status large`))
		quota := s.Sh(`cd "$(dirname "$(find /sys/fs/cgroup -maxdepth 5 -path '*` + s.runID() + `-c1/*' \( -name cpu.max -o -name cpu.cfs_quota_us \))")"
			cat cpu.max 2>/dev/null || echo $(cat cpu.cfs_quota_us cpu.cfs_period_us)`)
		stdin.Close()
		run.Wait().OK().Prints("0\n137\nheld\n")
		if quota != "50000 100000\n" {
			t.Errorf("the container's cgroup has quota and period %q", quota)
		}
	})
}

func TestContainersAreListedAndLogged(t *testing.T) {
	onRuncAndGVisor(t, func(t *testing.T, s sandbox) {
		image := s.registry.Host + "/busybox:1"
		other := s.registry.Host + "/other:1"
		var asked atomic.Bool
		s.registry.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
			asked.CompareAndSwap(false, strings.Contains(r.URL.Path, "/other/"))
			return false
		})
		s.allowContainers("")
		run, stdin := s.hold(withClient(`container db 'exec sleep 600'; container job 'echo done; exit 3'; status job; pull ` + other))
		var runs []struct{ Containers []runner.Container }
		if !testenv.Eventually(func() bool {
			testenv.Check(t, json.Unmarshal([]byte(s.Agentspec("ls", "--json").OK().Stdout), &runs))
			return len(runs[0].Containers) == 2 && runs[0].Containers[1].Exit != nil
		}) {
			t.Fatalf("ls --json has %+v", runs)
		}
		s.Agentspec("ls").OK().Says("db         running     " + image).Says("job        exited (3)  " + image)
		stdin.Close()
		fix := fmt.Sprintf("to allow it: containers: images: [%q, %q]", image, other)
		run.Wait().OK().Says("denied PULL " + other).Says(fix)
		s.Agentspec("log").OK().Says("allow  PULL " + image).Says("container job  exited (3)").Says("deny   PULL " + other).Says(fix)
		s.Agentspec("log", "--container", "job").OK().Prints("done\n")
		s.Agentspec("ls").OK().Omits("CONTAINER")
		if asked.Load() {
			t.Error("the registry was asked for the image that is denied")
		}
	})
}

func TestAPolicyBoundsWhereAPullLeads(t *testing.T) {
	onRuncAndGVisor(t, func(_ *testing.T, s sandbox) {
		moved := s.registry.Host + "/moved:1"
		s.registry.Intercept(func(reply http.ResponseWriter, r *http.Request) bool {
			if !strings.Contains(r.URL.Path, "/moved/") {
				return false
			}
			// This is the same server by another name. Without the policy it is refused too, but for another reason.
			http.Redirect(reply, r, "http://"+strings.Replace(r.Host, "127.0.0.1", "localhost", 1)+r.URL.Path, http.StatusTemporaryRedirect)
			return true
		})
		s.allowContainers("")
		s.Spec(fmt.Sprintf("containers: images: [%q]", moved))
		s.Write("ceiling.cue", `denyHosts: ["localhost"]`)
		s.Agentspec("run", "--trust", "--policy", "ceiling.cue", "--", "sh", "-c", ". ./docker.sh; pull "+moved+"; true").OK()
		s.Agentspec("log").OK().Says("deny   PULL " + moved).Says("the pull leads to localhost, which the policy denies")
	})
}

func TestTheSpecBoundsTheNumberOfContainers(t *testing.T) {
	onRuncAndGVisor(t, func(_ *testing.T, s sandbox) {
		s.allowContainers("containers: max: 1")
		s.Run(withClient(`container first 'exec sleep 600'; container second true | grep -o 'raise containers.max'
			api POST /containers/first/kill; status first; container third 'exit 3'; status third`)).
			OK().Prints("raise containers.max\n137\n3\n")
	})
}

// The runner judges only the end of a source's path, so this rests on the agent's guest.
func TestNoSymlinkAboveABindLeadsOutOfTheWorkspace(t *testing.T) {
	onRuncAndGVisor(t, func(_ *testing.T, s sandbox) {
		s.allowContainers("")
		s.Run(withClient(`mkdir -p /tmp/outside/data inside/data; ln -s /tmp/outside absolute; ln -s ../tmp/outside relative
			for parent in inside absolute relative; do
				container $parent 'touch /data/written' '"Binds": ["/workspace/'$parent'/data:/data"]' | grep -o 'cannot bind' || status $parent
			done
			find inside /tmp/outside -name written`)).OK().Prints("0\ncannot bind\ncannot bind\ninside/data/written\n")
	})
}
