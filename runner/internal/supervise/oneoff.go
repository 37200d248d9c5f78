package supervise

import (
	"maps"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/runner/internal/cache"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// withOneOffEnv returns spec with the variables of this run alone, which no artifact holds.
func (job Job) withOneOffEnv(spec artifact.Run) artifact.Run {
	if len(job.OneOff.Env) == 0 {
		return spec
	}
	env := map[string]string{}
	maps.Copy(env, spec.Env)
	maps.Copy(env, job.OneOff.Env)
	spec.Env = env
	return spec
}

// cacheKey names the job's caches. Its own variables are part of the key, since prepare and the command could write them there.
func (job Job) cacheKey(w state.Workspace, platform plan.Platform) (cache.Key, error) {
	a := *job.Artifact
	a.Run = job.withOneOffEnv(a.Run)
	return cache.KeyOf(w, &a, job.MountSources, platform)
}
