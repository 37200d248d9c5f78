package testenv

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"

	"github.com/agentspec/agentspec/compiler/plan"
)

// A Runtime is one installation of a target.
type Runtime struct {
	Name    string
	Target  plan.Target
	Program string // a name on the PATH, or a path
	Env     []string

	Streamed bool // it does not see the host's files
	StandIn  bool // it is not the target's own program
}

// Engines returns a path in the directory where scripts/engines.sh keeps daemons, stand-ins and a kernel.
func Engines(name string) string { return inDirectory(enginesVariable, name) }

// Cluster returns a path in the directory of scripts/cluster.sh.
func Cluster(name string) string { return inDirectory(clusterVariable, name) }

// inDirectory returns a path that does not exist if the variable is unset, so that no test takes this machine's own engine for its own.
func inDirectory(variable, name string) string {
	return filepath.Join(cmp.Or(os.Getenv(variable), "/nonexistent"), name)
}

// Repository returns one in the cluster's registry.
func Repository(t testing.TB) string {
	address, err := os.ReadFile(Cluster("registry.address"))
	Check(t, err)
	return strings.TrimSpace(string(address)) + "/team/agentspec"
}

func kernelCache() string {
	if os.Getenv(enginesVariable) == "" {
		return filepath.Join(os.TempDir(), fmt.Sprint("agentspec-test-kernels-", os.Geteuid()))
	}
	return Engines(fmt.Sprint("users/", os.Geteuid(), "/kernels"))
}

// Runtimes lists the installations that the tests run on.
func Runtimes() []Runtime {
	containerd := []string{"CONTAINERD_ADDRESS=" + Engines("containerd.sock")}
	all := []Runtime{
		{Name: "gvisor", Target: "gvisor", Program: "runsc"},
		{Name: "gvisor-current", Target: "gvisor", Program: Engines("runsc/runsc")},
		{Name: "runc", Target: "runc", Program: "runc"},
		{Name: "crun", Target: "crun", Program: "crun"},
		{Name: "podman", Target: "podman", Program: Engines("bin/podman")},
		{Name: "docker", Target: "docker", Program: Engines("bin/docker"), Env: []string{"DOCKER_HOST=unix://" + Engines("docker.sock")}},
		{Name: "containerd", Target: "containerd", Program: Engines("bin/ctr"), Env: containerd},
		{Name: "kata", Target: "kata", Program: Engines("bin/ctr"), Env: containerd, StandIn: true},
		{Name: "firecracker", Target: "firecracker", Program: Engines("bin/firecracker"), Streamed: true, StandIn: true},
		{Name: "qemu", Target: "qemu", Program: "qemu-system-x86_64", Streamed: true},
		{Name: "apple", Target: "apple", Program: Engines("bin/container"), StandIn: true},
		{Name: "tart", Target: "tart", Program: Engines("bin/tart"), Streamed: true, StandIn: true},
		{Name: "seatbelt", Target: "seatbelt", Program: Engines("bin/sandbox-exec"), StandIn: true},
		{Name: "bochs", Target: "bochs", Program: "bochs", Streamed: true},
		{Name: "runc-current", Target: "runc", Program: Engines("runc/bin/runc")},
		{Name: "podman-current", Target: "podman", Program: Engines("newest/bin/podman")},
		{Name: "docker-current", Target: "docker", Program: Engines("newest/bin/docker"), Env: []string{"DOCKER_HOST=unix://" + Engines("newest/docker.sock")}},
		{Name: "containerd-current", Target: "containerd", Program: Engines("newest/bin/ctr"), Env: []string{"CONTAINERD_ADDRESS=" + Engines("newest/containerd.sock")}},
		{Name: "kubernetes", Target: "kubernetes", Program: Cluster("bin/kubectl"), Env: []string{"KUBECONFIG=" + Cluster("kubeconfig")}, Streamed: true},
	}
	for i, rt := range all {
		if os.Getenv(hardwareVariable) != "" {
			all[i].Program, all[i].Env, all[i].StandIn = filepath.Base(rt.Program), []string{"DOCKER_HOST=" + os.Getenv("DOCKER_HOST")}, false
		}
	}
	return all
}

// Kernel returns the path of the package that machines boot.
func Kernel() string {
	if path := os.Getenv("AGENTSPEC_TEST_KERNEL"); path != "" {
		return path
	}
	return Engines("kernel.deb")
}

// MachineImage returns the name of an image for Tart. For the stand-in, its disk is a layer with busybox.
func MachineImage(t testing.TB, r *Registry) string {
	if name := os.Getenv("AGENTSPEC_TEST_MACHINE"); name != "" {
		return name
	}
	img, err := mutate.AppendLayers(Image(t, v1.Config{}, Busybox(t)), static.NewLayer([]byte("{}"), "application/vnd.cirruslabs.tart.config.v1"))
	Check(t, err)
	return r.Push(t, "machine:1", img)
}

// Named returns the runtime of that name.
func Named(name string) Runtime {
	all := Runtimes()
	return all[slices.IndexFunc(all, func(rt Runtime) bool { return rt.Name == name })]
}

// Direct returns the runtimes that run a bundle with no daemon.
func Direct() []Runtime { return Runtimes()[:4] }

// Machine reports whether rt boots the spec's kernel.
func (rt Runtime) Machine() bool {
	return rt.Target == "qemu" || rt.Target == "bochs" || rt.Target == "firecracker"
}

// Environ returns the variables with which agentspec finds rt.
func (rt Runtime) Environ(t testing.TB) []string {
	t.Helper()
	if rt.Target == "kubernetes" && os.Getenv(clusterVariable) == "" {
		t.Skip("no cluster is running; make test starts one for its last part")
	}
	if _, err := os.Stat(rt.Program); err != nil && strings.HasSuffix(rt.Name, "-current") {
		t.Skip("it is not laid out: make test says why, and lays out the engines only with LONG=1")
	}
	if rt.Target == "bochs" && !Long() {
		t.Skip("Bochs takes half a minute to start; make test LONG=1 runs it")
	}
	path := Path()
	if program := Require(t, rt.Program); filepath.IsAbs(rt.Program) {
		path = filepath.Dir(program) + ":" + path
	}
	if _, err := os.Stat(Kernel()); err != nil && rt.Machine() {
		Missing(t, "a kernel")
	}
	return append([]string{"PATH=" + path, RaceSetting()}, rt.Env...)
}
