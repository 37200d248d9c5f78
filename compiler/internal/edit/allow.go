// Package edit adds a grant to the text of a spec or of the user's config.cue, or removes one, and leaves the rest of the text as it is.
package edit

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// An Edit is a file's text with a grant in it, which compiles and has not been written yet.
type Edit struct {
	// Was and Rule are the file's rule for the grant's host, before and after. The file may give it more than was asked for.
	Was, Rule egress.Rule

	path string
	data []byte // nil if the file has the grant already
}

// Changes reports whether there is anything to write.
func (e Edit) Changes() bool { return e.data != nil }

// Write replaces the file, or makes it.
func (e Edit) Write() error {
	if !e.Changes() {
		return nil
	}
	mode := fs.FileMode(0o600)
	if info, err := os.Stat(e.path); err == nil {
		mode = info.Mode().Perm()
	}
	if err := os.MkdirAll(filepath.Dir(e.path), 0o700); err != nil {
		return err
	}
	return fsutil.WriteFile(e.path, e.data, mode)
}

// ownRule returns the rule that egress.hosts has for exactly this pattern, or the zero rule.
func ownRule(rules egress.Rules, host egress.Pattern) egress.Rule {
	if i := slices.IndexFunc(rules, func(r egress.Rule) bool { return r.Preset == "" && r.Host == host }); i >= 0 {
		return rules[i]
	}
	return egress.Rule{}
}

// Spec adds a grant to a spec, and returns the spec as it would then be.
func Spec(ctx context.Context, s *spec.Spec, g spec.Grant) (Edit, *spec.Spec, error) {
	e, err := begin(s.Path, s.EgressBlocks()[0], g)
	if err != nil || !e.Changes() {
		return e, s, err
	}
	after, diags, err := spec.Compile(ctx, s.Plan.Source.File, e.data)
	if err != nil {
		return e, nil, err
	}
	if after.Plan == nil {
		return e, nil, byHand(g, diags)
	}
	e.Rule = ownRule(after.Plan.Egress, g.Host)
	return e, after, nil
}

// Config adds a grant to what the config.cue in dir gives to one workspace, and returns the configuration as it would then be.
func Config(ctx context.Context, dir, home, workspace string, g spec.Grant) (Edit, spec.Config, error) {
	config, err := spec.LoadConfig(ctx, dir, home)
	if err != nil {
		return Edit{}, config, err
	}
	block, diags := config.EgressBlock(dir, workspace)
	if err := diags.Err(); err != nil {
		return Edit{}, config, err
	}
	// It may be a symlink into the user's dotfiles, and must stay one.
	e, err := begin(fsutil.RealPath(filepath.Join(dir, spec.ConfigName)), block, g)
	if err != nil || !e.Changes() {
		return e, config, err
	}
	after, err := spec.CompileConfig(ctx, dir, home, e.data)
	if mistakes, ok := errors.AsType[diag.List](err); ok {
		return e, after, byHand(g, mistakes)
	}
	if err != nil {
		return e, after, err
	}
	block, diags = after.EgressBlock(dir, workspace)
	if diags.Err() != nil {
		return e, after, byHand(g, diags)
	}
	e.Rule = ownRule(block.Rules, g.Host)
	return e, after, nil
}

func begin(path string, block spec.EgressBlock, g spec.Grant) (Edit, error) {
	was := ownRule(block.Rules, g.Host)
	e := Edit{Was: was, Rule: was, path: path}
	lines, err := withGrant(block, was, g)
	if err != nil || lines == nil {
		return e, err
	}
	_, e.data, err = Rewrite(path, lines)
	return e, err
}

// Rewrite returns the bytes of a file, which may be absent, and those of some lines with its line breaks and its byte order mark.
func Rewrite(path string, lines []string) (old, data []byte, err error) {
	old, err = fsutil.ReadRegular(path, spec.MaxSize)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	data = []byte(strings.Join(lines, "\n"))
	if bytes.Contains(old, []byte("\r\n")) {
		data = bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n"))
	}
	if bom := []byte("\ufeff"); bytes.HasPrefix(old, bom) {
		data = append(bom, data...)
	}
	return old, data, nil
}

// byHand words the first mistake of an edited text.
func byHand(g spec.Grant, diags diag.List) error {
	d := diags[slices.IndexFunc(diags, func(d diag.Diagnostic) bool { return d.Severity == diag.Error })]
	if g.Preset != "" {
		return advice.Errorf("edit egress.presets by hand; "+d.Hint, "cannot add %s to %s: %s", g.Preset, d.File, d.Message)
	}
	return advice.Errorf("edit egress.hosts by hand; "+d.Hint, "cannot add %s to %s: %s", g.Host, d.File, d.Message)
}
