package conformance

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// inACluster are the promises of the kubernetes target alone. The rest of them take too long for all but make test LONG=1.
var (
	inACluster     = []promise{manifestsAccepted, ignoredPolicy, cutExecAndEviction, podsThatCannotStart}
	longInACluster = []promise{
		reopenedPolicy, nothingStoredInTheCluster, imagePushedOnce, noNodeHasRoom, setupTravels, batchOfPods, resumedBesideALostPod,
		servicesRefused,
	}
)

func (s sandbox) inPod() bool { return s.Runtime.Target == "kubernetes" }

// admin runs kubectl as the cluster's administrator.
func (s sandbox) admin(args string) string {
	s.T.Helper()
	return s.Sh("kubectl --kubeconfig " + testenv.Cluster("admin.kubeconfig") + " " + args)
}

// runID returns that of the project's one live run.
func (s sandbox) runID() string { return strings.TrimSpace(s.Sh("ls " + s.State() + "/active")) }

// leavesNothing wants the cluster to have no object of any run of the project.
func (s sandbox) leavesNothing() {
	s.T.Helper()
	ids := strings.Fields(s.Sh(`grep -o 'agentspec-[a-z2-7]\{12\}\(-[0-9][0-9]\?\)\?\(-[a-z2-7]\{5\}\)\?\b' ../kubectl.log | sort -u`))
	if len(ids) == 0 {
		s.T.Fatal("no run has reached kubectl")
	}
	list := fmt.Sprintf("get jobs,pods,networkpolicies -A -o name -l 'agentspec/run in (%s)'", strings.Join(ids, ","))
	if !testenv.Eventually(func() bool { return s.admin(list) == "" }) {
		s.T.Errorf("left in the cluster: %s", s.admin(list))
	}
}

// spyOnKubectl has each call of kubectl noted, with its process id, in ../kubectl.log.
func (s sandbox) spyOnKubectl() {
	spy := filepath.Join(s.Root, "spy/kubectl")
	testenv.WriteFile(s.T, spy, fmt.Sprintf("#!/bin/sh\necho $$ \"$@\" >>%s/kubectl.log\nexec %s \"$@\"\n", s.Root, s.Runtime.Program))
	s.Sh("chmod +x " + spy)
	s.Env = append(s.Env, "PATH="+filepath.Dir(spy)+":"+testenv.Path())
}

func manifestsAccepted(t *testing.T, s sandbox) {
	s.admin(`apply -f - <<END
{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "sandboxed.test"}, "handler": "absent"}
END`)
	for i, fields := range []string{
		"",
		`limits: {cpus: 0.25, memory: "1536MiB", disk: 70000001, time: "90m"}
		kubernetes: {namespace: "agents", runtimeClass: "sandboxed.test", pullSecret: "0", nodeSelector: {"kubernetes.io/arch": "arm64", "example.test/on": "true", no: ""}}
		secrets: KEY: {}
		egress: hosts: "api.test": {}`,
	} {
		s.Spec(fields)
		s.Agentspec("build", "--target", "kubernetes", "--out", fmt.Sprint("out", i)).OK()
	}
	// The namespace warns of a Job whose pods the restricted profile would refuse.
	const create = "kubectl create --dry-run=server --validate=strict --warnings-as-errors"
	if got := s.Sh(`for f in out*/kubernetes/*.yaml; do cat $f; echo ---; done | ` + create + ` -f -`); strings.Count(got, "created (server dry run)") != 4 {
		t.Errorf("kubectl says %q", got)
	}
	s.Sh(`! sed /runAsNonRoot/d out0/kubernetes/job.yaml | ` + create + ` -f -`)
}

func ignoredPolicy(_ *testing.T, s sandbox) {
	s.spyOnKubectl()
	s.Spec(`kubernetes: namespace: "ignored"`)
	s.Run("echo ran").Exits(125).Prints("").Says("its traffic is not blocked").Says("does not enforce the NetworkPolicy")
	s.leavesNothing()
}

func reopenedPolicy(_ *testing.T, s sandbox) {
	s.spyOnKubectl()
	s.admin(`apply -n reopened -f - <<END
{"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "internet"}, "spec": {"podSelector": {}, "egress": [{"ports": [{"port": 443}]}]}}
END`)
	s.Spec(`kubernetes: namespace: "reopened"`)
	s.Run("echo ran").Exits(125).Prints("").Says("the NetworkPolicy internet also selects the pod")
	s.leavesNothing()
}

func cutExecAndEviction(t *testing.T, s sandbox) {
	s.spyOnKubectl()
	cmd := s.RunCommand(`echo kept >f; echo ready; read -r _; seq 200000; read -r word; echo $word; sleep 600`)
	stdin, _ := cmd.StdinPipe()
	p := s.Start(cmd)
	p.Await("ready")
	s.awaitTransfer()
	want := "ready\n" + s.Sh("seq 200000") + "heard\n"
	for _, line := range []string{"\n200000\n", "heard\n"} { // each time with data on its way
		_, _ = io.WriteString(stdin, strings.TrimSpace(line)+"\n")
		pid, err := strconv.Atoi(strings.TrimSpace(s.Sh(`awk '$2 == "exec" {pid = $1} END {print pid}' ../kubectl.log`)))
		testenv.Check(t, err)
		testenv.Check(t, syscall.Kill(pid, syscall.SIGKILL))
		p.Await(line)
	}

	pod := strings.TrimSpace(s.admin("get pods -n agents -o jsonpath={..metadata.name} -l agentspec/run=" + s.runID()))
	if owner := s.admin("get networkpolicy -n agents -o jsonpath={..ownerReferences[0].name} " + s.runID()); owner != pod {
		t.Errorf("the policy of %s would not go with it: its owner is %q", pod, owner)
	}
	s.admin(fmt.Sprintf(`create --raw /api/v1/namespaces/agents/pods/%s/eviction -f - <<END
{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %[1]q}}
END`, pod))
	p.Wait().Exits(125).Prints(want).Says("the pod was evicted").Says("what changed after the transfer").Says("A f")
	s.Agentspec("diff").OK().Says("+kept")
	s.leavesNothing()
}

