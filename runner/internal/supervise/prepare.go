package supervise

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/cache"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// prepare runs the spec's steps, or unpacks what they wrote for the same inputs before.
func (r *run) prepare(ctx context.Context, g sandbox.Guest) error {
	if len(r.job.Artifact.Run.Prepare.Run) == 0 {
		return nil
	}
	defer r.stage(ctx, "prepare")()
	saved, err := r.savedPrepareFile(ctx)
	if err != nil {
		return err
	}
	own := r.record.Path(state.PreparedFile)
	reused := false
	if saved != "" && !r.coldCaches {
		reused = os.Link(saved, own) == nil
	}
	debug.Decide(ctx, "prepare", "reused", reused, "hasInputs", saved != "", "coldCaches", r.coldCaches)
	if reused {
		err = r.reusePrepared(g, saved)
	} else {
		err = r.runPrepare(ctx, g)
	}
	if err != nil {
		return err
	}
	tracked, err := r.rebaseTrees(ctx, g, !reused)
	if err != nil || reused || r.record.Untrusted {
		return err
	}
	if err := cache.Save(ctx, r.record); err != nil {
		return err
	}
	if saved == "" || tracked || len(r.trees) > 1 {
		return nil
	}
	// At worst the result is not saved, or another run was quicker.
	_ = os.MkdirAll(filepath.Dir(saved), 0o700)
	_ = os.Remove(saved)
	_ = os.Link(own, saved)
	return nil
}

func (r *run) reusePrepared(g sandbox.Guest, saved string) error {
	r.workspace().Tell("prepare: its inputs are unchanged, so its result is reused")
	_ = os.Chtimes(saved, time.Now(), time.Now()) // At worst it is pruned sooner.
	if err := unpackLayer(g, saved, nil); err != nil {
		return errors.Join(fmt.Errorf("cannot reuse what prepare wrote: %w", err), os.Remove(saved))
	}
	return nil
}

// rebaseTrees makes what prepare wrote no change of the agent's, and reports whether git would track some of it.
// withCaches also fetches the caches of a streamed sandbox.
func (r *run) rebaseTrees(ctx context.Context, g sandbox.Guest, withCaches bool) (tracked bool, err error) {
	err = r.main.streams.transferAnd(ctx, g.Files, withCaches, func() error {
		for _, t := range slices.Backward(r.trees) {
			wrote, err := t.Rebase(ctx)
			if err != nil {
				return err
			}
			tracked = tracked || wrote
		}
		return nil
	})
	return tracked, err
}

// savedPrepareFile returns where the result for the present inputs is saved, or "" if none may be.
func (r *run) savedPrepareFile(ctx context.Context) (string, error) {
	phase := r.job.Artifact.Run.Prepare
	if len(phase.Inputs) == 0 || r.main.target().Hosted {
		return "", nil
	}
	// A file that the steps name, such as a script, is an input too.
	separates := func(c rune) bool { return strings.ContainsRune(" \t\n;&|<>()='\"", c) }
	var named []string
	for word := range strings.FieldsFuncSeq(strings.Join(phase.Run, " "), separates) {
		named = append(named, r.job.fromTop(word))
	}
	inputs, err := r.trees[0].baseline.Digest(ctx, r.record.Store(), r.job.patternsFromTop(phase.Inputs), named)
	if err != nil {
		return "", err
	}
	return r.cacheKey.PreparedFile(r.workspace(), inputs+r.included.digest(), r.main.Artifact), nil
}

// prepareProcess returns the process for prepare's steps, which start in the spec's directory and have variables of their own.
func (r *run) prepareProcess() channel.Process {
	b := r.main
	spec := b.Artifact.Run
	spec.Env = map[string]string{}
	spec.RunEnv = nil
	maps.Copy(spec.Env, spec.Prepare.Env)
	maps.Copy(spec.Env, b.Artifact.Run.Env)
	job := r.job
	job.Dir = ""
	p := commandProcess(job, spec, b.Host.Platform, "")
	relocate(&p, b.Launch)
	return p
}

// preparePaths says which of a sandbox's files count as what prepare wrote.
type preparePaths struct {
	roots      []string
	unsearched []string // cannot be written, and so are not searched for secrets
	unsaved    []string // those, and what is kept in other ways
}

