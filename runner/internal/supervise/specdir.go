package supervise

import (
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
)

// An artifact's paths start at its spec. With workspace.root that lies below the top of the workspace,
// from which the paths of the copy start. This file turns the first into the second.

// PlaceIn notes where the job's spec lies in a workspace. It fails unless that is the spec's root.
func (job *Job) PlaceIn(workspace string) error {
	root := job.Artifact.Run.Workspace.Root
	if root == "" {
		return nil
	}
	dir := filepath.Dir(job.Spec)
	if filepath.Join(dir, root) != workspace {
		return fmt.Errorf("the job's spec, %q, does not have %s for its workspace.root", job.Spec, workspace)
	}
	job.specDir = strings.TrimPrefix(dir, workspace+"/")
	return nil
}

// fromTop returns a path of the spec as one of the workspace.
func (job Job) fromTop(p string) string { return path.Join(job.specDir, p) }

// copied returns what the spec says of the workspace, with paths from the top.
func (job Job) copied() plan.Workspace {
	w := job.Artifact.Run.Workspace
	w.Exclude = job.patternsFromTop(w.Exclude)
	w.Include = nil
	for _, p := range job.Artifact.Run.Workspace.Include {
		w.Include = append(w.Include, job.fromTop(p))
	}
	return w
}

var globEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "\n", "?", "\r", "?")

// patternsFromTop is [Job.fromTop] for patterns in gitignore syntax. One that matches at any depth does so in the whole workspace.
func (job Job) patternsFromTop(patterns []string) (moved []string) {
	if job.specDir == "" {
		return patterns
	}
	for _, pattern := range patterns {
		rest, isException := strings.CutPrefix(pattern, "!")
		name, isDir := strings.CutSuffix(strings.TrimRight(rest, " "), "/")
		if name != ".." && (!strings.Contains(name, "/") || strings.HasPrefix(name, "**/")) {
			moved = append(moved, pattern)
			continue
		}
		anchored := path.Join("/", globEscaper.Replace(job.specDir), rest)
		if isDir {
			anchored = path.Join("/", globEscaper.Replace(job.specDir), name) + "/"
		}
		if isException {
			anchored = "!" + anchored
		}
		moved = append(moved, anchored)
	}
	return moved
}
