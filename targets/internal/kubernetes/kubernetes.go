// Package kubernetes is the target that runs a sandbox as a Job of the user's cluster.
//
// The cluster is given an image and two objects, none of which holds the command, a file of the
// workspace or a secret. The guest only listens, and the channel rides on a kubectl exec that
// is run again if it is cut.
package kubernetes

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/targets/internal/family"
)

const (
	program = "kubectl"

	// A pod has no nested user namespace, so its files and its command belong to one id.
	user = 1000

	runLabel = "agentspec/run"
	// A policy has this label once its pod owns it.
	ownedLabel = "agentspec/owned"

	// These stand for a run's own values in the checked-in manifests. An API server accepts them as they are.
	anyID       = "agentspec-run-id"
	anyRegistry = "registry.invalid/agentspec"
	anyImage    = ":pushed-by-run"
)

// Targets returns the family, which has one member.
func Targets() []artifact.Target { return []artifact.Target{target()} }

func target() artifact.Target {
	t := family.Container()
	t[plan.Files] = artifact.Enforced("A pod with no volume of the cluster's or the node's, and no service account token")
	t[plan.Network] = artifact.Enforced("A NetworkPolicy that denies all; " +
		"if a probe from the pod gets through, or another policy reopens it, the run is refused")
	t[plan.Privileges] = artifact.Enforced("The restricted Pod Security profile: " +
		"an ordinary user, with no capabilities and no new privileges")
	t[plan.Syscalls] = artifact.Enforced("The runtime's default seccomp profile, and the runtime class if there is one")
	t[plan.Setup] = artifact.Enforced("A sandbox on this machine, since a pod has no root. Its files are pushed with the image")
	t[plan.RootService] = artifact.Unsupported("A pod has no root")
	t[plan.Sudo] = t[plan.RootService]
	t[plan.Mounts] = artifact.Enforced("Copies, made at the start")
	t[plan.Writable] = artifact.Unsupported("A pod shares no directory with the host")
	t[plan.CPUs] = artifact.Enforced("The container's resource limits")
	t[plan.Memory] = t[plan.CPUs]
	t[plan.Pids] = artifact.Unsupported("A pod has no field for it; only the kubelet's podPidsLimit bounds it")
	t[plan.Disk] = artifact.Enforced("The kubelet evicts the pod some seconds after it has written more")
	return artifact.Target{
		Name: "kubernetes", Table: t, Network: inside.Filtered, RunForReal: true, Borrows: true, Cluster: true,
		Tried: "Kubernetes 1.34 on one node, with containerd and runc. " +
			"A firewall rule stood in for a policy controller, and neither gVisor's shim nor Kata's was run",
		Programs: []string{program}, Install: "see kubernetes.io/docs/tasks/tools, or  brew install kubectl",
		// A context's login is a program of the user's choice, which may read any variable.
		Inherit: []string{artifact.WholeEnvironment, "HOME"}, InheritPaths: []string{"KUBECONFIG"},
		Lower: lower, Inspect: inspect, Bind: bind,
	}
}

func inspect(ask artifact.Ask) (artifact.Engine, error) {
	var config struct {
		Context  string `json:"current-context"`
		Contexts []struct{ Context struct{ Namespace string } }
	}
	if err := decode(&config)(ask("config", "view", "--minify", "--output=json")); err != nil {
		return artifact.Engine{}, advice.Errorf("choose one with  kubectl config use-context", "kubectl has no context: %w", err)
	}
	// Both are fixed now: a user who switches to others meanwhile must not cut the run off from its pod.
	namespace := "default"
	if len(config.Contexts) > 0 {
		namespace = cmp.Or(config.Contexts[0].Context.Namespace, namespace)
	}
	e := artifact.Engine{
		Name:   "the context " + config.Context,
		Flags:  []string{"--context=" + config.Context, namespaceFlag + namespace},
		Remote: true,
	}
	var version struct {
		ServerVersion struct{ GitVersion, Platform string }
	}
	if err := decode(&version)(ask("version", "--output=json", requestTimeout, e.Flags[0])); err != nil {
		return e, advice.Errorf("see what  kubectl version  says", "the cluster of %s does not answer: %w", e.Name, err)
	}
	e.Name = "Kubernetes " + version.ServerVersion.GitVersion + " in " + e.Name
	// Few users may list the nodes. They are taken to be like the API server's, unless the spec selects others.
	e.Platform = plan.AMD64
	if version.ServerVersion.Platform == string(plan.ARM64) {
		e.Platform = plan.ARM64
	}
	return e, nil
}

// decode returns a function that reads what an [artifact.Ask] returns into v.
func decode(v any) func(string, error) error {
	return func(out string, err error) error {
		if err != nil {
			return err
		}
		return json.Unmarshal([]byte(out), v)
	}
}

const (
	requestTimeout = "--request-timeout=15s"
	namespaceFlag  = "--namespace="
)

