package supervise

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/internal/control"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// This file is root in a live run: sudo and exec --root. What becomes of the image once there is
// a root is kept as a layer for each start of the run, and a resume lays those in order.

const (
	maxRootBytes = 16 << 30 // for all of a run's layers
	maxPackages  = 256
)

// allowRoot has a job keep what root does.
func (r *run) allowRoot(ctx context.Context, job *sandbox.Job) {
	b := r.main
	if !b.target().Table[plan.Sudo].Enforced {
		return
	}
	job.Start.Unkept = slices.Concat(b.preparePaths().unsaved, b.Artifact.Run.Places(), []string{"/var/tmp"})
	job.After = func(g sandbox.Guest) {
		if !b.Artifact.Run.Sudo && !r.enteredAsRoot.Load() {
			return
		}
		if err := r.keepRootChanges(context.WithoutCancel(ctx), g); err != nil {
			r.workspace().Tellf("what root changed outside the workspace will be missing after a resume: %v", err)
		}
	}
}

// execAsRoot starts a command of the user's as root, whatever the spec says.
func (r *run) execAsRoot(e control.Exec) (ssh.Channel, <-chan *ssh.Request, error) {
	if t := r.main.target(); !t.Table[plan.Sudo].Enforced {
		return nil, nil, fmt.Errorf("target %s has no root; run the command as the ordinary user, or use another target", t.Name)
	}
	r.enteredAsRoot.Store(true)
	return r.main.exec(e, r.term() != "")
}

// imageName differs whenever the files of the sandbox's image do.
func (b *box) imageName() string { return filepath.Base(b.ImageDir) }

func (r *run) keepRootChanges(ctx context.Context, g sandbox.Guest) error {
	installed, err := askInstalled(g)
	if err != nil || installed == nil {
		return err
	}
	r.announce("keep what root changed")
	r.recording.Lock()
	defer r.recording.Unlock()
	file := r.record.Path(state.RootLayerFile(r.record.RootLayers))
	err = writeLayer(file, func(string) bool { return true }, func(use entryUser) error {
		return receiveLayer(g, channel.FileOrder{RootChanges: true}, r.roomForRoot(), use)
	})
	if err != nil {
		return errors.Join(err, os.Remove(file))
	}
	return r.record.Edit(ctx, func() error {
		r.record.NoteRootLayer(r.main.imageName(), *installed)
		return nil
	})
}

// roomForRoot returns how many bytes a further layer may hold.
func (r *run) roomForRoot() int64 {
	room := int64(maxRootBytes)
	if disk := int64(r.main.Artifact.Run.Limits.Disk); disk > 0 {
		room = min(room, disk)
	}
	for i := range r.record.RootLayers {
		if info, err := os.Stat(r.record.Path(state.RootLayerFile(i))); err == nil {
			room -= info.Size()
		}
	}
	return room
}

// packageName is narrow, since the user is offered the names as part of a shell's line.
var packageName = regexp.MustCompile(`^[A-Za-z0-9][\w.+-]{0,99}$`)

// askInstalled returns nil if nothing has run as root.
func askInstalled(g sandbox.Guest) (*state.Installed, error) {
	stream, err := g.Files(channel.FileOrder{Installed: true})
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	var said *channel.Installed
	if err := json.NewDecoder(io.LimitReader(stream, 1<<20)).Decode(&said); err != nil || said == nil {
		return nil, err
	}
	installed := &state.Installed{System: "debian"}
	if said.Manager == "apk" {
		installed.System = "alpine"
	} else if said.System == "ubuntu" {
		installed.System = "ubuntu"
	}
	for _, name := range said.Packages {
		if packageName.MatchString(name) && len(installed.Packages) < maxPackages {
			installed.Packages = append(installed.Packages, name)
		}
	}
	return installed, nil
}

// restoreRoot gives a resumed run what root changed before. On another image, that could undo what setup has done.
func (r *run) restoreRoot(ctx context.Context, g sandbox.Guest) error {
	layers := r.record.RootLayers
	switch {
	case layers == 0:
		return nil
	case !r.main.target().Table[plan.Sudo].Enforced:
		r.workspace().Tellf("target %s has no root, so what root changed before is missing", r.main.target().Name)
		return nil
	case r.record.RootImage != r.main.imageName():
		r.workspace().Tell("the image has changed, so what root changed in the last one is dropped")
		return r.dropRootLayers(ctx)
	}
	defer r.stage(ctx, "restore what root changed")()
	for i := range layers {
		if err := unpackLayer(g, r.record.Path(state.RootLayerFile(i)), r.main.Artifact.Run.Places()); err != nil {
			r.workspace().Tellf("some of what root changed before is missing: %v", err)
			break
		}
	}
	return nil
}

func (r *run) dropRootLayers(ctx context.Context) error {
	r.recording.Lock()
	defer r.recording.Unlock()
	return r.record.Edit(ctx, r.record.DropRootLayers)
}
