package runner

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/text"
	"github.com/agentspec/agentspec/runner/internal/host"
	"github.com/agentspec/agentspec/targets/artifact"
)

// A Diagnosis says whether a target works on this host.
type Diagnosis struct {
	Works    bool      `json:"works"`
	Found    string    `json:"found,omitempty"` // its engine, or its program
	Problems []Problem `json:"problems"`        // if it works, they only narrow what it can do
}

// A Problem is what stands in a target's way, and what to type.
type Problem struct {
	Why string `json:"why"`
	Fix string `json:"fix"`
}

func notInstalled(t artifact.Target) error {
	return advice.Errorf(t.Install, "target %s needs %s, which is not installed", t.Name, text.Join(Missing(t), "and"))
}

// Diagnose looks at what a target needs. It starts no sandbox.
func Diagnose(ctx context.Context, t artifact.Target) Diagnosis {
	d := Diagnosis{Problems: []Problem{}}
	add := func(err error) {
		if a, ok := errors.AsType[*advice.Error](err); ok {
			d.Problems = append(d.Problems, Problem{err.Error(), a.Hint})
		} else if err != nil {
			d.Problems = append(d.Problems, Problem{Why: err.Error()})
		}
	}
	if add(host.Local.WrongSystem(t.Needs)); len(d.Problems) > 0 {
		return d
	}
	if len(Missing(t)) > 0 {
		add(notInstalled(t))
	}
	engine, err := inspect(ctx, t)
	add(err)
	guest, err := host.Guest(cmp.Or(engine.Platform, platformOf(t, plan.Image{})))
	add(err)
	for _, need := range t.Needs {
		if guest != "" {
			add(host.Local.Lacks(need, guest))
		}
	}
	if d.Works = len(d.Problems) == 0; !d.Works {
		return d
	}
	d.Found = cmp.Or(engine.Name, host.Program(t.Programs[0]))
	uid, cgroups := os.Geteuid(), engine.Cgroups
	if slices.Contains(t.Needs, artifact.UserNamespaces) {
		if cgroups = host.Local.Cgroups(uid); uid != 0 {
			add(host.Local.AppArmor())
		}
	} else if engine.ID == "" {
		return d // its limits do not depend on this user's cgroups
	}
	var lacking []string
	if !cgroups.CPU {
		lacking = append(lacking, "limits.cpus")
	}
	if !cgroups.Memory {
		lacking = append(lacking, "limits.memory")
	}
	if len(lacking) > 0 {
		add(advice.Errorf(host.Local.CgroupAdvice(uid), "there is no cgroup for %s", text.Join(lacking, "and")))
	}
	return d
}
