package conformance

import (
	"fmt"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/test/testenv"
)

// The sample of make test would hold no engine. For an ordinary user, Docker is the one that differs most from runc.
func TestServicesOnAnEngine(t *testing.T) {
	if !testenv.Halves() || isRoot() {
		t.Skip("TestConformance runs it, or the ordinary user's half")
	}
	t.Parallel()
	rt := testenv.Named("docker")
	registry := testenv.NewRegistry(t)
	servicesRun(t, sandbox{testenv.NewProject(t, rt, imageFor(t, rt, registry)), registry})
}

// servicesRun has two services. The store listens before it has written its data, so the front, which
// reads that once, finds it only if it has waited for the store's check. The agent alone has egress.
func servicesRun(t *testing.T, s sandbox) {
	port := testenv.Serve(t, hello)
	fetch := fmt.Sprintf("wget -qO- http://granted.test:%d/ 2>/dev/null || echo no egress", port)
	const store = `trap exit TERM; httpd -p 80 -h /data; sleep 1; /fill >>/data/rows; touch /tmp/up; sleep 600 & wait`
	front := `{ wget -qO- http://store/rows; test $(id -u) = 0 && echo root; ` + fetch + `; } >index.html; exec httpd -f -p 8080`
	root := s.enforces(plan.RootService)
	// An engine's "/" is not the guest's, so these go directly in it.
	s.Sh(`mkdir init; echo row >init/seed; printf '#!/bin/sh\ncat /init/seed\n' >fill; chmod +x fill`)
	s.Spec(pinned("granted.test", port, "") + fmt.Sprintf(`
		let agents = image
		services: store: {image: agents, command: ["sh", "-c", %q], ports: [80], ready: ["test", "-e", "/tmp/up"]}
		services: store: {data: ["/data"], files: {"/init": "init", "/fill": "fill"}}
		services: front: {image: agents, command: ["sh", "-c", %q], ports: [8080], after: ["store"], dir: "/site", root: %t}`, store, front, root))
	want := "no egress\nhello /\nended\n"
	if root {
		want = "root\n" + want
	}
	script := "wget -qO- http://front:8080; " + fetch + "; echo ended; read -r _ || true"

	cmd := s.RunCommand(script)
	stdin, _ := cmd.StdinPipe()
	p := s.Start(cmd)
	p.Await("ended")
	id := s.runID()
	if s.inPod() {
		s.eachPodHasAPolicy(id, 3)
	}
	stdin.Close()
	p.Wait().OK().Prints("row\n" + want)
	s.noSandboxIsLeft(id)

	p = s.Start(s.Command("agentspec", "run", "--trust", "--resume", "1", "--", "sh", "-c", script+"; sleep 600"))
	p.Await("ended")
	id = s.runID()
	testenv.Check(t, p.Process.Kill())
	p.Wait().Prints("row\nrow\n" + want)
	s.Agentspec("ls").OK() // Any command cleans up.
	s.noSandboxIsLeft(id)
}

// noSandboxIsLeft looks for all that a run had. The name of each of its sandboxes begins with the run's id.
func (s sandbox) noSandboxIsLeft(id string) {
	s.T.Helper()
	if !testenv.Eventually(func() bool { return s.processes() == "" }) {
		s.T.Errorf("processes are left: %s", s.processes())
	}
	if left := s.Sh("find /sys/fs/cgroup /run /tmp -maxdepth 4 -name '*" + id + "*' 2>/dev/null || true"); left != "" {
		s.T.Errorf("the runtime's files are left: %s", left)
	}
	if list := containers[s.Runtime.Target]; list != "" && !testenv.Eventually(func() bool { return !strings.Contains(s.Sh(list), id) }) {
		s.T.Errorf("the engine still has a container of %s:\n%s", id, s.Sh(list))
	}
}

// eachPodHasAPolicy wants each pod of a run to own a policy that selects it alone, and allows nothing.
func (s sandbox) eachPodHasAPolicy(id string, pods int) {
	s.T.Helper()
	list := func(kind, fields string) string {
		return s.admin(fmt.Sprintf(`get -n agents %s -o jsonpath='{range .items[*]}%s{"\n"}{end}' | grep ^%s | sort`, kind, fields, id))
	}
	want := list("pods", "{.metadata.labels.agentspec/run} {.metadata.name}")
	got := list("networkpolicies", "{.spec.podSelector.matchLabels.agentspec/run} {.metadata.ownerReferences[0].name}{.spec.ingress}{.spec.egress}")
	if got != want || strings.Count(want, "\n") != pods {
		s.T.Errorf("the pods are\n%sand the policies are for\n%s", want, got)
	}
}

// A service's pod is held to the same checks as the agent's, before its command begins.
func servicesRefused(_ *testing.T, s sandbox) {
	const service = "let agents = image\n" + `services: db: {image: agents, command: ["echo", "began"], once: true}` + "\n"
	s.Spec(service + "services: db: root: true")
	s.Run("echo ran").Exits(125).Prints("").Says("cannot enforce services.root").Says("give the service a  user")

	s.spyOnKubectl()
	s.Spec(service + `kubernetes: namespace: "ignored"`)
	s.Run("echo ran").Exits(125).Prints("").Says("its traffic is not blocked")
	s.Agentspec("log", "--service", "db").Omits("began")
	s.leavesNothing()
}
