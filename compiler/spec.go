package compiler

import (
	"context"
	"encoding/json"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/internal/eval"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/dirs"
)

// A Spec is a checked spec on its way to a Plan that can run on this host. It is for one goroutine at a time.
type Spec struct {
	file        *spec.Spec
	dirs        dirs.Dirs
	gitDir      *string // the one that the workspace belongs to, once git has been asked
	clipboard   bool
	npmRegistry string
	notify      Notify
}

// Options say where a spec and the user's own files come from.
type Options struct {
	// Revision is the git revision that has the spec and its lock. If it is empty, they are the work tree's.
	Revision string
	// Root holds the user's configuration, state and cache, in the place of AGENTSPEC_HOME.
	Root string
	// NoSpec reads no file. The Spec grants nothing, needs no pinning, and has no image until [Spec.WithOneOff] gives it one.
	NoSpec bool
}

// Open checks the spec at path. Its mistakes and warnings are the diagnostics, and with a
// mistake the Spec is nil. The error is for a file that cannot be read.
func Open(ctx context.Context, path string, o Options) (*Spec, diag.List, error) {
	own, err := dirs.Below(o.Root)
	if err != nil {
		return nil, nil, err
	}
	file, diags, err := read(eval.WithMemos(ctx, own), path, o)
	if err != nil || file.Plan == nil {
		return nil, diags, err
	}
	return &Spec{file: file, dirs: own}, diags, nil
}

func read(ctx context.Context, path string, o Options) (*spec.Spec, diag.List, error) {
	switch {
	case o.NoSpec:
		return spec.Absent(ctx, path)
	case o.Revision != "":
		return spec.LoadAt(ctx, path, o.Revision)
	}
	return spec.Load(ctx, path)
}

// Plan returns the spec's Plan as it is now. [Spec.Pin] and [Spec.MountAgent] add to it.
func (s *Spec) Plan() *plan.Plan { return s.file.Plan }

// JSON returns the spec with its defaults filled in.
func (s *Spec) JSON() json.RawMessage { return s.file.JSON }

// Path returns the absolute path of the spec.
func (s *Spec) Path() string { return s.file.Path }

// LockPath returns the absolute path of its lock.
func (s *Spec) LockPath() string { return s.file.LockPath() }

// Workspace returns the real path of the directory that holds it.
func (s *Spec) Workspace() string { return s.file.Workspace }

// WorkspaceRoot returns the real path of the directory that is copied into the sandbox. Unless the spec
// sets workspace.root, that is [Spec.Workspace].
func (s *Spec) WorkspaceRoot() string { return s.file.Root() }
