package supervise

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/host"
	"github.com/agentspec/agentspec/internal/host/exposure"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// checkWorkspace refuses a workspace whose copy would hold what no sandbox may see.
func checkWorkspace(w state.Workspace) error {
	if w.Path == "/" || fsutil.Inside(w.Dirs.Home, w.Path) {
		return advice.Errorf("put the spec in the project's own directory", "the workspace, %s, holds your home directory", w.Path)
	}
	for _, own := range w.Dirs.Own() {
		if fsutil.Inside(own, w.Path) {
			const hint = "set AGENTSPEC_HOME to a directory outside it"
			return advice.Errorf(hint, "the workspace holds agentspec's own files, in %s", own)
		}
	}
	return nil
}

var errUnresolved = errors.New("the job's mounts have not been resolved")

// mountsOf returns all of an artifact's mounts. Those that are copied are among its volumes.
func mountsOf(a *artifact.Artifact) []plan.Mount {
	mounts := slices.Clone(a.Run.Mounts)
	for _, v := range a.Run.Volumes {
		if v.Kind == artifact.CopyVolume {
			mounts = append(mounts, plan.Mount{Path: v.Path, Source: v.Source, Mode: plan.Copy, Field: "mounts"})
		}
	}
	return mounts
}

// checkExposure refuses the mounts that no approval can allow. The caller may never have asked the compiler about them.
func checkExposure(ctx context.Context, w state.Workspace, repo git.Repo, job Job) error {
	for _, one := range append([]Job{job}, job.serviceJobs()...) {
		if err := checkMounts(ctx, w, repo, one, job.hiddenFrom(one.Artifact)); err != nil {
			return err
		}
	}
	return nil
}

// checkMounts is [checkExposure] for one sandbox, which must not see the hidden secrets.
func checkMounts(ctx context.Context, w state.Workspace, repo git.Repo, job Job, hidden []plan.Secret) error {
	a := job.Artifact
	mounts := mountsOf(a)
	if len(mounts) == 0 {
		return nil
	}
	debug.Decide(ctx, "search the mounts for sockets", "needed", !a.MountsSearched)
	guarded := exposure.Host{
		Home: w.Dirs.Home, Workspace: w.Path, Own: w.Dirs.Own(), Repos: []string{repo.CommonDir}, Programs: host.OwnPrograms(),
	}
	var refused diag.List
	for _, m := range mounts {
		if !filepath.IsAbs(job.MountSources[m.Source]) {
			return errUnresolved
		}
		source := fsutil.RealPath(job.MountSources[m.Source])
		if refusal := judgeMount(guarded, source, m.Mode, a.MountsSearched); refusal.Refuses() {
			message := fmt.Sprintf("cannot mount %q: %s", m.Source, refusal.Problem)
			refused = append(refused, a.Source.AtValue(m.Field.Key("source"), message, refusal.Hint))
		}
		refused = append(refused, shownSecrets(job, hidden, source)...)
	}
	return refused.Err()
}

// judgeMount judges a real path. searched says that a directory need not be searched for sockets again.
func judgeMount(guarded exposure.Host, source string, mode plan.Mode, searched bool) exposure.Refusal {
	if refusal := guarded.Mount(source, mode); refusal.Refuses() {
		return refusal
	}
	search := exposure.SocketWithin
	if searched || mode == plan.Copy { // A copy leaves sockets out.
		search = exposure.Socket
	}
	refusal, err := search(source)
	if err != nil {
		return exposure.Refusal{Problem: err.Error(), Hint: "create it, or remove the mount"}
	}
	return refusal
}

// shownSecrets refuses each of the hidden secrets whose file lies in the source of a mount.
func shownSecrets(job Job, hidden []plan.Secret, source string) (refused diag.List) {
	a := job.Artifact
	for _, s := range hidden {
		from := job.SecretSources[s.Name]
		if from.File != "" && fsutil.Inside(fsutil.RealPath(from.File), source) {
			message := fmt.Sprintf("%s cannot come from %v: a mount would show the value to the sandbox", s.Name, from)
			refused = append(refused, a.Source.AtValue(s.Field.Key("from"), message, "keep it in another file"))
		}
	}
	return refused
}

// specFiles returns the paths of the job's spec and of its lock. For a job that does not say, they
// follow from the name under which the spec was read, which is relative to a directory that is not known.
func specFiles(workspace string, job Job) []string {
	specs := []string{job.Spec}
	if src := job.Artifact.Source; job.Spec == "" && src != nil && src.File != "" {
		specs = []string{filepath.Join(workspace, filepath.Base(src.File)), filepath.Join(workspace, src.File)}
		if fromHere, err := filepath.Abs(src.File); err == nil {
			specs = append(specs, fromHere)
		}
	}
	files := append([]string{job.Lock}, specs...)
	for _, spec := range specs {
		if job.Lock == "" && spec != "" {
			files = append(files, strings.TrimSuffix(spec, ".cue")+".lock")
		}
	}
	return files
}
