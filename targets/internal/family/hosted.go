package family

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// Hosted returns the part of a table that all targets share whose guest is hosted.
func Hosted() artifact.Table {
	t := Channel()
	t[plan.Setup] = artifact.Unsupported("It has no image to add to")
	t[plan.Services] = artifact.Unsupported("It cannot run the image of a container beside the agent")
	t[plan.RootService] = t[plan.Services]
	t[plan.DockerAPI] = t[plan.Services]
	t[plan.Sudo] = artifact.Unsupported("It has no user namespace in which to pretend")
	t[plan.SecretFiles] = artifact.Unsupported("It has no tmpfs, so the value would lie on a disk until the run ends")
	return t
}

// InHome reports whether a mount is below the sandbox's home.
func InHome(m plan.Mount) bool {
	return strings.HasPrefix(m.Path, "~/") || fsutil.Within(m.Path, inside.DefaultHome)
}

// CheckHosted reports the mounts, caches and variables that need a path to be mapped, which a hosted target cannot do.
// The function fits says which mounts need no mapping, and instead is the hint for the others.
func CheckHosted(p *plan.Plan, t plan.Target, fits func(plan.Mount) bool, instead string) (diags diag.List) {
	for _, m := range p.Mounts {
		if (!fits(m) || m.Mode == plan.Copy && !InHome(m)) && !plan.Mounts.WaivedBy(p.Overrides[t].Waive) {
			message := fmt.Sprintf("target %s cannot put a mount at %q: it maps no paths", t, m.Path)
			hint := fmt.Sprintf(`%s, or go without it:  overrides: %s: waive: ["mounts"]`, instead, t)
			diags = append(diags, p.Source.AtLabel(m.Field, message, hint))
		}
	}
	for i, dir := range p.Caches {
		if !InHome(plan.Mount{Path: dir}) {
			message := fmt.Sprintf("target %s maps no paths, and so keeps no cache at %q", t, dir)
			diags = append(diags, p.Source.AtValue(diag.Field("caches").Index(i), message, `put it below "~/"`).AsWarning())
		}
	}
	if _, set := p.Env["HOME"]; set {
		diags = append(diags, p.Source.AtLabel("env.HOME", fmt.Sprintf("target %s chooses the home itself", t), "remove it"))
	}
	return diags
}

// LowerHosted drops the mounts that were waived, and gives the command a PATH.
func LowerHosted(run *artifact.Run, fits func(plan.Mount) bool, path string) {
	run.Mounts = slices.DeleteFunc(run.Mounts, func(m plan.Mount) bool { return !fits(m) })
	// A cache is only a saving, so one that cannot be had is left out.
	run.Volumes = slices.DeleteFunc(run.Volumes, func(v artifact.Volume) bool {
		return v.Kind != artifact.WorkspaceVolume && !fsutil.Within(v.Path, inside.DefaultHome)
	})
	run.Env["PATH"] = cmp.Or(run.Env["PATH"], path)
	run.VM = plan.VM{}
}
