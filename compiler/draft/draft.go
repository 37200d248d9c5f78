// Package draft writes a first spec: from a repository with [ForRepository], or from another format with [Import].
//
// It is apart from package compiler because reading Compose files takes a large library.
package draft

import (
	"context"

	builder "github.com/agentspec/agentspec/compiler/internal/draft"
	"github.com/agentspec/agentspec/compiler/internal/draft/importer"
	"github.com/agentspec/agentspec/compiler/internal/draft/scaffold"
)

// A Draft is the text of a spec that the compiler accepts.
type Draft struct {
	Text []byte
	// Dir is where it belongs: its paths are relative to this.
	Dir string
	// Origin tells the user how it came about, in sentences.
	Origin []string
	// Notes say what was not carried over. Each has one or more lines.
	Notes [][]string
	// InstallsAgent says that it names an agent and an image, to which that is added.
	InstallsAgent bool
}

func newDraft(d *builder.Draft, dir string) Draft {
	out := Draft{Text: d.Bytes(), Dir: dir, InstallsAgent: !d.At("agent").Empty() && !d.At("image").Is("host")}
	for _, note := range d.Notes {
		out.Notes = append(out.Notes, note.Lines())
	}
	return out
}

// A Repository says what to draft a spec for.
type Repository struct {
	Dir   string // the workspace, a real path
	Home  string // the user's, which the spec calls "~"
	Image string // if it is set, nothing is imported and nothing is assumed of its programs
	Agent string // a name, "none", or empty for the first that is installed
	// Variables are as in [Source].
	Variables map[string]string
}

// ForRepository drafts a spec that fits a repository's dev container, Compose file or languages.
func ForRepository(ctx context.Context, r Repository) (Draft, error) {
	var origin []string
	d, err := scaffold.Spec(ctx, scaffold.Options(r), func(sentence string) { origin = append(origin, sentence) })
	if err != nil {
		return Draft{Origin: origin}, err
	}
	out := newDraft(d, r.Dir)
	out.Origin = origin
	return out, nil
}

// A Source says what to import.
type Source struct {
	Files    []string // one devcontainer.json, or Compose files that are merged in order
	Service  string   // the Compose service to work in; empty for the obvious one
	Profiles []string // of Compose, whose services are used too
	// Variables are values for the files' variables. They win over any other, and are written to the spec.
	Variables map[string]string
	SpecDir   string // where the spec will be, if that is known
	Home      string // the user's, which the spec calls "~"
}

// Import drafts a spec from a devcontainer.json or from Compose files.
func Import(ctx context.Context, s Source) (Draft, error) {
	result, err := importer.Import(ctx, importer.Options(s))
	if err != nil {
		return Draft{}, err
	}
	return newDraft(result.Draft, result.Dir), nil
}

// Importable lists the files in dir that [Import] could read, the likeliest first.
func Importable(dir string) []string { return importer.Find(dir) }
