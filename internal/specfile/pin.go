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
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/dockerfile"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/fetch/image"
	"github.com/agentspec/agentspec/internal/fetch/kernel"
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
type Asker func(ctx context.Context, img plan.Image, login image.Login, command []string) (string, error)

// Fetching says how pinning may reach out. With the zero value it uses no login, and asks no image.
type Fetching struct {
	// Ask is used for a mirror that the host does not know.
	Ask Asker
	// Permit can refuse a Feature before it is fetched. The spec does not name those that others depend on.
	Permit func(access.Named) error
	// Consent is asked before one of the user's logins is used, unless that is for a preset's own package.
	Consent func(context.Context, plan.Private) error
	// Memos, if set, has what the lock says of each Feature checked against its registry, once.
	Memos Memos
}

// A pinning fills in the Plan of a spec from one lock, and makes the next.
type pinning struct {
	*Spec
	Fetching
	mode        PinMode
	known, next lockFile
	grew        bool           // next has a pin that known lacks
	private     []plan.Private // what has just been pinned with a login
	denied      error          // why Consent was not given, which no step may pass over
}

// Pin fills in the Plan's kernel, images, agent, Features and mirrors from the lock, and reports whether it wrote the lock. Call it once.
func (s *Spec) Pin(ctx context.Context, mode PinMode, how Fetching) (wrote bool, err error) {
	old, err := s.readLock()
	replaceable := errors.Is(err, fs.ErrNotExist) || mode == PinAll && !errors.Is(err, fsutil.ErrNewerFormat)
	if err != nil && !replaceable {
		return false, advice.Wrap(err, lockAnew)
	}
	p := &pinning{Spec: s, Fetching: how, mode: mode, next: lockFile{Version: lockVersion, Images: map[string]*plan.Pin{}}}
	if mode != PinAll {
		p.known = old
	}
	s.pinRecipe(ctx)
	for _, step := range []func(context.Context) error{p.pinKernel, p.pinImages, p.pinAgent, p.pinFeatures, p.pinMirrors} {
		if err := step(ctx); err != nil {
			return false, cmp.Or(p.denied, err)
		}
	}
	s.Plan.Private = nil
	p.next.Private = s.grantLogins(slices.Concat(p.known.Private, p.private))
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
	s.grantLogins(lock.Private)
	if agent := s.Plan.Agent; agent != nil && agent.Install.Pin == nil {
		for _, r := range s.packageRemotes() { // nothing says that they are public
			s.grantLogin(r.Private)
		}
	}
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

func (p *pinning) pinImages(ctx context.Context) error {
	for _, img := range p.images() {
		img.Pin = cmp.Or(p.next.Images[img.Ref], p.known.Images[img.Ref])
		if img.Pin == nil {
			// With a spec from a revision, the work tree must not decide what the image is.
			if p.mode == PinFrozen || p.past != nil && img.Kind == plan.LayoutImage {
				return p.notPinned(img.Field, img.Ref)
			}
			err := p.pinFrom(ctx, []remote{registryRemote(img.Ref, "", img.Field)}, func(login image.Login) (err error) {
				img.Pin, err = image.Resolve(ctx, p.Workspace, *img, login)
				return err
			})
			if err != nil {
				return p.failure(img.Field, "cannot pin "+img.Ref, err)
			}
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
