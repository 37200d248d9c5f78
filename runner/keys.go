package runner

import (
	"encoding/json"
	"path/filepath"

	"github.com/opencontainers/go-digest"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/targets"
)

// What one run keeps for another is named by all that could have shaped it, so that a run with fewer
// rights never writes what one with more rights reads. Each key starts from the whole of run.json and
// takes out what is known to be harmless. So a field that is added later is part of every key.

// keptVersion is the format of caches and of the layers of setup and prepare. They hold no metadata, so it
// goes into their names: a release never finds those of another format, and makes its own.
const keptVersion = 1

func keyOf(parts ...any) digest.Digest {
	data, _ := json.Marshal(append(parts, keptVersion)) // plain values
	return digest.FromBytes(data)
}

// shaping returns run without what only says which of the user's own runtimes starts it, and for how long.
func shaping(run artifact.Run) artifact.Run {
	run.Target = ""
	run.Commands = artifact.Commands{}
	run.HostPaths = nil
	run.Waive = nil
	run.Limits.Time = 0
	return run
}

// layerKey names a layer on top of the unpacked image below. Every workspace shares the layers.
func layerKey(l *layer, below string, builder *targets.Artifact) plan.Digest {
	run := shaping(artifact.Unseal(builder).Run)
	run.Image = plan.Image{Pin: run.Image.Pin} // under whichever name
	return plan.Digest(keyOf(run, filepath.Base(below), l.key, l.run))
}

// workspaceKey stands for the rights of a job, in the names of what is kept for later runs in its workspace.
func workspaceKey(job Job, platform plan.Platform) digest.Digest {
	run := shaping(artifact.Unseal(job.Artifact).Run)
	run.Command = nil          // the user can type any other
	run.Limits = plan.Limits{} // a write that they cut short gives no rights
	if run.Image.Build != nil {
		run.Image.Pin = nil // the Dockerfile's text is what was approved, while its result differs with each file that it copies
	}
	return keyOf(run, job.MountSources, platform)
}
