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
	"github.com/agentspec/agentspec/internal/feature"
	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/image"
	"github.com/agentspec/agentspec/internal/kernel"
	"github.com/agentspec/agentspec/internal/mirror"
)

const (
	lockVersion = 1
	maxLockSize = 4 << 20
)

// lockFile is agent.lock.
type lockFile struct {
	Version  int                       `json:"version"`
	Images   map[string]*plan.Pin      `json:"images"`
	Kernels  map[string]plan.KernelPin `json:"kernels,omitempty"`
	Agents   agentPins                 `json:"agents,omitempty"`
	Features map[string]feature.Pin    `json:"features,omitempty"`
	Mirrors  map[string]mirror.Mirror  `json:"mirrors,omitempty"` // by preset
}

// A PinMode says when [Spec.Pin] may ask a registry and write the lock.
type PinMode int

// The modes of pinning.
const (
	PinFrozen  PinMode = iota // never: what the lock lacks is an error
	PinMissing                // only for what the lock lacks
	PinAll                    // for everything, whatever the lock says
	pinKnown                  // never, and what the lock lacks stays unpinned
)

// LockPath returns the path of the spec's lock: agent.lock for agent.cue.
func (s *Spec) LockPath() string { return strings.TrimSuffix(s.Path, ".cue") + ".lock" }

// FollowsMirrors reports whether the Plan lacks some of its egress rules until it is pinned.
func (s *Spec) FollowsMirrors() bool { return len(s.mirrored) > 0 }

// An Asker runs a command in an image, with no grants, and returns its output.
type Asker func(ctx context.Context, image plan.Image, command []string) (string, error)

// Pin fills in the Plan's images, kernel and mirrors from the lock, and reports whether
// it wrote the lock. Call it once. ask is used for a mirror that the host does not know.
func (s *Spec) Pin(ctx context.Context, mode PinMode, ask Asker) (wrote bool, err error) {
	old, err := s.readLock()
	known := old
	if err != nil && !errors.Is(err, fs.ErrNotExist) && (mode != PinAll || errors.Is(err, fsutil.ErrNewerFormat)) {
		return false, advice.Wrap(err, "write it anew with  agentspec lock")
	}
	if mode == PinAll {
		known = lockFile{}
	}
	lock := lockFile{Version: lockVersion, Images: map[string]*plan.Pin{}}
	missing, err := s.pinKernel(ctx, mode, known, &lock)
	if err != nil {
		return false, err
	}
	for _, img := range s.images() {
		if img.Pin = lock.Images[img.Ref]; img.Pin == nil {
			img.Pin = known.Images[img.Ref]
		}
		if img.Pin == nil {
			missing = true
			// With a spec from a revision, the work tree must not decide what the image is.
			if mode == PinFrozen || s.past != nil && img.Kind != plan.RegistryImage && img.Kind != plan.MachineImage {
				return false, s.notPinned(img.Field, img.Ref)
			}
			if img.Pin, err = image.Resolve(ctx, s.Workspace, *img); err != nil {
				return false, s.failure(img.Field, "cannot pin "+img.Ref, err)
			}
		}
		lock.Images[img.Ref] = img.Pin
	}
	newAgent, err := s.pinAgent(ctx, agentField, mode, known, &lock)
	if missing = missing || newAgent; err != nil {
		return false, err
	}
	s.pinRecipe(ctx)
	fetched, err := s.pinFeatures(ctx, mode, known, &lock)
	if missing = missing || fetched; err != nil {
		return false, err
	}
	for _, p := range s.mirrored {
		m, ok := known.Mirrors[p.name]
		if !ok {
			missing = true
			if mode == PinFrozen {
				return false, s.notPinned(p.field, "the mirror of preset "+p.name)
			}
			if m, err = s.findMirror(ctx, p.name, ask); err != nil {
				return false, s.failure(p.field, "cannot find the mirror of preset "+p.name, err)
			}
		}
		if lock.Mirrors == nil {
			lock.Mirrors = map[string]mirror.Mirror{}
		}
		lock.Mirrors[p.name] = m
	}
	if err := s.addMirrors(lock.Mirrors); err != nil {
		return false, err
	}
	if !missing && mode != PinAll || s.past != nil || reflect.DeepEqual(lock, old) {
		return false, nil
	}
	return true, fsutil.WriteJSON(s.LockPath(), lock, 0o644)
}

func (s *Spec) findMirror(ctx context.Context, preset string, ask Asker) (mirror.Mirror, error) {
	var inImage mirror.Ask
	if s.Plan.Image.Kind != plan.HostImage && ask != nil {
		inImage = func(ctx context.Context, command []string) (string, error) {
			img, err := s.askable(ctx)
			if err != nil {
				return "", err
			}
			return ask(ctx, img, command)
		}
	}
	return mirror.Find(ctx, preset, mirror.OnHost, inImage)
}

func (s *Spec) notPinned(f diag.Field, what string) error {
	return diag.List{s.Plan.Source.AtValue(f, fmt.Sprintf("%s is not pinned in %s", what, filepath.Base(s.LockPath())), "run  agentspec lock")}
}

// failure places err at the field that led to it.
func (s *Spec) failure(f diag.Field, doing string, err error) error {
	d := s.Plan.Source.AtValue(f, doing+": "+strings.ReplaceAll(err.Error(), "\n", "; "), "")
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
	return slices.DeleteFunc(images, func(i *plan.Image) bool { return i == nil || !i.Kind.Locked() })
}

// readLock reads a lock, which is no more trusted than its spec.
func readLock(path string) (lockFile, error) {
	data, err := fsutil.ReadRegular(path, maxLockSize)
	return decodeLock(path, data, err)
}

// decodeLock goes on from the result of reading a lock.
func decodeLock(path string, data []byte, err error) (lockFile, error) {
	if err != nil {
		return lockFile{}, err
	}
	lock, err := fsutil.DecodeJSON[lockFile](path, data, lockVersion)
	if err != nil {
		return lockFile{}, err
	}
	for ref, pin := range lock.Images {
		if err := image.CheckPin(ref, pin); err != nil {
			return lockFile{}, fmt.Errorf("%s is damaged: %s: %w", path, ref, err)
		}
	}
	for ref, pin := range lock.Kernels {
		if err := kernel.CheckPin(pin); err != nil {
			return lockFile{}, fmt.Errorf("%s is damaged: %s: %w", path, ref, err)
		}
	}
	if err := lock.Agents.check(); err != nil {
		return lockFile{}, fmt.Errorf("%s is damaged: %w", path, err)
	}
	for preset, m := range lock.Mirrors {
		if _, err := m.Endpoints(preset); err != nil {
			return lockFile{}, fmt.Errorf("%s is damaged: preset %s: %w", path, preset, err)
		}
	}
	return lock, nil
}
