package targets

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/inside"
)

func inHome(p, home string) string {
	if rest, ok := strings.CutPrefix(p, "~/"); ok {
		return path.Join(home, rest)
	}
	return p
}

// placeFiles gives run its mounts, volumes and secrets, with absolute paths.
func placeFiles(run *artifact.Run, p *plan.Plan, home string) {
	add := func(kind artifact.VolumeKind, at, source string) {
		// The name holds no character that a runtime's options could trip over.
		run.Volumes = append(run.Volumes, artifact.Volume{Kind: kind, Path: at, Dir: fmt.Sprintf("%s-%.4x", kind, sha256.Sum256([]byte(at))), Source: source})
	}
	run.Mounts, run.Volumes = []plan.Mount{}, []artifact.Volume{{Kind: artifact.WorkspaceVolume, Path: inside.Workspace, Dir: artifact.WorkspaceDir}}
	for _, m := range p.Mounts {
		if m.Path = inHome(m.Path, home); m.Mode == plan.Copy {
			add(artifact.CopyVolume, m.Path, m.Source)
		} else {
			run.Mounts = append(run.Mounts, m)
		}
	}
	for _, dir := range p.Caches {
		add(artifact.CacheVolume, inHome(dir, home), "")
	}
	// A home that the spec puts in one of those is kept as that is.
	if home = path.Clean(home); home != "/" && !slices.ContainsFunc(run.Places(), func(dir string) bool { return fsutil.Within(home, dir) }) {
		run.Volumes = append(run.Volumes, artifact.Volume{Kind: artifact.HomeVolume, Path: home, Dir: inside.HomeDir})
	}
	run.Secrets, run.Prepare.Secrets = append([]plan.Secret{}, p.Secrets...), slices.Clone(run.Prepare.Secrets)
	for _, secrets := range [][]plan.Secret{run.Secrets, run.Prepare.Secrets} {
		for i := range secrets {
			secrets[i].File = inHome(secrets[i].File, home)
		}
	}
}
