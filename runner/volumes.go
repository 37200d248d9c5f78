package runner

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/host"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/wire/stage"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/volume"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// A site is a sandbox's directory, and what has been settled for it.
type site struct {
	dir      string
	imageDir string // empty if the image is no container's
	host     artifact.Host
	launch   *artifact.Launch
}

func (at site) dirOf(v artifact.Volume) volume.Dir { return volume.Dir(filepath.Join(at.dir, v.Dir)) }

// inImage returns the host's path for one of the image, or "".
func (at site) inImage(path string) string {
	if at.imageDir == "" {
		return ""
	}
	resolved, _ := securejoin.SecureJoin(at.imageDir, path)
	return resolved
}

// clear leaves only the volumes in the sandbox's directory, which it makes if need be.
func (s *supervisor) clear() error {
	if err := os.MkdirAll(s.site.dir, 0o700); err != nil {
		return err
	}
	entries, _ := os.ReadDir(s.site.dir)
	for _, e := range entries {
		kind, _, _ := strings.Cut(strings.TrimSuffix(e.Name(), stage.LayersSuffix), "-")
		if !slices.Contains([]artifact.VolumeKind{artifact.WorkspaceVolume, artifact.HomeVolume, artifact.CacheVolume, artifact.CopyVolume}, artifact.VolumeKind(kind)) {
			if err := fsutil.RemoveAll(filepath.Join(s.site.dir, e.Name())); err != nil {
				return err
			}
		}
	}
	if s.imageDir == "" {
		return nil
	}
	return os.Symlink(s.imageDir, filepath.Join(s.site.dir, artifact.ImageDir))
}

// provideVolumes fills those that a resumed run does not have yet.
func (s *supervisor) provideVolumes(ctx context.Context) error {
	s.record.Foreign = s.record.Foreign || s.job.Foreign || s.job.From != ""
	s.disownChangedCaches()
	volumes := slices.SortedStableFunc(slices.Values(s.job.artifact.Run.Volumes), func(a, b artifact.Volume) int { return cmp.Compare(len(a.Dir), len(b.Dir)) })
	for _, v := range volumes { // where paths are not mapped, one may lie in the home
		dir := s.dirOf(v)
		_, absent := os.Lstat(string(dir))
		var err error
		switch {
		case fsutil.RealPath(string(dir)) != string(dir):
			err = fmt.Errorf("the agent has put a symlink in the way of %s", v.Path)
		case v.Kind == artifact.WorkspaceVolume && absent == nil:
			err = s.takeUp(ctx)
		case v.Kind == artifact.WorkspaceVolume:
			s.baseline, err = s.provideTree(ctx, s.Run, s.repo, s.job.artifact.Run.Workspace, s.job.From)
		case v.Kind == artifact.CopyVolume:
			err = s.providePart(ctx, v)
		case absent == nil:
		case v.Kind == artifact.CacheVolume:
			err = s.provideCache(ctx, v)
		default:
			err = dir.Fill(s.inImage(v.Path), s.mayOverlay)
		}
		if err != nil {
			return err
		}
		if !dir.Layered() {
			continue
		}
		if !s.target().Overlays {
			hint := "resume it on " + targetsThat(func(t artifact.Target) bool { return t.Overlays })
			return advice.Errorf(hint, "run %s lies on an overlay, which target %s cannot mount", s.record.Name, s.target().Name)
		}
		if err := dir.Remount(); err != nil {
			return fmt.Errorf("cannot mount %s again: %w", dir, err)
		}
		s.host.Overlays = append(s.host.Overlays, v.Dir)
	}
	return nil
}

// wayVariable lets the user choose between copies and overlays, whatever the size.
const wayVariable = "AGENTSPEC_WORKSPACES"

func (s *supervisor) mayOverlay(large bool) bool {
	way := os.Getenv(wayVariable)
	return s.target().Overlays && way != "copy" && (large || way == "overlay") && s.runner.overlaysWork(s.host.Guest)
}

// overlaysWork tries one where the runs are, once after each start of the machine.
func (r *Runner) overlaysWork(guest string) bool {
	proof := filepath.Join(r.dirs.State, "overlays")
	if data, _ := os.ReadFile(proof); string(data) == fsutil.BootID() {
		return true
	}
	scratch, err := os.MkdirTemp(r.dirs.State, "overlay-")
	if err != nil {
		return false
	}
	defer func() { _ = fsutil.RemoveAll(scratch) }()
	lower, dir := filepath.Join(scratch, "lower"), volume.Dir(filepath.Join(scratch, "top"))
	if os.Mkdir(lower, 0o700) != nil || volume.Whiteout(lower+"/gone") != nil || dir.Layer(lower) != nil {
		return false
	}
	if unix.Setxattr(dir.Top(), "user.agentspec", []byte{1}, 0) != nil {
		return false
	}
	_, err = host.Tool{Dir: scratch}.Run(context.Background(), []string{guest, "stage", stage.OverlayOption + "top", "--", guest, "find", "top"}, nil)
	return err == nil && os.WriteFile(proof, []byte(fsutil.BootID()), 0o600) == nil
}

