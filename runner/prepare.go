package runner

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
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
)

// prepare runs the spec's steps, or lays what they wrote for the same inputs before.
func (s *supervisor) prepare(ctx context.Context, g sandbox.Guest) error {
	run := s.job.artifact.Run
	if s.job.Resume != "" {
		return s.layAgain(g)
	} else if len(run.Prepare.Run) == 0 {
		return nil
	}
	kept, err := s.preparedPath(ctx)
	if err != nil {
		return err
	}
	reused := kept != "" && !s.coldCaches && os.Link(kept, s.path(preparedFile)) == nil
	if reused {
		s.runner.notify("prepare: its inputs are unchanged, so its result is reused")
		_ = os.Chtimes(kept, time.Now(), time.Now()) // at worst it is pruned sooner
		if err := layFile(g, kept, nil); err != nil {
			return errors.Join(fmt.Errorf("cannot reuse what prepare wrote: %w", err), os.Remove(kept))
		}
	} else if err := s.prepareAnew(ctx, g); err != nil {
		return err
	}
	tracked := len(s.parts) > 0
	err = s.streams.checkpointAnd(ctx, g.Files, !reused, func() error {
		for _, run := range slices.Backward(s.family()) {
			if err := run.edit(ctx, func() error { return run.startFromHere(ctx, &tracked) }); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil || reused || s.record.Foreign {
		return err
	}
	if err := s.keepCaches(ctx); err != nil || kept == "" || tracked {
		return err
	}
	_, _ = os.MkdirAll(filepath.Dir(kept), 0o700), os.Remove(kept)
	_ = os.Link(s.path(preparedFile), kept) // another run may have been quicker
	return nil
}

// startFromHere makes what prepare wrote no change of the agent's. It sets tracked if git would not ignore some of that.
func (run *Run) startFromHere(ctx context.Context, tracked *bool) error {
	rec := &run.record
	result, _, err := run.recordFiles(ctx, true)
	if err != nil {
		return err
	}
	changes, err := run.store().Changes(ctx, rec.Baseline, result.Commit)
	if run.stream != nil {
		result.Ignored = run.stream.Left.Ignored
	}
	*tracked = *tracked || len(changes) > 0
	const maxFetched = 1000
	rec.Baseline, rec.Applied, rec.Unprepared = result.Commit, result.Commit, false
	rec.Fetched = result.Ignored[:min(len(result.Ignored), maxFetched)]
	return err
}

// preparedPath returns where the result for the present inputs is kept, or "" if none may be.
func (s *supervisor) preparedPath(ctx context.Context) (string, error) {
	run := s.job.artifact.Run
	if len(run.Prepare.Inputs) == 0 || s.target().Hosted {
		return "", nil
	}
	var named []string
	for word := range strings.FieldsFuncSeq(strings.Join(run.Prepare.Run, " "), func(r rune) bool { return strings.ContainsRune(" \t\n;&|<>()='\"", r) }) {
		named = append(named, path.Clean(word))
	}
	inputs, err := s.baseline.Digest(ctx, s.store(), run.Prepare.Inputs, named)
	key := keyOf(workspaceKey(s.job, s.host.Platform), inputs, run.Variant(s.host.Platform), s.target().Borrows)
	return filepath.Join(s.runner.dir(), preparedDir, key.Encoded()), err
}

func (s *supervisor) prepareAnew(ctx context.Context, g sandbox.Guest) error {
	run := s.job.artifact.Run
	vault, err := s.runner.openVault(ctx, s.job, run.Prepare.Secrets, newID())
	if err != nil {
		return err
	}
	job := s.job
	job.artifact, job.Dir = new(*job.artifact), ""
	job.artifact.Run.Env = map[string]string{}
	maps.Copy(job.artifact.Run.Env, run.Prepare.Env)
	maps.Copy(job.artifact.Run.Env, run.Env)
	p := process(job, s.host.Platform, "")
	rehome(&p, s.launch.Root)
	start, stopProxy, err := s.startProxy(run.Prepare.Egress, vault, p)
	if err != nil {
		return err
	}
	defer stopProxy()

	// The search for secrets covers all that can be written. The layer leaves out what is kept in other ways.
	roots, unsearched := []string{"/"}, slices.Concat(systemPaths, slices.Collect(maps.Keys(s.host.Paths)))
	if s.target().Hosted {
		root := s.launch.Root
		roots = []string{root.Path(inside.Workspace), root.Path(inside.DefaultHome), root.Path("/tmp")}
		unsearched = []string{root.Path(inside.SecretsDir)}
	}
	unkept := []string{inside.Workspace + "/.git", "/tmp"}
	for _, b := range run.Binds("", s.host.Source) {
		if b.ReadOnly {
			unsearched = append(unsearched, b.Path)
		} else if b.Path != inside.Workspace && b.Path != run.Env["HOME"] {
			unkept = append(unkept, b.Path)
		}
	}
	unkept = append(unkept, unsearched...)
	handedOver := slices.ContainsFunc(run.Prepare.Secrets, func(s plan.Secret) bool { return s.Broker == nil })
	unmarked := unkept
	if handedOver {
		unmarked = unsearched
	}
	if err := mark(g, start, roots, unmarked); err != nil {
		return err
	}
	all := steps{phase: "prepare", title: "prepare", run: run.Prepare.Run, start: start, vault: vault, notify: s.runner.notify, progress: s.job.Stderr}
	if err := s.takeSteps(g, all); err != nil {
		return err
	}
	stopProxy()
	if handedOver {
		if err := searchLayer(g, unsearched, vault); err != nil {
			return err
		}
	}
	if s.target().Hosted {
		return nil
	}
	return saveLayer(g, unkept, s.path(preparedFile), func(p string) bool {
		rel, inWorkspace := strings.CutPrefix(p, inside.Workspace+"/")
		return !inWorkspace || !s.baseline.Has(rel)
	})
}

// searchLayer refuses to go on if prepare has left a secret where the agent would find it.
func searchLayer(g sandbox.Guest, skip []string, vault *secret.Vault) error {
	return readLayer(g, skip, func(h *tar.Header, content io.Reader) error {
		finder := &secret.Finder{Needles: vault.Needles()}
		if _, err := io.Copy(finder, io.MultiReader(strings.NewReader(h.Name+"\x00"+h.Linkname+"\x00"), content)); err != nil || finder.Found == "" {
			return err
		}
		return advice.Errorf("remove that file in prepare's last step, or broker the secret",
			"prepare left the value of %s in /%s, where the agent would find it", finder.Found, vault.Needles().MaskString(h.Name))
	})
}

// layAgain gives a resumed run what prepare wrote outside the volumes that it still has. prepare itself
// never runs again: it has secrets of its own, and the workspace is now the agent's.
func (s *supervisor) layAgain(g sandbox.Guest) error {
	if _, err := os.Stat(s.path(preparedFile)); err != nil || s.target().Hosted {
		return nil
	}
	skip := s.job.artifact.Run.Places()
	if s.streams != nil { // whose ignored files stayed in the last sandbox
		skip = slices.DeleteFunc(skip, func(p string) bool { return p == inside.Workspace })
		changes, err := s.store().Changes(context.Background(), s.baseline.Commit, s.record.Baseline)
		if err != nil {
			return err
		}
		for _, c := range changes {
			skip = append(skip, path.Join(inside.Workspace, c.Path))
		}
	}
	return layFile(g, s.path(preparedFile), skip)
}
