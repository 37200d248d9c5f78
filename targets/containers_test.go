package targets_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/targets"
	"github.com/agentspec/agentspec/test/testenv"
)

func TestAContainerIsLoweredWithNothingOfTheAgents(t *testing.T) {
	for _, target := range targets.All() {
		p := planWithService()
		p.Services = nil
		p.Containers = &plan.Containers{
			Images: []plan.ImagePattern{"r.test/db:*"},
			Max:    2,
			Egress: egress.Rules{{Host: "containers-own.test", Ports: []uint16{443}}},
		}
		a, err := targets.Lower(p, target)
		if target.Name == "seatbelt" || target.Name == "tart" {
			if err == nil || !strings.Contains(err.Error(), "cannot enforce containers") {
				t.Errorf("%s: got %v", target.Name, err)
			}
			continue
		}
		testenv.Check(t, err)
		for name, data := range a.Files {
			inTemplate := strings.HasPrefix(name, "container/")
			if !inTemplate && a.Files["container/"+name] == nil {
				t.Errorf("%s: the template has no %s", target.Name, name)
			}
			if inTemplate && (strings.Contains(string(data), "agents-own") || strings.Contains(string(data), "DOCKER_HOST")) {
				t.Errorf("%s: %s has something of the agent's:\n%s", target.Name, name, data)
			}
		}
		var agent, template artifact.Run
		testenv.Check(t, json.Unmarshal(a.Files["run.json"], &agent))
		testenv.Check(t, json.Unmarshal(a.Files["container/run.json"], &template))
		if agent.RunEnv["DOCKER_HOST"] == "" || len(agent.Egress) != 1 || agent.Egress[0].Host != "agents-own.test" {
			t.Errorf("%s: the agent has the variables %v and the egress %v", target.Name, agent.RunEnv, agent.Egress)
		}
		if template.Containers != nil || len(template.Egress) != 1 || template.Egress[0].Host != "containers-own.test" {
			t.Errorf("%s: a container has the containers %v and the egress %v", target.Name, template.Containers, template.Egress)
		}
		if want := target.Name != "kubernetes"; template.Service.Root != want {
			t.Errorf("%s: a container has pretend root: %v", target.Name, template.Service.Root)
		}
	}
}
