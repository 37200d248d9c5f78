// Package specfile turns agent.cue, its lock and the user's config.cue into a [plan.Plan].
//
// [Load] reads and checks a spec, offline. [Spec.Pin] then fills in what agent.lock
// says, [Spec.With] adds the user's own grants, and [Spec.ResolveMounts] checks the
// mounts against this host. A spec and its lock are not trusted.
package specfile

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/eval"
)

// Name is that under which a spec is found.
const Name = "agent.cue"

// MaxSize bounds a spec, a config.cue or a policy.
const MaxSize = 1 << 20

// A Spec is a checked spec file.
type Spec struct {
	Path      string          // absolute
	Workspace string          // the real path of the directory that holds it
	Plan      *plan.Plan      // nil if there are errors
	JSON      json.RawMessage // the spec with its defaults filled in; nil if there are errors
	Warnings  diag.List       // those that [Spec.Pin] adds

	features []plan.DevFeature            // as the spec lists them
	mirrored []preset                     // whose rules wait for the lock
	agent    *agentFields                 // as the spec has it
	agentAt  diag.Field                   // where the Plan's agent is named
	bindings map[string]plan.SecretSource // those of config.cue, after [Spec.With]
	read     []string                     // the files beside it whose text is part of the Plan
	past     *past                        // nil for a spec of the work tree
}

// Find returns the path of the nearest agent.cue in dir or above it.
func Find(dir string) (string, error) {
	for at := dir; ; at = filepath.Dir(at) {
		path := filepath.Join(at, Name)
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return path, err
		}
		if at == filepath.Dir(at) {
			return "", advice.Errorf("write one with  agentspec init  or name one with -f", "there is no %s here or in any directory above", Name)
		}
	}
}

// Load compiles the spec at path, which diagnostics name as it is given. Mistakes
// in the spec are diagnostics; the error is for a file that cannot be read.
func Load(ctx context.Context, path string) (*Spec, diag.List, error) {
	data, err := fsutil.ReadRegular(path, MaxSize)
	return fromBytes(ctx, path, data, err)
}

// fromBytes goes on from the result of reading a spec.
func fromBytes(ctx context.Context, path string, data []byte, err error) (*Spec, diag.List, error) {
	spec, src := &Spec{}, diag.NewSource(path, "")
	switch {
	case errors.Is(err, fsutil.ErrTooLarge):
		return spec, diag.List{src.At(diag.Pos{}, fmt.Sprintf("the spec is larger than %d MiB", MaxSize>>20), "keep large data in other files")}, nil
	case errors.Is(err, fsutil.ErrNotRegular):
		return spec, diag.List{src.At(diag.Pos{}, "the spec is not a regular file", "put the file itself here: a symlink could lead to one that no reviewer sees")}, nil
	case err != nil:
		return nil, nil, advice.Wrap(err, "write a spec with  agentspec init  or name another with -f")
	}
	return compile(ctx, path, data)
}

func compile(ctx context.Context, path string, data []byte) (*Spec, diag.List, error) {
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
	if p := c.plan(fields); c.diags.Err() == nil {
		spec.Plan, spec.JSON, spec.mirrored = p, result.JSON, c.mirrored
		spec.agent, spec.agentAt, spec.features = fields.Agent, agentField, p.Setup.Features
	}
	return spec, c.diags.Sorted(), nil
}
