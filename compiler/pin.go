package compiler

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/internal/eval"
	"github.com/agentspec/agentspec/compiler/internal/lock"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/fetch/pins"
	"github.com/agentspec/agentspec/internal/secret/login"
)

// A PinMode says when [Spec.Pin] may ask a registry and write the lock.
type PinMode int

// The modes of pinning.
const (
	PinFrozen    PinMode = iota // never: what the lock lacks is an error
	PinMissing                  // only for what the lock lacks
	PinToRun                    // likewise, and what the lock says of each Feature is checked against its registry, once
	PinAll                      // for everything, whatever the lock says
	PinAside                    // as PinToRun, for a run in another image: the spec's is not pinned, and the lock is not written
	PinPrivately                // as PinToRun, but what the lock lacks is kept in the user's own state
)

// Fetching says how pinning may reach out. [PinFrozen] needs none of it.
type Fetching struct {
	// Registries come from package project, so that this one links no client of a registry.
	Registries pins.Registries
	// Policy is asked before a Feature is fetched.
	Policy Policy
	// Consent is asked before one of the user's logins is used. If it is nil, none is.
	Consent func(context.Context, plan.Private) error
	// Ask runs a command in an image, with no grants, to find a mirror that the host does not know. It may be nil.
	Ask func(ctx context.Context, image plan.Image, loggedIn bool, command []string) (output string, err error)
}

func (s *Spec) fetching(how Fetching) lock.Fetching {
	out := lock.Fetching{Registries: how.Registries, Home: s.dirs.Home, Consent: how.Consent}
	out.Permit = func(feature access.Named) error { return how.Policy.layers.CheckImage(s.file, feature).Err() }
	if how.Ask != nil {
		out.Ask = func(ctx context.Context, image plan.Image, login pins.Login, command []string) (string, error) {
			return how.Ask(ctx, image, bool(login), command)
		}
	}
	return out
}

func (s *Spec) memos() lock.Memos { return lock.Memos(filepath.Join(s.dirs.Cache, "registries")) }

// Pin fills in the Plan's kernel, images, agent, Features and mirrors from the lock, and reports whether it wrote the lock. Call it once.
// [PinAll] also forgets the pins of the user's own additions.
func (s *Spec) Pin(ctx context.Context, mode PinMode, how Fetching) (wrote bool, warnings diag.List, err error) {
	if mode != PinFrozen && how.Registries == nil {
		return false, nil, errNoRegistries
	}
	fetching := s.fetching(how)
	if mode == PinToRun || mode == PinAside || mode == PinPrivately {
		fetching.Memos = s.memos()
	}
	if mode == PinPrivately {
		err = lock.PinPrivately(ctx, s.file, s.asideLock(), fetching)
		return false, s.file.Warnings, err
	}
	if mode == PinAside {
		err = lock.PinAside(ctx, s.file, s.asideLock(), fetching)
		return false, s.file.Warnings, err
	}
	modes := map[PinMode]lock.Mode{PinMissing: lock.Missing, PinToRun: lock.Missing, PinAll: lock.All}
	wrote, err = lock.Pin(ctx, s.file, modes[mode], fetching)
	if err == nil && mode == PinAll {
		err = errors.Join(lock.Remove(s.personalLock()), lock.Remove(s.asideLock()))
	}
	return wrote, s.file.Warnings, err
}

// Repin is [Spec.Pin] with [PinMissing], and also pins some things anew. Each is "image", "agent", "kernel",
// the name of a service or a preset, or an image or a Feature as the lock has it.
func (s *Spec) Repin(ctx context.Context, names []string, how Fetching) (wrote bool, warnings diag.List, err error) {
	if how.Registries == nil {
		return false, nil, errNoRegistries
	}
	wrote, err = lock.Pin(ctx, s.file, lock.Missing, s.fetching(how), names...)
	return wrote, s.file.Warnings, err
}

var errNoRegistries = errors.New("pinning needs the registries that package project gives it")

// PinKnown fills in what the lock has, and asks nobody for the rest. It returns
// the presets whose hosts stay unknown, by where the spec names them.
func (s *Spec) PinKnown(ctx context.Context) (unpinned map[diag.Field]string, err error) {
	return lock.PinKnown(ctx, s.file)
}

// FollowsMirrors reports whether a preset of the spec has no rules until it is pinned.
func (s *Spec) FollowsMirrors() bool { return len(s.file.Mirrored()) > 0 }

// personalLock is where the pins of the user's own additions to the spec are kept.
func (s *Spec) personalLock() string {
	return filepath.Join(s.dirs.State, "pins", fmt.Sprintf("%.16x.lock", sha256.Sum256([]byte(s.file.Path))))
}

// asideLock is where [PinAside] keeps what the spec's lock lacks.
func (s *Spec) asideLock() string { return s.personalLock() + ".aside" }

// Personalize returns a copy of a pinned spec with the user's own grants from config.cue, and
// with the agent of that name unless it is empty. Mistakes are an error of type [diag.List].
func (s *Spec) Personalize(ctx context.Context, agent string, how Fetching) (*Spec, error) {
	if how.Registries == nil {
		return nil, errNoRegistries
	}
	config, err := spec.LoadConfig(eval.WithMemos(ctx, s.dirs), s.dirs.Config, s.dirs.Home)
	if err != nil {
		return nil, err
	}
	return s.personalize(ctx, spec.Personal{Config: config, Agent: agent}, how)
}

func (s *Spec) personalize(ctx context.Context, user spec.Personal, how Fetching) (*Spec, error) {
	how.Ask = nil
	user.HasChatGPT = login.In(s.dirs.State).Has(plan.ChatGPTLogin) && strings.TrimSpace(os.Getenv(spec.OpenAIKey)) == ""
	file := s.file
	if !user.Config.LockedMirrors {
		file = lock.WithOwnMirrors(ctx, file, filepath.Join(s.dirs.Cache, "mirrors"), s.dirs.Home, how.Policy.layers.AllowsRules)
	}
	personal, err := lock.Personalize(ctx, file, user, s.personalLock(), s.fetching(how))
	if err != nil {
		return nil, err
	}
	return &Spec{
		file: personal, dirs: s.dirs, gitDir: s.gitDir,
		clipboard: user.Config.Clipboard, notify: Notify(user.Config.Notify), npmRegistry: user.Config.NPMRegistry,
	}, nil
}

// HasOwnMirror reports whether the preset at a field of a personalized spec has the user's own mirror in place of the lock's.
func (s *Spec) HasOwnMirror(f diag.Field) bool { return s.file.HasOwnMirror(f) }

// NPMRegistry returns that setting of a personalized spec's config.cue.
func (s *Spec) NPMRegistry() string { return s.npmRegistry }

// Clipboard reports whether the config.cue of a personalized spec lets a sandbox's output use the terminal's clipboard.
func (s *Spec) Clipboard() bool { return s.clipboard }

// FindPrivate adds to a pinned Plan the logins that this user needs and that the lock does not mention.
func (s *Spec) FindPrivate(ctx context.Context, how Fetching) {
	lock.FindPrivate(ctx, s.file, how.Registries, s.memos())
}

// MayNeedLogin reports whether pinning could find that something is private. It contacts nobody.
func (s *Spec) MayNeedLogin(ctx context.Context, how Fetching) bool {
	return lock.MayNeedLogin(ctx, s.file, how.Registries)
}

// MayUseLogin reports whether the Plan grants a fetch with the user's login, or needs no grant for it.
func (s *Spec) MayUseLogin(p plan.Private) bool { return lock.MayUseLogin(s.file, p) }
