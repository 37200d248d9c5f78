package kubernetes

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/internal/artifact"
)

// These are the states that the tests' cluster cannot be brought into, or only slowly.
func TestReady(t *testing.T) {
	const job = `{"kind": "Job"}`
	pod := func(fields string) string {
		return job + `, {"kind": "Pod", "metadata": {"name": "p", "labels": {"agentspec/run": "id"}}, ` + fields + `}`
	}
	running := func(spec string) string { return pod(`"status": {"phase": "Running"}, "spec": {` + spec + `}`) }
	other := func(selector, rules string) string {
		return `{"metadata": {"name": "other"}, "spec": {"podSelector": {` + selector + `}, ` + rules + `}}`
	}
	const out, in = `"policyTypes": ["Egress"], "egress": [{}]`, `"policyTypes": ["Ingress"], "ingress": [{}]`
	expression := func(operator, values string) string {
		return `"matchExpressions": [{"key": "agentspec/run", "operator": "` + operator + `", "values": [` + values + `]}]`
	}
	for _, c := range []struct{ objects, events, policies, class, want string }{
		{objects: job, want: "false <nil>"},
		{objects: "", want: "final: the pod was evicted or deleted"},
		{objects: "fails with connection refused", want: "pending: the cluster does not answer"},
		{objects: "fails with Error from server (Forbidden): no", want: "final: Error from server"},
		{objects: `{"kind": "Job", "status": {"conditions": [{"type": "Failed", "status": "True", "reason": "DeadlineExceeded"}]}}`, want: "final: the Job was ended: DeadlineExceeded"},
		{objects: pod(`"status": {"phase": "Failed", "reason": "OutOfcpu", "message": "full"}`), want: "final: the node gave up the pod: OutOfcpu: full"},
		{objects: pod(`"status": {"containerStatuses": [{"state": {"terminated": {"reason": "OOMKilled", "exitCode": 137}}}]}`), want: "final: the pod ended: OOMKilled: exit status 137"},
		{objects: pod(`"status": {"phase": "Pending"}`), events: `{"reason": "FailedCreatePodSandBox", "message": "no runtime for kata"}`, want: "final: the pod cannot start"},
		{objects: pod(`"status": {"phase": "Pending"}`), events: `{"message": "failed to setup network"}`, want: "pending: "},

		{objects: running(`"containers": [{"name": "agent", "volumeMounts": [{"mountPath": "/run/secrets"}], "env": [{"value": "x"}]}]`), want: "true <nil>"},
		{objects: running(`"containers": [{"name": "agent"}, {"name": "mesh"}]`), want: "the sidecar mesh"},
		{objects: running(`"initContainers": [{"name": "mesh", "restartPolicy": "Always"}]`), want: "the sidecar mesh"},
		{objects: running(`"containers": [{"name": "agent", "volumeMounts": [{"mountPath": "/token"}]}]`), want: "a volume at /token"},
		{objects: running(`"containers": [{"name": "agent", "envFrom": [{"secretRef": {}}]}]`), want: "a Secret"},
		{objects: running(`"containers": [{"name": "agent", "env": [{"valueFrom": {"secretKeyRef": {}}}]}]`), want: "a Secret"},
		{objects: running(`"hostNetwork": true`), want: "a shared namespace"},
		{objects: running(`"runtimeClassName": "kata"`), class: "kata", want: "true <nil>"},
		{objects: running(`"runtimeClassName": "runc"`), class: "kata", want: "final: the cluster took the runtime class kata"},

		{objects: running(""), policies: other("", out), want: "final: the NetworkPolicy other"},
		{objects: running(""), policies: other("", in), want: "final: the NetworkPolicy other"},
		{objects: running(""), policies: other("", `"policyTypes": ["Ingress"], "egress": [{}]`), want: "true <nil>"},
		{objects: running(""), policies: other(`"matchLabels": {"app": "web"}`, out), want: "true <nil>"},
		{objects: running(""), policies: other(`"matchLabels": {"agentspec/run": "id"}`, out), want: "final: the NetworkPolicy other"},
		{objects: running(""), policies: other(expression("DoesNotExist", ""), out), want: "true <nil>"},
		{objects: running(""), policies: other(expression("Exists", ""), out), want: "final: the NetworkPolicy other"},
		{objects: running(""), policies: other(expression("In", `"x"`), out), want: "true <nil>"},
		{objects: running(""), policies: other(expression("NotIn", `"x"`), out), want: "final: the NetworkPolicy other"},
		{objects: running(""), policies: "fails with a timeout", want: "false pending: "},
	} {
		ready, err := (&watch{kubectl: kubectl{"kubectl"}, id: "id", runtimeClass: c.class}).ready(func(args ...string) (string, error) {
			items := map[string]string{"jobs,pods": c.objects, "events": c.events, "networkpolicies": c.policies, "--for=condition=Ready": "fails with a timeout"}[args[2]]
			if said, fails := strings.CutPrefix(items, "fails with "); fails {
				return "", errors.New(said)
			}
			return `{"items": [` + items + `]}`, nil
		})
		if errors.As(err, new(artifact.Pending)) {
			err = fmt.Errorf("pending: %w", err)
		} else if err != nil {
			err = fmt.Errorf("final: %w", err)
		}
		if got := fmt.Sprint(ready, err); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestARunKeepsToTheNamespaceThatItBeganIn(t *testing.T) {
	for _, c := range []struct{ context, spec, want string }{{"", "", "default"}, {"team", "", "team"}, {"team", "agents", "agents"}} {
		engine, err := inspect(func(...string) (string, error) {
			return `{"current-context": "c", "contexts": [{"context": {"namespace": "` + c.context + `"}}]}`, nil
		})
		got := strings.Join(newKubectl(program, engine.Flags, c.spec), " ")
		if err != nil || got != "kubectl --context=c --namespace="+c.want {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}
