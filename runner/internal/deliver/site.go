// Package deliver fills a sandbox's directory with what its launch asks for, and brings the image to
// wherever the runtime wants it: an engine, a registry or a drive. Begin with [Site.Bind].
package deliver

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/host"
	"github.com/agentspec/agentspec/internal/wire/stage"
	"github.com/agentspec/agentspec/runner/internal/volume"
)

// A Site is a sandbox's directory, and what has been settled for it.
type Site struct {
	Dir      string
	ImageDir string // empty if the image is no container's
	Artifact *artifact.Artifact
	Host     artifact.Host
	Launch   *artifact.Launch // set by Bind

	Dirs   dirs.Dirs
	Notify func(message string)
}

func (at *Site) notifyf(format string, args ...any) { at.Notify(fmt.Sprintf(format, args...)) }

// VolumeDir returns where a volume lies on the host.
func (at *Site) VolumeDir(v artifact.Volume) volume.Dir {
	return volume.Dir(filepath.Join(at.Dir, v.Dir))
}

// InImage returns the host's path for one of the image, or "".
func (at *Site) InImage(path string) string {
	if at.ImageDir == "" {
		return ""
	}
	resolved, _ := securejoin.SecureJoin(at.ImageDir, path)
	return resolved
}

var volumeKinds = []artifact.VolumeKind{
	artifact.WorkspaceVolume, artifact.HomeVolume, artifact.CacheVolume, artifact.CopyVolume, artifact.DataVolume,
}

// Reset makes the directory if need be, and leaves in it only the volumes of an earlier start and a link to the image.
func (at *Site) Reset() error {
	if err := os.MkdirAll(at.Dir, 0o700); err != nil {
		return err
	}
	entries, _ := os.ReadDir(at.Dir)
	for _, e := range entries {
		kind, _, _ := strings.Cut(strings.TrimSuffix(e.Name(), stage.LayersSuffix), "-")
		if slices.Contains(volumeKinds, artifact.VolumeKind(kind)) {
			continue
		}
		if err := fsutil.RemoveAll(filepath.Join(at.Dir, e.Name())); err != nil {
			return err
		}
	}
	if at.ImageDir == "" {
		return nil
	}
	return os.Symlink(at.ImageDir, filepath.Join(at.Dir, artifact.ImageDir))
}

// Bind settles the launch. An engine gets the image first, since only by running that can one tell whether it
// sees the host's files.
func (at *Site) Bind(ctx context.Context) error {
	if err := at.bind(); err != nil {
		return err
	}
	switch load := at.Launch.Load; {
	case load == nil:
	case load.Registry != "":
		pushed, err := at.push(ctx)
		if err != nil {
			return err
		}
		at.Host.Pushed = pushed
		if err := at.bind(); err != nil {
			return err
		}
	default:
		if err := at.loadAndTry(ctx); err != nil {
			return err
		}
	}
	debug.Decide(ctx, "stream or share", "streamed", at.Launch.Streamed)
	at.WarnOfGaps()
	return nil
}

// bind makes the launch from what is known of the host so far.
func (at *Site) bind() error {
	launch, err := at.Artifact.Bind(at.Host)
	if err != nil {
		return err
	}
	launch.HostEnv = append(host.Inherited(at.Artifact.Target), launch.HostEnv...)
	at.Launch = launch
	return nil
}

// loadAndTry gives the engine the image, and falls back to streaming if the engine does not see the host's files.
func (at *Site) loadAndTry(ctx context.Context) error {
	if err := at.load(ctx); err != nil {
		return err
	}
	if at.Launch.Load.Sees == nil || at.engineSeesDir(ctx) {
		return nil
	}
	at.notifyf("%s does not see %s, so the workspace is streamed", at.Host.Engine.Name, at.Dirs.State)
	at.Host.Unshared = true
	if err := at.bind(); err != nil {
		return err
	}
	return at.load(ctx) // A streamed sandbox may need the image in another form.
}

// WarnOfGaps tells the user what the launch will go without.
func (at *Site) WarnOfGaps() {
	for _, requirement := range at.Artifact.Waived() {
		at.notifyf("%s is waived: target %s does not provide it", requirement, at.Artifact.Target.Name)
	}
	for _, gap := range at.Launch.Unenforced {
		at.notifyf("%s is waived and not enforced: %s", gap.Requirement, gap.Why)
	}
	for _, warning := range at.Launch.Warnings {
		at.Notify("warning: " + warning)
	}
}

// WriteEntries makes the files, links and directories that the launch asks for.
func (at *Site) WriteEntries() error {
	for _, e := range at.Launch.Entries {
		if err := at.writeEntry(e); err != nil {
			return err
		}
	}
	if at.Launch.CopyRoot {
		return fsutil.CopyTree(filepath.Join(at.Dir, artifact.RootDir), at.ImageDir)
	}
	return nil
}

func (at *Site) writeEntry(e artifact.Entry) error {
	parent, err := volume.MakeDir(at.Dir, filepath.Dir(e.Path))
	if err != nil {
		return err
	}
	name := filepath.Join(parent, filepath.Base(e.Path))
	switch {
	case e.Link != "":
		if err := os.RemoveAll(name); err != nil {
			return err
		}
		return os.Symlink(e.Link, name)
	case e.Copy != "":
		return fsutil.CopyFile(name, e.Copy, 0o755)
	case e.Data != nil:
		return os.WriteFile(name, e.Data, 0o600)
	}
	_, err = volume.MakeDir(parent, filepath.Base(name))
	return err
}
