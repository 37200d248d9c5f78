package targets_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/targets"
	"github.com/agentspec/agentspec/test/testenv"
)

// planWithService returns a Plan whose agent has every kind of grant, and whose service has none.
func planWithService(imageVolumes ...string) *plan.Plan {
	digest := plan.Digest("sha256:" + strings.Repeat("0", 64))
	image := func(defaults *plan.ServiceDefaults) plan.Image {
		variant := plan.Variant{Digest: digest, Service: defaults}
		pin := &plan.Pin{Digest: digest, Platforms: map[plan.Platform]plan.Variant{plan.AMD64: variant, plan.ARM64: variant}}
		return plan.Image{Kind: plan.RegistryImage, Ref: "r.test/app:1", Pin: pin}
	}
	return &plan.Plan{
		Image:    image(nil),
		Env:      map[string]string{"A": "agents-own"},
		Mounts:   []plan.Mount{{Path: "/agents-own", Source: "~/agents-own", Mode: plan.ReadOnly}},
		Secrets:  []plan.Secret{{Name: "K", From: plan.SecretSource{Env: "agents-own"}, Env: true}},
		Egress:   egress.Rules{{Host: "agents-own.test", Ports: []uint16{443}}},
		Caches:   []string{"/cache/agents-own"},
		VM:       plan.VM{Kernel: &plan.Kernel{Ref: "./kernel", KernelPin: plan.KernelPin{Digest: digest, Platform: plan.AMD64}}},
		Services: []plan.Service{{Role: plan.Role{Name: "db"}, Image: image(&plan.ServiceDefaults{Volumes: imageVolumes})}},
		Source:   diag.NewSource("agent.cue", ""),
	}
}

func TestAServiceIsLoweredWithNothingOfTheAgents(t *testing.T) {
	for _, target := range targets.All() {
		a, err := targets.Lower(planWithService("/var/lib/db"), target)
		if target.Name == "seatbelt" || target.Name == "tart" {
			if err == nil || !strings.Contains(err.Error(), "cannot enforce services") {
				t.Errorf("%s: got %v", target.Name, err)
			}
			continue
		}
		testenv.Check(t, err)
		for name, data := range a.Files {
			if !strings.HasPrefix(name, "services/") && a.Files["services/db/"+name] == nil {
				t.Errorf("%s: the service has no %s", target.Name, name)
			}
			if strings.HasPrefix(name, "services/") && strings.Contains(string(data), "agents-own") {
				t.Errorf("%s: %s has something of the agent's:\n%s", target.Name, name, data)
			}
		}
		if got := volumesOf(t, a); !reflect.DeepEqual(got, []string{"data /var/lib/db"}) {
			t.Errorf("%s: the service has the volumes %q", target.Name, got)
		}
	}
}

func TestAnImagesVolumeCannotHideTheSandboxsOwnFiles(t *testing.T) {
	p := planWithService("/", "/.agentspec", "/proc/self", "/etc", "/run", "/run/secrets/x", "/a,source=/", "/x/../..", "up", "/m/in", "/data", "/data/in")
	p.Services[0].Mounts = []plan.Mount{{Path: "/m", Source: "~/m", Mode: plan.ReadOnly}}
	target, err := targets.Lookup("docker")
	testenv.Check(t, err)
	a, err := targets.Lower(p, target)
	testenv.Check(t, err)
	if got := volumesOf(t, a); !reflect.DeepEqual(got, []string{"data /data"}) {
		t.Errorf("the service has the volumes %q", got)
	}
}

func volumesOf(t *testing.T, a *targets.Artifact) (volumes []string) {
	t.Helper()
	var run artifact.Run
	testenv.Check(t, json.Unmarshal(a.Files["services/db/run.json"], &run))
	for _, v := range run.Volumes {
		volumes = append(volumes, string(v.Kind)+" "+v.Path)
	}
	return volumes
}
