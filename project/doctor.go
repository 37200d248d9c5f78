package project

import (
	"context"
	"sync"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/host"
	"github.com/agentspec/agentspec/targets"
)

// A Diagnosis says whether a target works on this host.
type Diagnosis struct {
	Target   plan.Target `json:"target"`
	Works    bool        `json:"works"`
	Found    string      `json:"found,omitempty"` // its engine, or its program
	Problems []Problem   `json:"problems"`        // if it works, they only narrow what it can do
}

// A Problem is what stands in a target's way, and what to type.
type Problem struct {
	Why string `json:"why"`
	Fix string `json:"fix"`
}

// Doctor diagnoses some targets, all at once.
func Doctor(ctx context.Context, list []targets.Target, o Options) []Diagnosis {
	ctx, end := o.begin(ctx, "doctor")
	defer end()
	all := make([]Diagnosis, len(list))
	var asking sync.WaitGroup
	for i, t := range list {
		asking.Go(func() {
			found := host.Diagnose(ctx, artifact.Unseal(t))
			all[i] = Diagnosis{Target: t.Name, Works: found.Works, Found: found.Found, Problems: []Problem{}}
			for _, p := range found.Problems {
				all[i].Problems = append(all[i].Problems, Problem(p))
			}
		})
	}
	asking.Wait()
	return all
}

// Guest returns the real path of the agentspec-guest that a run would use, or "" if there is none.
func Guest() string { return host.OwnPrograms()[1] }
