// Package imagebuild makes the image that an artifact runs in. It pulls the base or builds a Dockerfile, and adds a
// layer for each Dev Container Feature, for setup and for the agent. Begin with [Builder.Finish].
//
// It starts no sandbox itself: for each layer it lowers an artifact, and gives that to its caller to run.
package imagebuild

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/fetch/image"
	"github.com/agentspec/agentspec/internal/fetch/pins"
	"github.com/agentspec/agentspec/targets"
)

// A Builder makes the image of one artifact.
type Builder struct {
	Artifact  *artifact.Artifact
	Platform  plan.Platform
	Workspace string // a real path
	CacheDir  string // agentspec's own

	// SetupTargets may build layers, in order of preference, if the artifact's own target cannot.
	SetupTargets []targets.Target
	// NPMRegistry is where the agent is fetched from, if npm's own settings name no registry.
	NPMRegistry string
	// MayUseLogin reports whether something may be fetched with the user's login. If it is nil, all may be.
	MayUseLogin func(plan.Private) bool
	// AgentOptional says that another command runs in the agent's place, so an image that cannot take the agent will do.
	AgentOptional bool

	Host Host
}

// A Host is what a Builder needs of the runner.
type Host interface {
	// RunLayer runs a job in a sandbox that has neither the workspace nor mounts nor secrets.
	RunLayer(context.Context, LayerJob) error
	// VisibleFiles lists the files that a sandbox would get of the workspace.
	VisibleFiles(context.Context, plan.Workspace) ([]string, error)
	// Progress returns what shows one download.
	Progress() image.Progress
	Notify(message string)
}

// A LayerJob is the steps that make one layer.
type LayerJob struct {
	Artifact *artifact.Artifact
	Below    string            // the unpacked image that the sandbox starts from
	Files    map[string]string // directories of the host, by where they go
	Title    string
	Run      []string // lines for sh, which run as root in /
	Shown    []string // what the user is told for each line, if not the line itself
	Output   string   // the file that gets what the steps wrote, as a tar archive

	// Steps names all that the layer is made from but its variables, and Variables names those.
	Steps, Variables plan.Digest
}

// Images returns the cache of images below agentspec's cache directory.
func Images(cacheDir string) image.Cache { return image.Cache(filepath.Join(cacheDir, "images")) }

func (b Builder) images() image.Cache { return Images(b.CacheDir) }

func (b Builder) notifyf(format string, args ...any) { b.Host.Notify(fmt.Sprintf(format, args...)) }

func (b Builder) mayUseLogin(p plan.Private) bool { return b.MayUseLogin == nil || b.MayUseLogin(p) }

// loginFor says how the image or the Feature called ref is fetched.
func (b Builder) loginFor(ref string) pins.Login {
	return pins.Login(b.mayUseLogin(pins.Repository(ref)))
}

// Base returns the cached root file system of the image without its layers, or "" if it is no container's.
func (b Builder) Base(ctx context.Context) (string, error) {
	img := b.Artifact.Run.Image
	if img.Kind == plan.HostImage || img.Kind == plan.MachineImage {
		return "", nil
	}
	from := image.Origin{Image: img, Workspace: b.Workspace, Login: b.loginFor(img.Ref) && img.Kind == plan.RegistryImage}
	return b.images().Unpacked(ctx, from, b.Platform, b.Host.Progress())
}

// An Image is a finished one. It cannot be pruned until it is closed.
type Image struct {
	Dir      string             // the root file system; empty if it is no container's
	Artifact *artifact.Artifact // the Builder's, or a copy whose pin names the image with its layers

	holds []io.Closer
}

// Close lets the image be pruned.
func (img *Image) Close() {
	for _, hold := range img.holds {
		hold.Close()
	}
}

// hold makes the directory that get returns the image's. That can be pruned before it is held, so get has a second try.
func (img *Image) hold(ctx context.Context, get func() (string, error)) error {
	for retried := false; ; retried = true {
		dir, err := get()
		if err != nil || dir == "" {
			return err
		}
		hold, err := image.Hold(ctx, dir)
		if err == nil {
			img.Dir = dir
			img.holds = append(img.holds, hold)
		}
		if retried || !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
}

// Finish returns the image with all its layers, and builds those that the cache lacks.
func (b Builder) Finish(ctx context.Context) (*Image, error) {
	img := &Image{Artifact: b.Artifact}
	if err := b.finish(ctx, img); err != nil {
		img.Close()
		return nil, err
	}
	return img, nil
}

func (b Builder) finish(ctx context.Context, img *Image) error {
	layers, err := b.featureLayers(ctx)
	if err != nil {
		return err
	}
	run := b.Artifact.Run
	if setup := run.Setup; len(setup.Run) > 0 {
		layers = append(layers, &layer{
			title: "setup", run: setup.Run, env: setup.Env, egress: setup.Egress, imageEnv: run.ImageEnv,
		})
	}
	err = img.hold(ctx, func() (string, error) { return b.Base(ctx) })
	if err != nil || img.Dir == "" {
		return err
	}
	for _, l := range layers {
		if err := b.add(ctx, img, l); err != nil {
			return err
		}
	}
	// Only the image with the other layers shows whether the agent must be added.
	if l := b.agentLayer(img.Dir); l != nil {
		return b.add(ctx, img, l)
	}
	return nil
}