func (b *box) preparePaths() preparePaths {
	p := preparePaths{
		roots:      []string{"/"},
		unsearched: slices.Concat(systemPaths, slices.Collect(maps.Keys(b.Host.Paths))),
		unsaved:    []string{inside.Workspace + "/.git", "/tmp"},
	}
	if b.target().Hosted {
		root := b.Launch.Root
		p.roots = []string{root.Path(inside.Workspace), root.Path(inside.DefaultHome), root.Path("/tmp")}
		if b.Launch.Temp != "" {
			p.roots = append(p.roots, b.Launch.Temp)
		}
		p.unsearched = []string{root.Path(inside.SecretsDir)}
	}
	spec := b.Artifact.Run
	for _, bind := range spec.Binds("", b.Host.Source) {
		if bind.ReadOnly {
			p.unsearched = append(p.unsearched, bind.Path)
		} else if bind.Path != inside.Workspace && bind.Path != spec.Env["HOME"] {
			p.unsaved = append(p.unsaved, bind.Path)
		}
	}
	p.unsaved = append(p.unsaved, p.unsearched...)
	return p
}

// runPrepare runs the steps with prepare's own secrets and egress, and saves what they wrote in the run's directory.
func (r *run) runPrepare(ctx context.Context, g sandbox.Guest) error {
	b := r.main
	phase := b.Artifact.Run.Prepare
	vault, err := r.openVault(ctx, phase.Secrets, state.NewID())
	if err != nil {
		return err
	}
	// It reaches no service. What it did there would be missing whenever its result is reused, and could leave its secrets
	// where the agent finds them.
	start, stopProxy, err := r.startProxy(ctx, b, phase.Egress, vault, r.prepareProcess(), nil)
	if err != nil {
		return err
	}
	defer stopProxy()

	paths := b.preparePaths()
	handedOver := slices.ContainsFunc(phase.Secrets, func(s plan.Secret) bool { return s.Broker == nil })
	unwatched := paths.unsaved
	if handedOver {
		unwatched = paths.unsearched
	}
	if err := beginLayer(g, start, paths.roots, unwatched); err != nil {
		return err
	}
	all := steps{
		phase: "prepare", title: "prepare", run: phase.Run, shellEnv: phase.ShellEnv,
		start: start, vault: vault, notify: r.workspace().Tell,
	}
	if err := r.runSteps(g, all); err != nil {
		return err
	}
	stopProxy()
	if handedOver {
		if err := searchLayer(g, paths.unsearched, vault); err != nil {
			return err
		}
	}
	if b.target().Hosted {
		return nil
	}
	return saveLayer(g, paths.unsaved, r.record.Path(state.PreparedFile), func(p string) bool {
		rel, inWorkspace := strings.CutPrefix(p, inside.Workspace+"/")
		return !inWorkspace || !r.trees[0].baseline.Has(rel)
	})
}

// searchLayer refuses to go on if prepare has left a secret where the agent would find it.
func searchLayer(g sandbox.Guest, skip []string, vault *secret.Vault) error {
	return readLayer(g, skip, func(h *tar.Header, content io.Reader) error {
		finder := &secret.Finder{Needles: vault.Needles()}
		names := strings.NewReader(h.Name + "\x00" + h.Linkname + "\x00")
		if _, err := io.Copy(finder, io.MultiReader(names, content)); err != nil || finder.Found == "" {
			return err
		}
		return advice.Errorf("remove that file in prepare's last step, or broker the secret",
			"prepare left the value of %s in /%s, where the agent would find it", finder.Found, vault.Needles().MaskString(h.Name))
	})
}

// restorePrepared gives a resumed run what prepare wrote outside the volumes that it still has. prepare itself
// never runs again: it has secrets of its own, and the workspace is now the agent's.
func (r *run) restorePrepared(ctx context.Context, g sandbox.Guest) error {
	file := r.record.Path(state.PreparedFile)
	if _, err := os.Stat(file); err != nil || r.main.target().Hosted {
		return nil //nolint:nilerr // There is nothing to restore.
	}
	skip := r.main.Artifact.Run.Places()
	if r.main.streams != nil { // The workspace's ignored files stayed in the last sandbox.
		skip = slices.DeleteFunc(skip, func(p string) bool { return p == inside.Workspace })
		written, err := r.record.Store().Changes(ctx, r.trees[0].baseline.Commit, r.record.Baseline)
		if err != nil {
			return err
		}
		for _, c := range written {
			skip = append(skip, path.Join(inside.Workspace, c.Path))
		}
	}
	return unpackLayer(g, file, skip)
}
