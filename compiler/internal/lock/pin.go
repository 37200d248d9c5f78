// Package lock fills in a Plan from agent.lock, and writes that file.
//
// Begin with [Pin]. A lock is no more trusted than its spec. This is the only part of the compiler that
// reaches a registry, and it does so through the [pins.Registries] that its caller hands it.
package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/fetch/pins"
)

// A Mode says when [Pin] may ask a registry and write the lock.
type Mode int

// The modes of pinning.
const (
	Frozen    Mode = iota // never: what the lock lacks is an error
	Missing               // only for what the lock lacks
	All                   // for everything, whatever the lock says
	knownOnly             // never, and what the lock lacks stays unpinned
)

// An Asker runs a command in an image, with no grants, and returns its output.
type Asker func(ctx context.Context, img plan.Image, login pins.Login, command []string) (string, error)

// Fetching says how pinning may reach out. A [Frozen] one needs none of it.
type Fetching struct {
	Registries pins.Registries
	// Home is the user's home directory, which a kernel's path may start from.
	Home string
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
	*spec.Spec
	Fetching
	mode        Mode
	known, next lockFile
	imageUnused bool           // the run has another image than the spec's
	addedPin    bool           // next has a pin that known lacks
	private     []plan.Private // what has just been pinned with a login
	denied      error          // why Consent was refused; no step may ignore it
}

// Pin fills in the Plan's kernel, images, agent, Features and mirrors from the lock, and reports
// whether it wrote the lock. Call it once.
// With [Missing], the pins that are named are made anew too.
func Pin(ctx context.Context, s *spec.Spec, mode Mode, how Fetching, names ...string) (wrote bool, err error) {
	old, err := readSpecLock(s)
	replaceable := errors.Is(err, fs.ErrNotExist) || mode == All && !errors.Is(err, fsutil.ErrNewerFormat)
	if err != nil && !replaceable {
		return false, advice.Wrap(err, relockHint)
	}
	p := &pinning{Spec: s, Fetching: how, mode: mode, next: newLock()}
	if mode != All {
		p.known, err = old.without(s, names)
		if err != nil {
			return false, err
		}
	}
	if err := p.pinAll(ctx); err != nil {
		return false, err
	}
	if !p.addedPin && mode != All || s.Revision() != "" || reflect.DeepEqual(p.next, old) {
		return false, nil
	}
	return true, fsutil.WriteJSON(s.LockPath(), p.next, 0o644)
}

func newLock() lockFile { return lockFile{Version: version, Images: map[string]*plan.Pin{}} }

func (p *pinning) pinAll(ctx context.Context) error {
	s := p.Spec
	pinDockerfiles(ctx, s)
	for _, step := range []func(context.Context) error{p.pinKernel, p.pinImages, p.PinAgent, p.pinFeatures, p.pinMirrors} {
		if err := step(ctx); err != nil {
			return cmp.Or(p.denied, err)
		}
	}
	s.Plan.Private = nil
	p.next.Private = grantLogins(s, slices.Concat(p.known.Private, p.private))
	if err := s.CheckBrokers(); err != nil {
		return err
	}
	return s.CheckServices()
}

// PinKnown fills in what the lock has, in place of [Pin], and asks nobody for the
// rest. It returns those of [spec.Spec.Mirrored] whose hosts stay unknown.
func PinKnown(ctx context.Context, s *spec.Spec) (unpinned map[diag.Field]string, err error) {
	lock, err := readSpecLock(s)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, advice.Wrap(err, relockHint)
	}
	for _, img := range images(s) {
		setPin(s, img, lock.Images[img.Ref])
	}
	if k := s.Plan.VM.Kernel; k != nil {
		k.KernelPin = lock.Kernels[k.Ref]
	}
	if key := agentKey(s); key != "" {
		s.Plan.Agent.Install.Pin = lock.Agents[key]
	}
	pinDockerfiles(ctx, s)
	p := &pinning{Spec: s, mode: knownOnly, known: lock}
	_ = p.pinFeatures(ctx) // if it fails, the Features stay as the spec lists them
	grantLogins(s, lock.Private)
	if agent := s.Plan.Agent; agent != nil && agent.Install.Pin == nil {
		for _, r := range packageRemotes(s) { // nothing says that they are public
			grantLogin(s, r.Private)
		}
	}
	unpinned = map[diag.Field]string{}
	for _, preset := range s.Unmirrored() {
		if m, known := lock.Mirrors[preset.Name]; !known {
			unpinned[preset.Field] = preset.Name
		} else if err := s.AddMirror(preset, m); err != nil {
			return nil, err
		}
	}
	if err := s.CheckServices(); err != nil {
		return nil, err
	}
	if len(unpinned) > 0 { // a brokered host that seems out of reach may be an unpinned mirror
		return unpinned, nil
	}
	return unpinned, s.CheckBrokers()
}

func (p *pinning) pinKernel(ctx context.Context) (err error) {
	k := p.Plan.VM.Kernel
	if k == nil {
		return nil
	}
	pin, ok := p.known.Kernels[k.Ref]
	if !ok {
		if p.mode == Frozen || p.Revision() != "" {
			return notPinned(p.Spec, spec.KernelField, "the kernel")
		}
		pin, err = p.Registries.PinKernel(ctx, p.KernelSource(p.Home))
		if err != nil {
			return p.Failure(spec.KernelField, "cannot pin the kernel", err)
		}
		p.addedPin = true
	}
	k.KernelPin = pin
	put(&p.next.Kernels, k.Ref, pin)
	return nil
}

func notPinned(s *spec.Spec, f diag.Field, what string) error {
	return diag.List{s.Plan.Source.AtValue(f, fmt.Sprintf("%s is not pinned in %s", what, filepath.Base(s.LockPath())),
		"run  agentspec build  which pins only what is missing")}
}
