package targets

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

func newVolume(kind artifact.VolumeKind, at, source string) artifact.Volume {
	// The name holds no character that a runtime's options could trip over.
	dir := fmt.Sprintf("%s-%.4x", kind, sha256.Sum256([]byte(at)))
	return artifact.Volume{Kind: kind, Path: at, Dir: dir, Source: source}
}

// placeFiles gives run its mounts, volumes and secrets, with absolute paths.
func placeFiles(run *artifact.Run, p *plan.Plan, home string) {
	add := func(kind artifact.VolumeKind, at, source string) {
		run.Volumes = append(run.Volumes, newVolume(kind, at, source))
	}
	run.Mounts = []plan.Mount{}
	run.Volumes = []artifact.Volume{{Kind: artifact.WorkspaceVolume, Path: inside.Workspace, Dir: artifact.WorkspaceDir}}
	for _, m := range p.Mounts {
		m.Path = access.InHome(m.Path, home)
		if m.Mode == plan.Copy {
			add(artifact.CopyVolume, m.Path, m.Source)
		} else {
			run.Mounts = append(run.Mounts, m)
		}
	}
	for _, dir := range p.Caches {
		add(artifact.CacheVolume, access.InHome(dir, home), "")
	}
	// A home that lies within a mount or a volume needs no volume of its own.
	home = path.Clean(home)
	if home != "/" && !slices.ContainsFunc(run.Places(), func(dir string) bool { return fsutil.Within(home, dir) }) {
		run.Volumes = append(run.Volumes, artifact.Volume{Kind: artifact.HomeVolume, Path: home, Dir: inside.HomeDir})
	}
	run.Secrets = append([]plan.Secret{}, p.Secrets...)
	run.Prepare.Secrets = slices.Clone(run.Prepare.Secrets)
	for _, secrets := range [][]plan.Secret{run.Secrets, run.Prepare.Secrets} {
		for i := range secrets {
			secrets[i].File = access.InHome(secrets[i].File, home)
		}
	}
}

// checkPlaces refuses two mounts or caches that are one path once "~" is known, since either could end up on top.
func checkPlaces(p *plan.Plan, home string) error {
	taken := map[string]bool{}
	for _, dir := range p.Caches {
		taken[access.InHome(dir, home)] = true
	}
	for _, m := range p.Mounts {
		at := access.InHome(m.Path, home)
		if taken[at] {
			message := fmt.Sprintf("there is another mount or a cache at %s, since the home is %s", at, home)
			return diag.List{p.Source.AtLabel(m.Field, message, "remove one")}
		}
		taken[at] = true
	}
	return nil
}
