package host

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
)

// A Diagnosis says whether a target works on this host.
type Diagnosis struct {
	Works    bool      `json:"works"`
	Found    string    `json:"found,omitempty"` // Found names the target's engine, or its program.
	Version  string    `json:"version,omitempty"`
	Problems []Problem `json:"problems"` // If the target works, its problems only narrow what it can do.
}

// A Problem is what stands in a target's way, and what to type.
type Problem struct {
	Why string `json:"why"`
	Fix string `json:"fix"`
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
	add(Local.WrongSystem(t.Needs))
	if len(d.Problems) > 0 {
		return d
	}
	add(Installed(t))
	engine, err := inspect(ctx, t)
	add(err)
	d.Version = engine.Version
	guest, err := Guest(cmp.Or(engine.Platform, PlatformOf(t, plan.Image{})))
	add(err)
	for _, need := range t.Needs {
		if guest != "" {
			add(Local.Lacks(need, guest))
		}
	}
	d.Works = len(d.Problems) == 0
	if !d.Works {
		return d
	}
	d.Found = cmp.Or(engine.Name, Program(t.Programs[0]))
	uid := os.Geteuid()
	cgroups := engine.Cgroups
	if slices.Contains(t.Needs, artifact.UserNamespaces) {
		cgroups = Local.Cgroups(uid)
	} else if engine.ID == "" {
		return d // This target's limits do not depend on the user's cgroups.
	}
	var lacking []string
	if !cgroups.CPU {
		lacking = append(lacking, "limits.cpus")
	}
	if !cgroups.Memory {
		lacking = append(lacking, "limits.memory")
	}
	if len(lacking) > 0 {
		add(advice.Errorf(Local.CgroupAdvice(uid), "there is no cgroup for %s", text.Join(lacking, "and")))
	}
	return d
}
