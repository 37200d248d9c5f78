package lock

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/fetch/pins"
)

// probeTimeout bounds the question whether something is public, so that a run from the cache starts without a network.
const probeTimeout = 10 * time.Second

// A remote is an image, a Feature or a package that the host would fetch for a spec.
type remote struct {
	plan.Private        // the grant with which a login may be used for it
	ref          string // with its tag or version
	digest       string // empty until it is pinned
}

func registryRemote(ref string, d plan.Digest, f diag.Field) remote {
	r := remote{Private: pins.Repository(ref), ref: ref, digest: string(d)}
	r.Field = f
	return r
}

// remotes lists all that the host fetches for the Plan, except a preset's own packages, which the spec does not choose.
func remotes(s *spec.Spec) (list []remote) {
	for _, img := range images(s) {
		if img.Kind == plan.LayoutImage {
			continue
		}
		var pinned plan.Digest
		if img.Pin != nil {
			pinned = img.Pin.Digest
		}
		list = append(list, registryRemote(img.Ref, pinned, img.Field))
	}
	for _, f := range s.Plan.Setup.Features {
		if _, local := f.Dir(); !local {
			list = append(list, registryRemote(f.Ref, f.Digest, f.Field))
		}
	}
	return append(list, packageRemotes(s)...)
}

func packageRemotes(s *spec.Spec) (list []remote) {
	if agentKey(s) == "" {
		return nil
	}
	install := s.Plan.Agent.Install
	pinned := map[string]plan.Package{}
	if install.Pin != nil {
		for _, build := range slices.Sorted(maps.Keys(install.Pin.Packages)) {
			pinned[install.Pin.Packages[build].Name] = install.Pin.Packages[build]
		}
		for _, p := range install.Pin.With {
			pinned[p.Name] = p
		}
	}
	names := slices.AppendSeq(append([]string{install.NPM}, install.With...), maps.Values(install.Builds))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if !spec.IsPresetPackage(name) {
			grant := plan.Private{Registry: plan.NPMRegistry, Name: name, Field: s.AgentAt}
			list = append(list, remote{Private: grant, ref: pinned[name].Version, digest: pinned[name].Integrity})
		}
	}
	return list
}

// probe asks for a pinned remote with no login.
func (r remote) probe(ctx context.Context, registries pins.Registries) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if r.Registry == plan.OCIRegistry {
		return registries.Probe(ctx, r.Private, r.digest)
	}
	return registries.Probe(ctx, r.Private, r.ref)
}

// grantLogin adds to the Plan the grant to fetch something with the user's login.
func grantLogin(s *spec.Spec, p plan.Private) {
	if !slices.ContainsFunc(s.Plan.Private, p.Same) {
		s.Plan.Private = append(slices.Clip(s.Plan.Private), p)
	}
}

// grantLogins gives the Plan those of a lock's grants that it has a use for, and returns them.
func grantLogins(s *spec.Spec, locked []plan.Private) (used []plan.Private) {
	for _, r := range remotes(s) {
		if slices.ContainsFunc(locked, r.Same) && !slices.ContainsFunc(used, r.Same) {
			grantLogin(s, r.Private)
			used = append(used, plan.Private{Registry: r.Registry, Name: r.Name})
		}
	}
	return used
}

// MayUseLogin reports whether the Plan grants a fetch with the user's login, or needs no grant for it.
func MayUseLogin(s *spec.Spec, p plan.Private) bool {
	return slices.ContainsFunc(s.Plan.Private, p.Same) || p.Registry == plan.NPMRegistry && spec.IsPresetPackage(p.Name)
}

// MayNeedLogin reports whether pinning could find that something is private. It contacts nobody.
func MayNeedLogin(ctx context.Context, s *spec.Spec, registries pins.Registries) bool {
	return slices.ContainsFunc(remotes(s), func(r remote) bool {
		isFeature := slices.ContainsFunc(s.Plan.Setup.Features, func(f plan.DevFeature) bool { return f.Ref == r.ref })
		has, _ := registries.HasLogin(ctx, r.Private) // a fetch reports a login that cannot be read
		return has || isFeature                       // a Feature may depend on a private one
	})
}

// fetch calls try with no login. If that is refused and the user has a login, it asks for their consent and calls try
// again with the login. It returns which of the two it used last.
func (p *pinning) fetch(ctx context.Context, remotes []remote, try func(pins.Login) error) (pins.Login, error) {
	refusal := try(pins.Anonymous)
	if !p.Registries.Refused(refusal) || len(remotes) == 0 || p.Consent == nil {
		return pins.Anonymous, refusal
	}
	has, err := p.Registries.HasLogin(ctx, remotes[0].Private)
	if !has {
		return pins.Anonymous, errors.Join(refusal, err)
	}
	for _, r := range remotes {
		if err := p.Consent(ctx, r.Private); err != nil {
			p.denied = err
			return pins.Anonymous, err
		}
	}
	return pins.LoggedIn, try(pins.LoggedIn)
}

// pinFrom is [pinning.fetch] for something that goes into the lock, which then says that it is private.
func (p *pinning) pinFrom(ctx context.Context, remotes []remote, try func(pins.Login) error) error {
	login, err := p.fetch(ctx, remotes, try)
	if err != nil {
		return err
	}
	p.addedPin = true
	if login == pins.LoggedIn {
		for _, r := range remotes {
			p.private = append(p.private, r.Private)
		}
	}
	return nil
}

// FindPrivate adds to a pinned Plan the logins that this user needs and that the lock does not mention: its author
// may have used another mirror. Each registry is asked once, with no login, and its answer is kept in memos.
func FindPrivate(ctx context.Context, s *spec.Spec, registries pins.Registries, memos Memos) {
	for _, r := range remotes(s) {
		if r.digest == "" || MayUseLogin(s, r.Private) || memos.has("public", r.Name, r.digest) {
			continue
		}
		if memos.has("private", r.Name, r.digest) {
			grantLogin(s, r.Private)
			continue
		}
		// Any other failure is for the fetch to report, if it comes to one.
		if err := r.probe(ctx, registries); err == nil {
			memos.add("public", r.Name, r.digest)
		} else if !registries.Refused(err) {
			continue
		} else if has, _ := registries.HasLogin(ctx, r.Private); has {
			memos.add("private", r.Name, r.digest)
			grantLogin(s, r.Private)
		}
	}
}

// Memos is a directory of the cache that remembers what registries have said, as empty files.
type Memos string

func (m Memos) file(fact []string) string {
	return filepath.Join(string(m), digest.FromString(fmt.Sprintf("%q", fact)).Encoded())
}

func (m Memos) has(fact ...string) bool {
	_, err := os.Stat(m.file(fact))
	return err == nil
}

// add ignores a failure, after which the registry is only asked again.
func (m Memos) add(fact ...string) {
	if os.MkdirAll(string(m), 0o700) == nil {
		_ = os.WriteFile(m.file(fact), nil, 0o600)
	}
}
