package targets

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/schema"
	"github.com/agentspec/agentspec/test/testenv"
)

func hostPlan(limits plan.Limits) *plan.Plan {
	src := diag.NewSource("agent.cue", "image: \"host\"\nlimits: memory: \"1g\"")
	src.Places["limits"] = diag.Place{Label: diag.Pos{Line: 2, Column: 1}}
	return &plan.Plan{Image: plan.Image{Kind: plan.HostImage}, Limits: limits, Source: src, Overrides: map[plan.Target]plan.Override{}}
}

func TestTheTableDrivesErrorsAndAccess(t *testing.T) {
	target, p := All()[0], hostPlan(plan.Limits{Memory: 1 << 30})
	table := artifact.Unseal(target).Table
	table[plan.Memory] = artifact.Support{How: "it has no cgroups"}

	_, err := Lower(p, target)
	if diags, _ := errors.AsType[diag.List](err); len(diags) != 1 || diags[0].Line != 2 ||
		!strings.Contains(diags[0].Message, "it has no cgroups") || !strings.Contains(diags[0].Hint, `waive: ["limits.memory"]`) {
		t.Fatalf("got %+v", diags)
	}
	p.Overrides[target.Name] = plan.Override{Waive: []plan.Requirement{"limits"}}
	a, err := Lower(p, target)
	testenv.Check(t, err)
	if want := "| `limits.memory` is 1GiB | **unsupported, waived** | it has no cgroups |"; !strings.Contains(string(a.Files["access.md"]), want) {
		t.Errorf("access.md lacks %q:\n%s", want, a.Files["access.md"])
	}
	delete(table, plan.Network)
	if diags := Check(p, target); len(diags) != 1 || strings.Contains(diags[0].Hint, "waive") {
		t.Errorf("a target with a network: got %+v", diags)
	}
}

func TestTheSchemaNamesEveryTarget(t *testing.T) {
	var names []string
	for _, target := range All() {
		names = append(names, `"`+string(target.Name)+`"`)
	}
	if want := "#Target: " + strings.Join(names, " | ") + "\n"; !strings.Contains(schema.Spec(), want) {
		t.Errorf("the schema lacks %s", want)
	}
}

func TestRootWithoutCgroupsIsRefusedToo(t *testing.T) {
	for _, target := range slices.Delete(All()[:7], 3, 4) {
		p := hostPlan(plan.Limits{CPUs: 1, Memory: 1 << 30, Pids: 100})
		p.Image = plan.Image{Pin: &plan.Pin{Platforms: map[plan.Platform]plan.Variant{plan.AMD64: {}}}}
		a, err := Lower(p, target)
		testenv.Check(t, err)
		want := 3
		if target.Name == "gvisor" {
			want = 2
		}
		_, err = artifact.Unseal(a).Bind(artifact.Host{})
		if diags, _ := errors.AsType[diag.List](err); len(diags) != want {
			t.Errorf("%s: got %v, want %d refusals", target.Name, diags, want)
		}
	}
}

func TestLimitsGoToTheUsersSystemd(t *testing.T) {
	for _, target := range All()[:3] {
		a, err := Lower(hostPlan(plan.Limits{CPUs: 1.5, Memory: 1 << 30, Pids: 100}), target)
		testenv.Check(t, err)
		launch, err := artifact.Unseal(a).Bind(artifact.Host{ID: "id", UID: 1000, Cgroups: artifact.Cgroups{CPU: true, Memory: true, Delegated: true}})
		testenv.Check(t, err)
		start, config := strings.Join(launch.Start, " "), string(launch.Entries[len(launch.Entries)-1].Data)
		if !strings.HasPrefix(start, "systemd-run --user --scope ") || !strings.Contains(start, "CPUQuota=150% --property=MemoryMax=1073741824 ") ||
			strings.Contains(config, `"resources"`) || strings.Contains(config, `"id.scope/`) != (target.Name == "runc") {
			t.Errorf("%s starts with %s", target.Name, start)
		}
	}
}

func TestTheHostImageHidesAWorkspaceBelowUsr(t *testing.T) {
	a, err := Lower(hostPlan(plan.Limits{}), All()[0])
	testenv.Check(t, err)
	launch, err := artifact.Unseal(a).Bind(artifact.Host{Paths: map[string]string{"/usr": "/usr"}, Private: []string{"/usr/src/app/.git", "/usr/src/app", "/home/me"}})
	testenv.Check(t, err)
	var config specs.Spec
	testenv.Check(t, json.Unmarshal(launch.Entries[len(launch.Entries)-1].Data, &config))
	var got []string
	for _, m := range config.Mounts {
		if strings.HasPrefix(m.Destination, "/usr") || strings.HasPrefix(m.Destination, "/home") {
			got = append(got, m.Type+" "+m.Destination)
		}
	}
	if want := []string{"bind /usr", "tmpfs /usr/src/app", "bind /home/agent"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
