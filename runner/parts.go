package runner

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/wire/stage"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// A part is the run that holds the changes to a mount with mode "copy". It is shown, applied and discarded
// like any other, and its files lie in the sandbox of its owner.

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// family returns the run and its parts.
func (run *Run) family() []*Run { return append([]*Run{run}, run.parts...) }

// Parts returns the runs that hold what this one changed in its copied mounts.
func (run *Run) Parts() []*Run {
	if run.parts == nil {
		for _, name := range run.record.Parts {
			if part := run.sibling(name); part.load() == nil && part.record.Owner == run.record.Name {
				run.parts = append(run.parts, part)
			}
		}
	}
	return run.parts
}

func (run *Run) sibling(name string) *Run {
	return &Run{runner: run.runner, dir: filepath.Join(filepath.Dir(run.dir), name)}
}

// owner returns the run whose sandbox this one's files are in. It is the run itself unless that is a part.
func (run *Run) owner() *Run {
	if run.record.Owner == "" {
		return run
	}
	owner := run.sibling(run.record.Owner)
	_ = owner.load() // if it is gone, its record stays empty
	return owner
}

// holderOf returns the run that records a volume, or nil.
func (s *supervisor) holderOf(v artifact.Volume) *Run {
	if v.Kind == artifact.WorkspaceVolume {
		return s.Run
	}
	if i := slices.IndexFunc(s.parts, func(p *Run) bool { return p.record.Volume == v.Dir }); i >= 0 {
		return s.parts[i]
	}
	return nil
}

func (s *supervisor) providePart(ctx context.Context, v artifact.Volume) (err error) {
	source := s.host.MountSources[v.Source]
	if part := s.holderOf(v); part != nil {
		if string(part.record.Workspace) != source {
			return advice.Errorf("drop that first:  agentspec discard "+part.record.Name, "at %s, this run has a copy of %s", v.Path, part.record.Workspace)
		}
		part.vault = s.vault
		part.baseline, err = workspace.Load(part.store())
		return err
	}
	repo, err := git.Discover(ctx, source)
	if err != nil {
		return err
	}
	dir := string(s.dirOf(v))
	if err := fsutil.RemoveAll(dir); err != nil {
		return err
	}
	if err := fsutil.RemoveAll(dir + stage.LayersSuffix); err != nil {
		return err
	}
	rec := record{Info: s.record.Info, ID: newID(), Number: s.record.Number, Workspace: store.Path(source), Owner: s.record.Name, Volume: v.Dir, HasSecrets: s.record.HasSecrets}
	rec.Name = fmt.Sprintf("%.40s.%.20s", s.record.Name, notInName.ReplaceAllString(path.Base(v.Path), "-"))
	rec.State, rec.Of, rec.Ports = Preparing, source, nil
	if slices.ContainsFunc(s.parts, func(p *Run) bool { return p.record.Name == rec.Name }) {
		rec.Name += strconv.Itoa(len(s.parts) + 1)
	}
	part, err := s.runner.create(ctx, rec, s.onClose)
	if err != nil {
		return err
	}
	part.vault, s.parts = s.vault, append(s.parts, part)
	if !slices.Contains(s.record.Parts, rec.Name) {
		s.record.Parts = append(s.record.Parts, rec.Name)
	}
	part.baseline, err = s.provideTree(ctx, part, repo, plan.Workspace{}, "")
	return err
}

func (run *Run) removeWithParts() error {
	var errs []error
	for _, r := range slices.Backward(run.family()) {
		errs = append(errs, r.remove())
	}
	return errors.Join(errs...)
}
