// Package spec reads and checks agent.cue and the user's config.cue, and makes a [plan.Plan]. It is offline.
//
// Begin with [Load]. A spec is not trusted. Package lock then fills in what agent.lock
// says, [Spec.Add] adds the user's own grants, and package local checks them against this host.
package spec

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/internal/eval"
	"github.com/agentspec/agentspec/compiler/internal/mirror"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// Name is the file name under which a spec is found.
const Name = "agent.cue"

// MaxSize bounds a spec, a config.cue or a policy.
const MaxSize = 1 << 20

// MaxLockSize bounds a lock.
const MaxLockSize = 4 << 20

// A Spec is a checked spec file.
type Spec struct {
	Path      string          // absolute
	Workspace string          // the real path of the directory that holds it
	Plan      *plan.Plan      // nil if there are errors
	JSON      json.RawMessage // the spec with its defaults filled in; nil if there are errors
	Warnings  diag.List       // the warnings that pinning adds

	Features []plan.DevFeature // as the spec lists them, without those that they depend on
	AgentAt  diag.Field        // where the Plan's agent is named

	mirrored []preset                     // the presets whose rules wait for the lock
	mirrors  map[string]mirror.Mirror     // those that the presets have got, by their names
	own      []diag.Field                 // the presets that have the user's own mirror in place of the lock's
	agent    *agentFields                 // as the spec has it
	bindings map[string]plan.SecretSource // config.cue's sources of secrets, after [Spec.Add]
	read     []string                     // the files beside it whose text is part of the Plan
	revision *revisionSource              // nil for a spec of the work tree

	oneOffVariables []string // sorted
}

// Find returns the path of the nearest agent.cue in dir or above it.
func Find(dir string) (string, error) {
	for at := dir; ; at = filepath.Dir(at) {
		path := filepath.Join(at, Name)
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return path, err
		}
		if at == filepath.Dir(at) {
			return "", advice.About(advice.FindSpec, "", fmt.Errorf("there is no %s here or in any directory above", Name),
				"write one with  agentspec init")
		}
	}
}

// Load compiles the spec at path, which diagnostics name as it is given. Mistakes
// in the spec are diagnostics; the error is for a file that cannot be read.
func Load(ctx context.Context, path string) (*Spec, diag.List, error) {
	data, err := fsutil.ReadRegular(path, MaxSize)
	spec, diags, err := fromBytes(ctx, path, data, err)
	if err != nil {
		return spec, diags, err
	}
	return spec, append(diags, spec.checkRoot()...), nil
}

// fromBytes compiles a spec. It takes the results of reading the file, and explains their error.
func fromBytes(ctx context.Context, path string, data []byte, err error) (*Spec, diag.List, error) {
	spec := &Spec{}
	src := diag.NewSource(path, "")
	switch {
	case errors.Is(err, fsutil.ErrTooLarge):
		return spec, diag.List{src.At(diag.Pos{}, fmt.Sprintf("the spec is larger than %d MiB", MaxSize>>20),
			"keep large data in other files")}, nil
	case errors.Is(err, fsutil.ErrNotRegular):
		return spec, diag.List{src.At(diag.Pos{}, "the spec is not a regular file",
			"put the file itself here: a symlink could lead to one that no reviewer sees")}, nil
	case err != nil:
		return nil, nil, advice.About(advice.SpecPath, "", err, "write a spec with  agentspec init  or name another")
	}
	return Compile(ctx, path, data)
}

// Compile is [Load] for the text that the file at path would have.
func Compile(ctx context.Context, path string, data []byte) (*Spec, diag.List, error) {
	spec := &Spec{Workspace: fsutil.RealPath(filepath.Dir(path))}
	spec.Path = filepath.Join(spec.Workspace, filepath.Base(path))
	src := diag.NewSource(path, string(fsutil.DecodeText(data)))
	var fields specFields
	result, err := eval.Decode(ctx, eval.Spec, src, &fields)
	if err != nil || result.JSON == nil {
		return spec, result.Diagnostics, err
	}
	c := &checker{src: src, diags: result.Diagnostics}
	if result.Presets != nil {
		if err := json.Unmarshal(result.Presets, &c.presets); err != nil {
			return nil, nil, fmt.Errorf("decoding the presets: %w", err)
		}
	}
	p := c.plan(fields)
	if c.diags.Err() == nil {
		spec.Plan = p
		spec.JSON = result.JSON
		spec.Features = p.Setup.Features
		spec.AgentAt = agentField
		spec.agent = fields.Agent
		spec.mirrored = c.mirrored
	}
	return spec, c.diags.Sorted(), nil
}

// Failure places err at the field that led to it.
func (s *Spec) Failure(f diag.Field, doing string, err error) error {
	d := s.Plan.Source.AtValue(f, doing+": "+strings.ReplaceAll(err.Error(), "\n", "; "), "")
	if a, ok := errors.AsType[*advice.Error](err); ok {
		d.Hint = a.Hint
	}
	return diag.List{d}
}
