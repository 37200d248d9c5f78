package targets

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// checkServices reports what t cannot give to the sandbox of a service.
func checkServices(p *plan.Plan, t artifact.Target) (diags diag.List) {
	if !t.Table[plan.Services].Enforced {
		return nil
	}
	for _, s := range p.Services {
		own := access.ServicePlan(p, s)
		if support := t.Table[plan.HostRoot]; s.Image.Kind == plan.HostImage && !support.Enforced {
			message := fmt.Sprintf(`image "host" does not suit target %s: %s`, t.Name, asClause(support.How))
			diags = append(diags, p.Source.AtValue(s.Image.Field, message, "name an image for the service, or use another target"))
			continue
		}
		diags = append(diags, checkSandbox(own, t)...)
	}
	return diags
}

// lowerService makes the artifact of one service.
func lowerService(p *plan.Plan, s plan.Service, t artifact.Target, describe pageWriter) (*artifact.Artifact, error) {
	own := access.ServicePlan(p, s)
	run, err := newRun(own, t)
	if err != nil {
		return nil, err
	}
	if err := checkPlaces(&plan.Plan{Mounts: s.Mounts, Caches: s.Data, Source: p.Source}, run.Env["HOME"]); err != nil {
		return nil, err
	}
	run.Service = &s.Role
	delete(run.Env, inside.WorkspaceVariable)
	if !usesHome(s) {
		delete(run.Env, "HOME") // The image has one for its user.
	}
	run.Volumes = dataVolumes(s, run)
	return finish(own, run, t, describe)
}

// usesHome reports whether the spec says where a service's home is, or puts something in it.
func usesHome(s plan.Service) bool {
	inHome := func(path string) bool { return strings.HasPrefix(path, "~") }
	return s.Env["HOME"] != "" ||
		slices.ContainsFunc(s.Mounts, func(m plan.Mount) bool { return inHome(m.Path) }) ||
		slices.ContainsFunc(s.Secrets, func(secret plan.Secret) bool { return inHome(secret.File) })
}

// dataVolumes returns the volumes of a service. An artifact is for every platform, so it has those of each.
func dataVolumes(s plan.Service, run artifact.Run) []artifact.Volume {
	dirs := slices.Clone(s.Data)
	if len(dirs) == 0 && s.Image.Pin != nil {
		for _, variant := range s.Image.Pin.Platforms {
			dirs = append(dirs, s.Settled(variant).Data...)
		}
		dirs = slices.DeleteFunc(dirs, func(dir string) bool { return !canKeep(dir, run) })
	}
	slices.Sort(dirs)
	volumes := []artifact.Volume{}
	for _, dir := range dirs {
		if !slices.ContainsFunc(volumes, func(v artifact.Volume) bool { return fsutil.Within(dir, v.Path) }) {
			volumes = append(volumes, newVolume(artifact.DataVolume, dir, ""))
		}
	}
	return volumes
}

// canKeep reports whether a directory that an image or its lock names, and that nothing has checked, can be a volume.
// It cannot where the sandbox has files of its own, or where the spec puts something else.
func canKeep(dir string, run artifact.Run) bool {
	if dir != path.Join("/", dir) || strings.ContainsFunc(dir, unicode.IsControl) || strings.ContainsAny(dir, `,=:"$`) {
		return false
	}
	taken := slices.AppendSeq([]string{"/proc", "/sys", "/dev", inside.GuestDir}, maps.Keys(run.Service.Files))
	for _, m := range run.Mounts {
		taken = append(taken, m.Path)
	}
	// The guest writes to these, and no secret may reach a disk.
	written := append([]string{"/etc/passwd", "/var/run", inside.SecretsDir}, inside.SystemBundles...)
	return !slices.ContainsFunc(taken, func(place string) bool { return fsutil.Within(dir, place) }) &&
		!slices.ContainsFunc(written, func(file string) bool { return fsutil.Within(file, dir) }) &&
		!fsutil.Within(dir, inside.SecretsDir)
}

// addServices gives the artifact of a run the files and the images of its services.
func addServices(whole *artifact.Artifact, services []*artifact.Artifact) {
	whole.Services = services
	for _, service := range services {
		whole.Images = append(whole.Images, service.Run.Image)
		for name, data := range service.Files {
			whole.Files[path.Join(artifact.ServicesDir, service.Run.Service.Name, name)] = data
		}
	}
}
