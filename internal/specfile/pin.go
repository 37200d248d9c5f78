package specfile

import (
	"cmp"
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
	"github.com/agentspec/agentspec/internal/dockerfile"
	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/image"
	"github.com/agentspec/agentspec/internal/kernel"
	"github.com/agentspec/agentspec/internal/mirror"
)

// A PinMode says when [Spec.Pin] may ask a registry and write the lock.
type PinMode int

// The modes of pinning.
const (
	PinFrozen  PinMode = iota // never: what the lock lacks is an error
	PinMissing                // only for what the lock lacks
	PinAll                    // for everything, whatever the lock says
	pinKnown                  // never, and what the lock lacks stays unpinned
)

// An Asker runs a command in an image, with no grants, and returns its output.
type Asker func(ctx context.Context, image plan.Image, command []string) (string, error)

// A pinning fills in the Plan of a spec from one lock, and makes the next.
type pinning struct {
	*Spec
	mode        PinMode
	ask         Asker // nil if no image can be asked
	known, next lockFile
	grew        bool // next has a pin that known lacks
}

// Pin fills in the Plan's kernel, images, agent, Features and mirrors from the lock, and reports
// whether it wrote the lock. Call it once. ask, if set, is used for a mirror that the host does not know.
func (s *Spec) Pin(ctx context.Context, mode PinMode, ask Asker) (wrote bool, err error) {
	old, err := s.readLock()
	replaceable := errors.Is(err, fs.ErrNotExist) || mode == PinAll && !errors.Is(err, fsutil.ErrNewerFormat)
	if err != nil && !replaceable {
		return false, advice.Wrap(err, lockAnew)
	}
	p := &pinning{Spec: s, mode: mode, ask: ask, next: lockFile{Version: lockVersion, Images: map[string]*plan.Pin{}}}
	if mode != PinAll {
		p.known = old
	}
	s.pinRecipe(ctx)
	for _, step := range []func(context.Context) error{p.pinKernel, p.pinImages, p.pinAgent, p.pinFeatures, p.pinMirrors} {
		if err := step(ctx); err != nil {
			return false, err
		}
	}
	if err := s.checkBrokers(); err != nil {
		return false, err
	}
	if !p.grew && mode != PinAll || s.past != nil || reflect.DeepEqual(p.next, old) {
		return false, nil
	}
	return true, fsutil.WriteJSON(s.LockPath(), p.next, 0o644)
}

// PinKnown fills in what the lock has, in place of [Spec.Pin], and asks nobody for the
// rest. It returns those of [Spec.Mirrored] whose hosts stay unknown.
func (s *Spec) PinKnown(ctx context.Context) (unpinned map[diag.Field]string, err error) {
	lock, err := s.readLock()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, advice.Wrap(err, lockAnew)
	}
	for _, img := range s.images() {
		img.Pin = lock.Images[img.Ref]
	}
	if k := s.Plan.VM.Kernel; k != nil {
		k.KernelPin = lock.Kernels[k.Ref]
	}
	if key := s.agentKey(); key != "" {
		s.Plan.Agent.Install.Pin = lock.Agents[key]
	}
	s.pinRecipe(ctx)
	_ = (&pinning{Spec: s, mode: pinKnown, known: lock}).pinFeatures(ctx) // if it fails, they stay as the spec lists them
	unpinned = map[diag.Field]string{}
	for _, preset := range s.mirrored {
		if m, known := lock.Mirrors[preset.name]; !known {
			unpinned[preset.field] = preset.name
		} else if err := s.addMirror(preset, m); err != nil {
			return nil, err
		}
	}
	if len(unpinned) > 0 { // a brokered host that seems out of reach may be one of theirs
		return unpinned, nil
	}
	return unpinned, s.checkBrokers()
}

// images lists the images of the Plan that need a pin.
func (s *Spec) images() []*plan.Image {
	images := []*plan.Image{&s.Plan.Image}
	for _, t := range slices.Sorted(maps.Keys(s.Plan.Overrides)) {
		images = append(images, s.Plan.Overrides[t].Image)
	}
	return slices.DeleteFunc(images, func(i *plan.Image) bool { return i == nil || !i.Kind.Locked() })
}