func podsThatCannotStart(t *testing.T, s sandbox) {
	s.spyOnKubectl()
	s.admin(`apply -n quota -f - <<END
{"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": {"hard": {"pods": "0"}}}
END`)
	s.admin("wait -n quota --for=jsonpath={.status.hard.pods}=0 quota/none")
	for _, c := range []struct{ fields, reason, hint string }{
		{`runtimeClass: "absent"`, `RuntimeClass "absent" not found`, "kubectl get runtimeclass"},
		{`namespace: "quota"`, "exceeded quota: none", "kubectl describe quota"},
		{`namespace: "default"`, `cannot create resource "networkpolicies"`, "kubernetes-role.yaml"},
		{fmt.Sprintf(`registry: "%s/unseen"`, s.registry.Host), "ImagePull", "pullSecret"}, // the node has a loopback of its own
	} {
		s.Spec("kubernetes: " + c.fields)
		s.Run("echo ran").Exits(125).Prints("").Says(c.reason).Says(c.hint)
	}
	s.leavesNothing()
	if left, _ := filepath.Glob(s.State() + "/workspaces/*/runs/*"); len(left) > 0 {
		t.Errorf("runs are left: %s", left)
	}
}

func noNodeHasRoom(t *testing.T, s sandbox) {
	s.spyOnKubectl()
	s.Spec(`limits: cpus: 4000`)
	p := s.Start(s.RunCommand("echo ran"))
	if !testenv.Eventually(func() bool { return strings.Contains(p.Errs.String(), "Insufficient cpu") }) {
		t.Errorf("it says %q", p.Errs.String())
	}
	testenv.Check(t, p.Process.Signal(os.Interrupt))
	p.Wait().Exits(130).Prints("")
	s.leavesNothing()
}

func nothingStoredInTheCluster(t *testing.T, s sandbox) {
	s.Env = append(s.Env, "KEY="+value)
	s.Spec(`secrets: KEY: {env: true, file: "/run/secrets/KEY"}`)
	cmd := s.RunCommand(`echo $KEY; echo $KEY >/proc/1/fd/1; env | grep KUBERNETES; ls /var/run/secrets/kubernetes.io; echo ready; cat`)
	stdin, _ := cmd.StdinPipe()
	p := s.Start(cmd)
	p.Await("ready")
	if held := s.admin("get jobs,pods,secrets,configmaps,events -A -o yaml") + s.admin("logs -n agents job/"+s.runID()); strings.Contains(held, value) || strings.Contains(held, "echo ready") {
		t.Error("the cluster holds the secret or the command")
	}
	stdin.Close()
	p.Wait().OK().Prints(value + "\nready\n")
}

func imagePushedOnce(t *testing.T, s sandbox) {
	s.Run("true").OK().Says("pushing")
	s.Run("true").OK().Omits("pushing")
	s.SpecWith(s.registry.Push(t, "other:1", testenv.Image(t, v1.Config{}, testenv.Busybox(t), testenv.Tar(t, testenv.File("other", "")))), "")
	s.Run("test -e /other").OK().Says("pushing")
}

func setupTravels(_ *testing.T, s sandbox) {
	s.Spec(`setup: run: ["id -u >/etc/made"]` + "\n" + `prepare: run: ["hostname >~/prepared"]`)
	s.Run(`cat /etc/made; test $(cat ~/prepared) = $(hostname)`).OK().Prints("0\n")
}

func batchOfPods(_ *testing.T, s sandbox) {
	s.spyOnKubectl()
	s.Agentspec("run", "--trust", "--target", "kubernetes", "--count", "3", "--", "sh", "-c", "echo task $AGENTSPEC_TASK >f").OK().Says("3 done")
	s.Agentspec("diff", "b1-3").OK().Says("+task 3")
	s.leavesNothing()
}

func resumedBesideALostPod(_ *testing.T, s sandbox) {
	p := s.Start(s.RunCommand("echo work >f; echo ready; sleep 600"))
	p.Await("ready")
	s.awaitTransfer()
	id := s.runID()
	pod := strings.TrimSpace(s.admin("get pods -n agents -o name -l agentspec/run=" + id))
	// The finalizer keeps it, as a node that does not answer would.
	s.admin(`patch -n agents -p '{"metadata": {"finalizers": ["example.test/lost"]}}' ` + pod)
	defer s.admin(`patch -n agents --type merge -p '{"metadata": {"finalizers": null}}' ` + pod)
	s.admin("delete -n agents --wait=false " + pod)
	p.Wait().Exits(125).Says("the pod was deleted")
	s.admin("get -n agents networkpolicy " + id) // for as long as there is a pod
	s.Agentspec("run", "--trust", "--resume", "1", "--", "cat", "f").OK().Prints("work\n")
}
