package supervise

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/host"
	"github.com/agentspec/agentspec/internal/wire/stage"
	"github.com/agentspec/agentspec/runner/internal/cache"
	"github.com/agentspec/agentspec/runner/internal/volume"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// provideVolumes fills those of a sandbox's volumes that it does not have from an earlier start.
func (r *run) provideVolumes(ctx context.Context, b *box) error {
	defer r.stage(ctx, "copy the workspace")()
	r.record.Untrusted = r.record.Untrusted || r.job.Untrusted || r.job.From != "" || r.fork != nil
	r.record.SecretPrepare = len(b.Artifact.Run.Prepare.Secrets) > 0
	cache.DisownChanged(r.record, r.cacheKey, b.Artifact.Run.Volumes)
	// Where paths are not mapped, a volume may lie in the home, which must then be filled first.
	volumes := slices.Clone(b.Artifact.Run.Volumes)
	slices.SortStableFunc(volumes, func(x, y artifact.Volume) int { return cmp.Compare(len(x.Dir), len(y.Dir)) })
	for _, v := range volumes {
		if err := r.provideVolume(ctx, b, v); err != nil {
			return err
		}
		dir := b.VolumeDir(v)
		overlay := dir.Layered()
		debug.Decide(ctx, "copy or overlay", "path", v.Path, "overlay", overlay)
		if !overlay {
			continue
		}
		if !b.target().Overlays {
			hint := "resume it on " + targetsThat(func(t artifact.Target) bool { return t.Overlays })
			return advice.Errorf(hint, "run %s lies on an overlay, which target %s cannot mount", r.record.Name, b.target().Name)
		}
		if err := dir.Remount(); err != nil {
			return fmt.Errorf("cannot mount %s again: %w", dir, err)
		}
		b.Host.Overlays = append(b.Host.Overlays, v.Dir)
	}
	return nil
}

func (r *run) provideVolume(ctx context.Context, b *box, v artifact.Volume) error {
	dir := b.VolumeDir(v)
	if fsutil.RealPath(string(dir)) != string(dir) {
		return fmt.Errorf("the agent has put a symlink in the way of %s", v.Path)
	}
	_, err := os.Lstat(string(dir))
	exists := err == nil
	fill := func(source string) error { return dir.Fill(source, b.mayOverlay(ctx)) }
	switch {
	case v.Kind == artifact.WorkspaceVolume && exists:
		return r.loadBaseline(ctx)
	case v.Kind == artifact.WorkspaceVolume:
		return r.provideTree(ctx, r.trees[0], r.repo, r.job.copied(), r.job.From)
	case v.Kind == artifact.CopyVolume:
		return r.providePart(ctx, b, v)
	case exists:
		return nil
	case v.Kind == artifact.CacheVolume:
		hit, err := cache.Provide(ctx, r.record, r.cacheKey, v, fill)
		if hit || err != nil {
			return err
		}
		r.coldCaches = true
	}
	return fill(b.InImage(v.Path))
}

// chosenWay returns the way that the user has chosen whatever the size, if any.
func chosenWay() workspace.Way { return workspace.Way(os.Getenv("AGENTSPEC_WORKSPACES")) }

// workspaceWay returns what chooses how the sandbox gets a directory of the user's.
// An overlay is only taken on request, since git mv of a directory fails on it.
func (r *run) workspaceWay(ctx context.Context) func(large bool) workspace.Way {
	return func(large bool) workspace.Way {
		way := chosenWay()
		thrownAway := r.supervisor.tidier == nil
		switch {
		case way == workspace.Overlay && r.main.mayOverlay(ctx)(large):
			return workspace.Overlay
		case way == workspace.Spare, large && way != workspace.Copy && !thrownAway:
			return workspace.Spare
		}
		return workspace.Copy
	}
}

// mayOverlay returns what says whether a cache or a home of the box is to be an overlay.
func (b *box) mayOverlay(ctx context.Context) func(large bool) bool {
	return func(large bool) bool {
		way := chosenWay()
		wanted := way == workspace.Overlay || large && way != workspace.Copy
		return wanted && b.target().Overlays && overlaysWork(context.WithoutCancel(ctx), b.Dirs.State, b.Host.Guest)
	}
}

// overlaysWork tries one where the runs are, once after each start of the machine.
func overlaysWork(ctx context.Context, stateDir, guest string) bool {
	proof := filepath.Join(stateDir, "overlays")
	if data, _ := os.ReadFile(proof); string(data) == fsutil.BootID() {
		return true
	}
	if err := tryOverlay(ctx, stateDir, guest); err != nil {
		debug.Decide(ctx, "overlays do not work here", "error", err)
		return false
	}
	return os.WriteFile(proof, []byte(fsutil.BootID()), 0o600) == nil
}

func tryOverlay(ctx context.Context, stateDir, guest string) error {
	scratch, err := os.MkdirTemp(stateDir, "overlay-")
	if err != nil {
		return err
	}
	defer func() { _ = fsutil.RemoveAll(scratch) }()
	lower := filepath.Join(scratch, "lower")
	if err := os.Mkdir(lower, 0o700); err != nil {
		return err
	}
	if err := volume.Whiteout(lower + "/gone"); err != nil {
		return err
	}
	dir := volume.Dir(filepath.Join(scratch, "top"))
	if err := dir.Layer(lower); err != nil {
		return err
	}
	if err := unix.Setxattr(dir.Top(), "user.agentspec", []byte{1}, 0); err != nil {
		return err
	}
	args := []string{guest, "stage", stage.OverlayOption + "top", "--", guest, "find", "top"}
	_, err = host.Tool{Dir: scratch}.Run(ctx, args, nil)
	return err
}

// linkVolumes settles how each volume's changes will be read: in place, or from a stream.
func (r *run) linkVolumes(b *box) error {
	for _, t := range r.trees {
		if t.baseline != nil {
			t.baseline.Unmount(t.Volume())
		}
	}
	mounted, err := b.MountPoints()
	if err != nil {
		return err
	}
	if b.Launch.Streamed {
		b.streamMounts()
	}
	for _, v := range b.Artifact.Run.Volumes {
		baseline := workspace.Plain(mounted[v.Path])
		t := r.treeOf(v)
		if v.Kind == artifact.HomeVolume {
			baseline.Mounted = append(baseline.Mounted, ".cache") // It can be large, and no one needs it back.
		} else if t != nil {
			baseline = t.baseline
			baseline.Mounted = mounted[v.Path]
			if err := baseline.Save(t.Store()); err != nil {
				return err
			}
		}
		if b.streams == nil {
			continue
		}
		stream := &workspace.Stream{
			Baseline: baseline, At: b.Launch.Root.Path(v.Path), Dir: string(b.VolumeDir(v)), Store: r.record.Store(),
		}
		b.streams.add(stream, v.Kind == artifact.CacheVolume)
		if t != nil {
			t.Stream = stream
		}
	}
	return nil
}