func (p *pinning) pinImages(ctx context.Context) (err error) {
	for _, img := range p.images() {
		img.Pin = cmp.Or(p.next.Images[img.Ref], p.known.Images[img.Ref])
		if img.Pin == nil {
			// With a spec from a revision, the work tree must not decide what the image is.
			if p.mode == PinFrozen || p.past != nil && img.Kind == plan.LayoutImage {
				return p.notPinned(img.Field, img.Ref)
			}
			if img.Pin, err = image.Resolve(ctx, p.Workspace, *img); err != nil {
				return p.failure(img.Field, "cannot pin "+img.Ref, err)
			}
			p.grew = true
		}
		p.next.Images[img.Ref] = img.Pin
	}
	return nil
}

// pinRecipe notes what the Dockerfile says, so that approval is of that text. The build reports one that is absent.
func (s *Spec) pinRecipe(ctx context.Context) {
	b := s.Plan.Image.Build
	if b == nil {
		return
	}
	if data, err := s.readFile(ctx, b.Dockerfile, dockerfile.MaxSize); err == nil {
		b.Digest = dockerfile.Parse(data, b.Target, b.Args).Digest()
	}
}

func (p *pinning) pinKernel(ctx context.Context) (err error) {
	k := p.Plan.VM.Kernel
	if k == nil {
		return nil
	}
	pin, ok := p.known.Kernels[k.Ref]
	if !ok {
		if p.mode == PinFrozen || p.past != nil {
			return p.notPinned(kernelField, "the kernel")
		}
		if pin, err = kernel.Resolve(ctx, p.KernelSource()); err != nil {
			return p.failure(kernelField, "cannot pin the kernel", err)
		}
		p.grew = true
	}
	k.KernelPin = pin
	put(&p.next.Kernels, k.Ref, pin)
	return nil
}

func (p *pinning) pinMirrors(ctx context.Context) error { return p.follow(ctx, p.mirrored) }

// follow gives some presets the rules for their mirrors.
func (p *pinning) follow(ctx context.Context, presets []preset) (err error) {
	for _, preset := range presets {
		m, ok := lookUp(preset.name, p.next.Mirrors, p.known.Mirrors)
		if !ok {
			if p.mode == PinFrozen {
				return p.notPinned(preset.field, "the mirror of preset "+preset.name)
			}
			if m, err = p.findMirror(ctx, preset.name); err != nil {
				return p.failure(preset.field, "cannot find the mirror of preset "+preset.name, err)
			}
			p.grew = true
		}
		put(&p.next.Mirrors, preset.name, m)
		if err := p.addMirror(preset, m); err != nil {
			return err
		}
	}
	return nil
}

func (p *pinning) findMirror(ctx context.Context, preset string) (mirror.Mirror, error) {
	if p.Plan.Image.Kind == plan.HostImage || p.ask == nil {
		return mirror.Find(ctx, preset, mirror.OnHost, nil)
	}
	return mirror.Find(ctx, preset, mirror.OnHost, func(ctx context.Context, command []string) (string, error) {
		img, err := p.askable(ctx)
		if err != nil {
			return "", err
		}
		return p.ask(ctx, img, command)
	})
}

// askable returns an image that can be asked for its mirrors. A build may not
// be approved yet, so the image that its Dockerfile starts from stands in for it.
func (s *Spec) askable(ctx context.Context) (plan.Image, error) {
	b := s.Plan.Image.Build
	if b == nil {
		return s.Plan.Image, nil
	}
	data, err := s.readFile(ctx, b.Dockerfile, dockerfile.MaxSize)
	if err != nil {
		return plan.Image{}, fmt.Errorf("cannot read the Dockerfile: %w", err)
	}
	base := plan.Image{Kind: plan.RegistryImage, Ref: dockerfile.Parse(data, b.Target, b.Args).Base}
	if base.Ref == "" {
		return base, fmt.Errorf("%s starts from no image", b.Dockerfile)
	}
	base.Pin, err = image.Resolve(ctx, s.Workspace, base)
	return base, err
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
