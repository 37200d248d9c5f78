package compiler

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/image"
)

const (
	lockVersion = 1
	maxLockSize = 4 << 20
)

// lockFile is agent.lock.
type lockFile struct {
	Version int                  `json:"version"`
	Images  map[string]*plan.Pin `json:"images"`
}

// A PinMode says when [Spec.Pin] may ask a registry and write the lock.
type PinMode int

// The modes of pinning.
const (
	PinFrozen  PinMode = iota // never: what the lock lacks is an error
	PinMissing                // only for what the lock lacks
	PinAll                    // for everything, whatever the lock says
)

// LockPath returns the path of the spec's lock: agent.lock for agent.cue.
func (s *Spec) LockPath() string { return strings.TrimSuffix(s.Path, ".cue") + ".lock" }

// Pin fills in the Plan's images from the lock, and reports whether it wrote the lock.
func (s *Spec) Pin(ctx context.Context, mode PinMode) (wrote bool, err error) {
	old, err := readLock(s.LockPath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) && (mode != PinAll || errors.Is(err, fsutil.ErrNewerFormat)) {
		return false, advice.Wrap(err, "write it anew with  agentspec lock")
	}
	lock := lockFile{Version: lockVersion, Images: map[string]*plan.Pin{}}
	missing := false
	for _, img := range s.images() {
		if img.Pin = lock.Images[img.Ref]; img.Pin == nil && mode != PinAll {
			img.Pin = old.Images[img.Ref]
		}
		if img.Pin == nil {
			missing = true
			if mode == PinFrozen {
				return false, diag.List{s.Plan.Source.AtValue(img.Field, fmt.Sprintf("%s is not pinned in %s", img.Ref, filepath.Base(s.LockPath())), "run  agentspec lock")}
			}
			if img.Pin, err = image.Resolve(ctx, s.Workspace, *img); err != nil {
				return false, s.failure(img.Field, "cannot pin "+img.Ref, err)
			}
		}
		lock.Images[img.Ref] = img.Pin
	}
	if !missing && mode != PinAll || reflect.DeepEqual(lock, old) {
		return false, nil
	}
	return true, fsutil.WriteJSON(s.LockPath(), lock, 0o644)
}

// failure places err at the field that led to it.
func (s *Spec) failure(f diag.Field, doing string, err error) error {
	d := s.Plan.Source.AtValue(f, doing+": "+err.Error(), "")
	if a, ok := errors.AsType[*advice.Error](err); ok {
		d.Hint = a.Hint
	}
	return diag.List{d}
}

// images lists the images of the Plan that need a pin.
func (s *Spec) images() []*plan.Image {
	images := []*plan.Image{&s.Plan.Image}
	for _, t := range slices.Sorted(maps.Keys(s.Plan.Overrides)) {
		images = append(images, s.Plan.Overrides[t].Image)
	}
	return slices.DeleteFunc(images, func(i *plan.Image) bool { return i == nil || i.Kind == plan.HostImage })
}

// readLock reads a lock, which is no more trusted than its spec.
func readLock(path string) (lockFile, error) {
	lock, err := fsutil.ReadJSON[lockFile](path, lockVersion, maxLockSize)
	if err != nil {
		return lockFile{}, err
	}
	for ref, pin := range lock.Images {
		if err := image.CheckPin(ref, pin); err != nil {
			return lockFile{}, fmt.Errorf("%s is damaged: %s: %w", path, ref, err)
		}
	}
	return lock, nil
}
