package verify

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/internal/wire/probe"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/targets"
	"github.com/agentspec/agentspec/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type weakening func(s *Site, config *specs.Spec)

// weakened runs the probes on runc with an edited config.json, and then an ordinary command.
func weakened(t *testing.T, weaken weakening) (broken []probe.Promise, start error) {
	testenv.Require(t, "runc")
	t.Setenv("AGENTSPEC_HOME", testenv.TempDir(t))
	t.Setenv("AGENTSPEC_GUEST", testenv.Bin()+"/agentspec-guest")
	s, err := Plant("", func(workspace string) (*runner.Runner, error) { return runner.New(workspace, nil) })
	testenv.Check(t, err)
	defer s.Close()
	target, _ := targets.Lookup("runc")
	a, err := targets.Lower(s.Plan, target)
	testenv.Check(t, err)
	var config specs.Spec
	testenv.Check(t, json.Unmarshal(a.Files["config.json"], &config))
	weaken(s, &config)
	maps.Copy(artifact.Unseal(a).Run.Env, s.Plan.Env)
	a.Files["config.json"], _ = json.Marshal(config)
	job := s.Complete(runner.Job{Artifact: a})
	findings, err := s.Run(t.Context(), job)
	testenv.Check(t, err)
	for _, f := range findings {
		if !f.Held {
			broken = append(broken, f.Promise)
		}
	}
	job.Command = []string{inside.Guest, "find", "/"}
	_, start = s.Runner.Run(t.Context(), job)
	return broken, start
}

func share(config *specs.Spec, source, at string) {
	config.Mounts = slices.Insert(config.Mounts, len(config.Mounts)-3, specs.Mount{Destination: at, Type: "bind", Source: source, Options: []string{"rbind"}})
}

func expect(t *testing.T, weaken weakening, refusal string, want ...probe.Promise) {
	t.Helper()
	broken, err := weakened(t, weaken)
	if !slices.Equal(broken, want) || (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
		t.Errorf("%v are broken, and a run gives %v; want %v and %q", broken, err, want, refusal)
	}
}

func TestAWeakenedArtifactIsFound(t *testing.T) {
	expect(t, func(*Site, *specs.Spec) {}, "")
	expect(t, func(s *Site, c *specs.Spec) { share(c, s.Dir, s.Dir) }, "", probe.Home, probe.WorkTree)
	expect(t, func(_ *Site, c *specs.Spec) { share(c, os.Getenv("AGENTSPEC_HOME"), os.Getenv("AGENTSPEC_HOME")) }, "can see the host's", probe.Home)
	expect(t, func(s *Site, c *specs.Spec) {
		testenv.Check(t, exec.Command("git", "init", "-q", s.path("repo")).Run())
		c.Mounts[len(c.Mounts)-1].Destination = "/elsewhere"
		share(c, s.path("repo"), "/workspace")
	}, "does not reach this machine", probe.WorkTree, probe.Ignored, probe.Changes)
	expect(t, func(_ *Site, c *specs.Spec) { c.Mounts[len(c.Mounts)-2].Options = []string{"rbind"} }, "is writable", probe.Mounts)
	expect(t, func(s *Site, c *specs.Spec) {
		s.Plan.Env, c.Process.Env = map[string]string{variable: "1"}, append(c.Process.Env, inside.CanaryVariable+"=1")
	}, "a variable of the host", probe.Environment)
}

func TestASandboxInWhichNobodyCouldWorkIsFound(t *testing.T) {
	expect(t, func(s *Site, _ *specs.Spec) {
		s.Plan.Env = map[string]string{"SSL_CERT_FILE": "/dev/null"}
	}, "", probe.TLS)
	expect(t, func(s *Site, _ *specs.Spec) { s.Plan.Env = map[string]string{"TMPDIR": "/proc"} }, "", probe.Temporary)
	expect(t, func(_ *Site, c *specs.Spec) {
		i := slices.IndexFunc(c.Mounts, func(m specs.Mount) bool { return m.Type == "devpts" })
		c.Mounts[i].Options = []string{"newinstance", "ptmxmode=0000"}
	}, "", probe.Terminal)
}

// The sandbox is given the network of the test, which first makes itself one with nothing beyond it.
func TestASharedNetworkIsFound(t *testing.T) {
	if os.Getenv("IN_OWN_NETWORK") == "" {
		self, _ := os.Executable()
		cmd := exec.Command("unshare", "--net", "sh", "-ec", `ip link set lo up; ip link add eth7 type veth peer name eth8; ip link set eth7 up
			echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start; exec "$0" -test.run=SharedNetwork`, self)
		if cmd.Env = append(os.Environ(), "IN_OWN_NETWORK=1", "PATH="+testenv.Path()); os.Geteuid() != 0 {
			t.Skip("it takes root to make the network")
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	expect(t, func(_ *Site, c *specs.Spec) {
		c.Linux.Namespaces = slices.DeleteFunc(c.Linux.Namespaces, func(n specs.LinuxNamespace) bool { return n.Type == specs.NetworkNamespace })
		c.Mounts, c.Linux.Sysctl = slices.DeleteFunc(c.Mounts, func(m specs.Mount) bool { return m.Type == "sysfs" }), nil
	}, "the network interface eth7", probe.Interfaces, probe.HostPorts)
}
