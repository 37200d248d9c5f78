package compiler

import (
	"context"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/internal/local"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/host/exposure"
)

// A MountDepth says how closely the sources of mounts are looked at. Each includes those before it.
type MountDepth int

// The depths.
const (
	MountsAllowed  MountDepth = iota // a source that is absent is only a warning
	MountsPresent                    // it is an error
	MountsSearched                   // directories are searched for sockets, which takes a walk of each
)

// A MountCheck says how [Spec.Mounts] holds a Plan to this host.
type MountCheck struct {
	Depth MountDepth
	// Programs are the real paths of agentspec's executables, which no mount may make writable.
	Programs []string
}

// Mounts returns the real path of each mount's source, by the spec's spelling of it. The diagnostics refuse those that would undo another guard.
func (s *Spec) Mounts(ctx context.Context, check MountCheck) (map[string]string, diag.List, error) {
	if len(access.AllMounts(s.file.Plan)) == 0 {
		return nil, nil, nil
	}
	h, err := s.host(ctx)
	if err != nil {
		return nil, nil, err
	}
	h.Programs = check.Programs
	sources, diags := local.ResolveMounts(s.file, h, local.Search(check.Depth))
	return sources, diags, nil
}

// Secrets returns where each secret of the Plan is read from, by name and with real paths. A source that is refused is an error of type [diag.List].
func (s *Spec) Secrets(ctx context.Context) (map[string]plan.SecretSource, error) {
	if len(s.file.Plan.AllSecrets()) == 0 {
		return nil, nil
	}
	h, err := s.host(ctx)
	if err != nil {
		return nil, err
	}
	sources, diags := local.SecretSources(s.file, h)
	return sources, diags.Err()
}

func (s *Spec) host(ctx context.Context) (exposure.Host, error) {
	if s.gitDir == nil {
		repo, err := git.Discover(ctx, s.file.Workspace)
		if err != nil {
			return exposure.Host{}, err
		}
		s.gitDir = &repo.CommonDir
	}
	own := s.dirs.Own()
	if usual, err := dirs.Find(); err == nil { // which still hold the user's logins where Options.Root names others
		own = append(own, usual.Own()...)
	}
	return exposure.Host{Home: s.dirs.Home, Workspace: s.file.Root(), Own: own, Repos: []string{*s.gitDir}}, nil
}

// Rebound reports whether the user's config.cue gives a secret another source than the spec does.
func (s *Spec) Rebound(secret plan.Secret) bool {
	_, bound := s.file.Source(secret)
	return bound
}

// HostPath returns the real path for one that the spec gives.
func (s *Spec) HostPath(path string) string { return s.file.HostPath(path, s.dirs.Home) }

// KernelSource returns the URL or the real path of the spec's kernel, or "" if it names none.
func (s *Spec) KernelSource() string { return s.file.KernelSource(s.dirs.Home) }

// MountAgent is for image "host". It gives the Plan read-only mounts for the user's own installation of the
// agent, and returns the words that start it in place of its program's name. With none, it is not installed.
func (s *Spec) MountAgent() (launcher []string) { return local.MountInstallation(s.file) }
