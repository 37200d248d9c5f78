package runner

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/internal/wire/tree"
	"github.com/agentspec/agentspec/runner/internal/apply"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// reopen takes a run that has ended, and its parts, until release.
func (r *Runner) reopen(ctx context.Context, name string, release func(func())) (*Run, error) {
	run, err := r.Find(name)
	if err != nil {
		return nil, err
	}
	if run.record.Owner != "" {
		return nil, advice.Errorf("resume run "+run.record.Owner, "run %s holds only a mount's changes", name)
	}
	for i := 0; i < len(run.family()); i++ {
		l, err := run.family()[i].acquireOwn(ctx)
		if err != nil {
			return nil, err
		}
		release(func() { l.Close() })
		run.Parts()
	}
	if _, err := os.Lstat(string(run.volume())); err != nil || run.record.Unprepared {
		return nil, advice.Errorf("start a new one", "run %s has no workspace to go on with", name)
	}
	return run, nil
}

// takeUp reads the baseline of a resumed run, and refuses if the spec no longer grants what that was given.
func (s *supervisor) takeUp(ctx context.Context) (err error) {
	if s.baseline, err = workspace.Load(s.store()); err != nil {
		return err
	}
	much, err := s.baseline.Exceeds(ctx, s.job.artifact.Run.Workspace, s.store())
	if much != "" {
		return advice.Errorf("apply it, and start a new one", "run %s has %s, which the spec now keeps out", s.record.Name, much)
	}
	return err
}

// rest leaves a run as it was, after a failure to resume it.
func (s *supervisor) rest() error {
	var errs []error
	for _, run := range s.family() {
		if errs = append(errs, run.load()); run.record.State == Preparing {
			errs = append(errs, run.remove())
		}
	}
	return errors.Join(errs...)
}

// sync brings into the sandbox what the user has changed since the run last saw the work tree.
func (s *supervisor) sync(ctx context.Context, g sandbox.Guest) error {
	return s.edit(ctx, func() error {
		rec, objects := &s.record, s.store()
		tree, err := s.runner.lockTree(ctx, fsutil.LockShared)
		if err != nil {
			return err
		}
		spec := s.job.artifact.Run.Workspace
		now, err := workspace.Capture(ctx, workspace.Source{Dir: s.runner.workspace, Repo: s.repo, Spec: spec}, objects)
		if tree.Close(); err != nil {
			return err
		}
		edits, err := objects.Changes(ctx, rec.Seen, now)
		if err != nil || len(edits) == 0 {
			return err
		}
		merged, err := s.merge(ctx, edits)
		if err != nil {
			return err
		}
		for _, e := range edits {
			if e.New.Mode != store.Absent {
				s.baseline.Sync(e.Path)
			}
		}
		if err := s.baseline.Save(objects); err != nil {
			return err
		}
		order := channel.FileOrder{Lay: s.launch.Root.Path(inside.Workspace)}
		if err := workspace.SendArchive(g.Files, order, merged); err != nil {
			return err
		}
		if rec.Applied, err = objects.With(ctx, rec.Applied, edits); err != nil {
			return err
		}
		// The user's edits, and all that has been applied, are no longer the agent's changes.
		rec.Baseline, rec.Seen = rec.Applied, now
		if s.repo.Top != "" {
			rec.Head, _ = s.repo.User().Line(ctx, "rev-parse", "--quiet", "--verify", "HEAD")
		}
		s.runner.notifyf("brought in your changes to %s", text.Count(len(edits), "file"))
		return nil
	})
}

// merge returns what writes the user's edits as a layer, each merged with the agent's, or else the conflicts.
func (s *supervisor) merge(ctx context.Context, edits []store.Change) (func(io.Writer) error, error) {
	objects := s.store()
	theirs, err := objects.Files(ctx, s.record.Result)
	if err != nil {
		return nil, err
	}
	agents, err := objects.Changes(ctx, s.record.Applied, s.record.Result)
	if err != nil {
		return nil, err
	}
	sizes, err := objects.Sizes(ctx, slices.Concat(edits, agents))
	if err != nil {
		return nil, err
	}
	blobs, err := objects.Reader(ctx)
	if err != nil {
		return nil, err
	}
	s.onClose(blobs.Close)
	texts := map[string]string{}
	var conflicts []string
	for _, e := range edits {
		i := slices.IndexFunc(agents, func(c store.Change) bool { return fsutil.Overlap(c.Path, e.Path) })
		if i < 0 || theirs[e.Path] == e.New && agents[i].Path == e.Path {
			continue
		}
		c, ok := agents[i], false
		allFiles := c.Old.Mode.IsFile() && c.New.Mode.IsFile() && e.New.Mode.IsFile()
		if c.Path == e.Path && allFiles && max(sizes[c.Old.OID], sizes[c.New.OID], sizes[e.New.OID]) <= apply.MaxMergeSize {
			ours, err := blobs.Text(e.New.OID)
			if err == nil {
				texts[e.Path], ok, err = objects.Merge(ctx, blobs, strings.NewReader(ours), c.Old.OID, c.New.OID)
			}
			if err != nil {
				return nil, err
			}
		}
		if !ok {
			conflicts = append(conflicts, e.Path)
		}
	}
	if len(conflicts) > 0 {
		return nil, advice.Errorf("resume without --sync, or set your version aside", "nothing was brought in: you and the agent both changed %s", text.Some(conflicts))
	}
	return func(w io.Writer) error { return writeEdits(tar.NewWriter(w), edits, texts, sizes, blobs) }, nil
}

func writeEdits(archive *tar.Writer, edits []store.Change, texts map[string]string, sizes map[store.OID]int64, blobs *store.Reader) error {
	for _, e := range store.DeletionsFirst(edits) {
		h := &tar.Header{Name: e.Path, Mode: 0o644, Size: sizes[e.New.OID], ModTime: time.Now()}
		if e.New.Mode == store.Executable {
			h.Mode = 0o755
		}
		var err error
		switch merged, isMerged := texts[e.Path]; {
		case e.New.Mode == store.Absent:
			err = archive.WriteHeader(tree.Whiteout(e.Path))
		case e.New.Mode == store.Symlink:
			h.Typeflag, h.Size = tar.TypeSymlink, 0
			if h.Linkname, err = blobs.Text(e.New.OID); err == nil {
				err = archive.WriteHeader(h)
			}
		case isMerged:
			h.Size = int64(len(merged))
			if err = archive.WriteHeader(h); err == nil {
				_, err = io.WriteString(archive, merged)
			}
		default:
			if err = archive.WriteHeader(h); err == nil {
				err = blobs.Copy(archive, e.New.OID)
			}
		}
		if err != nil {
			return err
		}
	}
	return archive.Close()
}