// provideTree gives a new run, or a part of one, its view of the user's files.
func (s *supervisor) provideTree(ctx context.Context, run *Run, repo git.Repo, spec plan.Workspace, revision string) (*workspace.Baseline, error) {
	r, rec := run.treeRunner(), &run.record
	src := workspace.Source{Dir: r.workspace, Repo: repo, Spec: spec, Snapshots: filepath.Join(r.dir(), snapshotsDir), Overlay: s.mayOverlay}
	var side errgroup.Group
	defer func() { _ = side.Wait() }()
	side.Go(func() (err error) {
		rec.Watched, err = r.watched(ctx, s.job, repo)
		return err
	})
	if revision != "" {
		scratch := run.path("checkout")
		defer func() { _ = fsutil.RemoveAll(scratch) }()
		var err error
		if src.Checkout, err = workspace.CheckOut(ctx, r.workspace, repo, revision, scratch); err != nil {
			return nil, err
		}
		rec.Head = src.Checkout.Commit
	} else if repo.Top != "" {
		side.Go(func() error {
			rec.Head, _ = repo.User().Line(ctx, "rev-parse", "--quiet", "--verify", "HEAD") // there may be no commit
			return nil
		})
	}
	b, err := r.provide(ctx, src, run.volume(), run.store())
	if err := cmp.Or(err, side.Wait()); err != nil {
		return nil, err
	}
	rec.Watched.AddLinks(r.workspace, b.Links())
	if prefix, below := strings.CutPrefix(r.workspace, repo.Top+"/"); below && repo.Top != "" {
		rec.Prefix = store.Path(prefix + "/")
	}
	rec.Origin, rec.Baseline, rec.Applied, rec.Seen = b.Commit, b.Commit, b.Commit, b.Commit
	return b, nil
}

func (r *Runner) provide(ctx context.Context, src workspace.Source, dir volume.Dir, s store.Store) (*workspace.Baseline, error) {
	tree, err := r.lockTree(ctx, fsutil.LockShared)
	if err != nil {
		return nil, err
	}
	defer tree.Close()
	b, err := workspace.Provide(ctx, src, dir, s)
	if err != nil {
		return nil, err
	}
	if b.Len() == 0 {
		r.notifyf("the sandbox's workspace is empty: every file in %s is ignored or excluded", r.workspace)
	}
	if len(b.TrackedIgnored) > 0 {
		r.notifyf("copied although an ignore rule matches, since git tracks it (workspace.exclude keeps it out): %s", text.Some(b.TrackedIgnored))
	}
	return b, nil
}

// lay makes what a launch asks for in its directory.
func (at site) lay() error {
	for _, e := range at.launch.Entries {
		parent, err := volume.MakeDir(at.dir, filepath.Dir(e.Path))
		switch name := filepath.Join(parent, filepath.Base(e.Path)); {
		case err != nil:
		case e.Link != "":
			if err = os.RemoveAll(name); err == nil {
				err = os.Symlink(e.Link, name)
			}
		case e.Copy != "":
			err = fsutil.CopyFile(name, e.Copy, 0o755)
		case e.Data != nil:
			err = os.WriteFile(name, e.Data, 0o600)
		default:
			_, err = volume.MakeDir(parent, filepath.Base(name))
		}
		if err != nil {
			return err
		}
	}
	if at.launch.CopyRoot {
		return fsutil.CopyTree(filepath.Join(at.dir, artifact.RootDir), at.imageDir)
	}
	return nil
}

// populate completes the sandbox's directory, and settles how each volume's changes will be read.
func (s *supervisor) populate() error {
	if err := s.lay(); err != nil {
		return err
	}
	for _, run := range s.family() {
		if run.baseline != nil { // the spec may no longer have a part's mount
			run.baseline.Unmount(run.volume())
		}
	}
	mounted, err := s.mountPoints(s.job.artifact)
	if err != nil {
		return err
	}
	if s.launch.Streamed {
		s.streams = &streams{root: s.launch.Root}
		s.work.Files = s.streams
		for _, m := range s.job.artifact.Run.Mounts {
			if !m.Writable() {
				m.Source = s.host.Source(m)
				s.streams.mounts = append(s.streams.mounts, m)
			}
		}
	}
	for _, v := range s.job.artifact.Run.Volumes {
		b, run := workspace.Plain(mounted[v.Path]), s.holderOf(v)
		if v.Kind == artifact.HomeVolume {
			b.Mounted = append(b.Mounted, ".cache") // which can be large, and which no one needs back
		} else if run != nil {
			b = run.baseline
			b.Mounted = mounted[v.Path]
			if err := b.Save(run.store()); err != nil {
				return err
			}
		}
		if s.streams != nil {
			stream := &workspace.Stream{Baseline: b, At: s.launch.Root.Path(v.Path), Dir: string(s.dirOf(v)), Store: s.store()}
			s.streams.add(stream, v.Kind == artifact.CacheVolume)
			if run != nil {
				run.stream = stream
			}
		}
	}
	return nil
}
