package compiler

import (
	"context"
	"path/filepath"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/internal/edit"
	"github.com/agentspec/agentspec/compiler/internal/eval"
	"github.com/agentspec/agentspec/compiler/internal/spec"
)

// A Grant is what the user names to allow: a preset, or a port of a host, or some requests to that port.
type Grant struct {
	// Text is as it was typed, less a URL's query.
	Text string
	// Preset is empty if Host is set.
	Preset string
	Host   egress.Pattern
	Port   uint16
	// Requests are those that read a URL. With none, any traffic is allowed.
	Requests []egress.Request
}

// ParseGrant reads the name of a preset, HOST, HOST:PORT, SCHEME://HOST[:PORT], or a URL with a path, which may then be read.
func ParseGrant(text string) (Grant, error) {
	g, err := edit.ParseGrant(text)
	return Grant(g), err
}

// An Edit is a file with a grant inserted. It compiles, and is not written until [Edit.Write].
type Edit struct {
	// File names it. It is empty if the file has the grant already.
	File string
	// After is the spec as it would then be.
	After *Spec
	// Was and Rule are the file's rule for the grant's host, before and after. The file may give the host more
	// than the grant names, such as an address. Both are zero for a preset.
	Was, Rule egress.Rule

	edit edit.Edit
}

func editOf(e edit.Edit, file string, after *Spec) *Edit {
	if !e.Changes() {
		file = ""
	}
	return &Edit{File: file, After: after, Was: e.Was, Rule: e.Rule, edit: e}
}

// Write replaces the file.
func (e *Edit) Write() error { return e.edit.Write() }

// EditSpec adds a grant to the spec's egress.
func (s *Spec) EditSpec(ctx context.Context, g Grant) (*Edit, error) {
	e, after, err := edit.Spec(ctx, s.file, spec.Grant(g))
	if err != nil {
		return nil, err
	}
	return editOf(e, s.Plan().Source.File, &Spec{file: after, dirs: s.dirs}), nil
}

// EditConfig adds a grant to what the user's config.cue gives to the spec's directory. After is as from [Spec.Personalize].
func (s *Spec) EditConfig(ctx context.Context, g Grant, how Fetching) (*Edit, error) {
	if how.Registries == nil {
		return nil, errNoRegistries
	}
	e, config, err := edit.Config(eval.WithMemos(ctx, s.dirs), s.dirs.Config, s.dirs.Home, s.Workspace(), spec.Grant(g))
	if err != nil {
		return nil, err
	}
	after, err := s.personalize(ctx, spec.Personal{Config: config}, how)
	if err != nil {
		return nil, err
	}
	return editOf(e, filepath.Join(s.dirs.Config, spec.ConfigName), after), nil
}