// A kubectl is the program, and the flags that choose a cluster and a namespace.
type kubectl []string

func newKubectl(path string, flags []string, namespace string) kubectl {
	k := append(kubectl{path}, flags...)
	if namespace != "" {
		k = slices.DeleteFunc(k, func(flag string) bool { return strings.HasPrefix(flag, namespaceFlag) })
		k = append(k, namespaceFlag+namespace)
	}
	return k
}

func (k kubectl) args(verb string, rest ...string) []string {
	return slices.Concat(k[:1], []string{verb}, k[1:], rest)
}

func commands(k kubectl, id string) artifact.Commands {
	return artifact.Commands{
		// One at a time: given both, kubectl would make the Job although the policy was refused.
		Before: []artifact.Step{
			{Args: k.args("create", requestTimeout, "--validate=false", "--filename="+policyFile)},
			{Args: k.args("create", requestTimeout, "--validate=false", "--filename="+jobFile)},
		},
		Start: k.args("exec", "--stdin", "--quiet", "--pod-running-timeout=2s",
			"--container=agent", "job/"+id, "--", inside.Guest, "relay"),
		Resumes: true,
		// An owned policy is left to the cluster, which deletes it after its pod. Deleted here, it would
		// open the network to a pod that is slow to end.
		Cleanup:     [][]string{k.args("delete", "jobs,pods,networkpolicies", "--selector="+runLabel+"="+id+",!"+ownedLabel)},
		AlwaysClean: true,
	}
}

func lower(run *artifact.Run) (map[string][]byte, error) {
	run.VM = plan.VM{}
	run.Platform = run.Kubernetes.Platform()
	run.Commands = commands(newKubectl(program, nil, run.Kubernetes.Namespace), artifact.IDParameter)
	return manifests(*run, anyID, cmp.Or(run.Kubernetes.Registry, anyRegistry)+anyImage, "")
}

func bind(a *artifact.Artifact, h artifact.Host) (*artifact.Launch, error) {
	spec := a.Run.Kubernetes
	if spec.Registry == "" {
		const hint = "name a repository that you can push to and the cluster can pull from, in the spec:  " +
			`kubernetes: registry: "registry.example.org/team/agentspec"`
		return nil, advice.Errorf(hint,
			"target kubernetes needs a registry, by which the image and agentspec's guest reach the cluster")
	}
	// A resumed run needs a new name. The cluster may still have the last pod on a lost node, and it keeps events by name.
	if h.Again != "" {
		h.ID += "-" + h.Again
	}
	files, err := manifests(a.Run, h.ID, spec.Registry+"@"+string(h.Pushed), h.Platform)
	if err != nil {
		return nil, err
	}
	load := family.Load(a.Run, h, user, user)
	load.Registry = spec.Registry
	k := newKubectl(h.Program(program), h.Engine.Flags, spec.Namespace)
	w := &watch{kubectl: k, id: h.ID, runtimeClass: spec.RuntimeClass}
	return &artifact.Launch{
		Commands: commands(k, h.ID), Load: load, Streamed: true, Ready: w.ready, Hints: hints,
		Entries: []artifact.Entry{{Path: policyFile, Data: files[policyFile]}, {Path: jobFile, Data: files[jobFile]}},
	}, nil
}

// hints holds the next step for a message of the cluster's, by some words of that message.
var hints = map[string]string{
	"cannot create resource": roleHint,
	"cannot get resource":    roleHint,
	"cannot list resource":   roleHint,
	"cannot patch resource":  roleHint,
	"(NotFound): error when": "name a namespace that there is, in  kubernetes: namespace",
	"exceeded quota": "lower the spec's limits, start fewer runs at once, or wait for other pods to end; " +
		"see  kubectl describe quota",
	"must specify":   `the namespace's quota wants limits, such as  limits: {cpus: 2, memory: "4GiB"}`,
	"RuntimeClass":   "name one of  kubectl get runtimeclass  in  kubernetes: runtimeClass",
	"no runtime for": "the node lacks the runtime of that class; choose another, or other nodes with  kubernetes: nodeSelector",
	"ImagePull": "the nodes must be able to pull from kubernetes.registry; " +
		"if that takes a login, name its Secret in  kubernetes: pullSecret",
	"Unschedulable":    "lower the spec's limits, or choose other nodes with  kubernetes: nodeSelector",
	"OOMKilled":        "raise limits.memory",
	"ephemeral local":  "raise limits.disk",
	"DeadlineExceeded": "without limits.time a pod lasts a day; set it to have longer",
	"traffic is not blocked": "the cluster does not enforce the NetworkPolicy; it needs a network plugin that does, " +
		"such as Calico or Cilium, and no cluster-wide rule that lets this pod out",
}

const roleHint = "ask the cluster's administrator for the role in docs/kubernetes-role.yaml, " +
	"or choose another namespace with  kubernetes: namespace"
