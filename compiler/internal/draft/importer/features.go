package importer

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/internal/draft"
	"github.com/agentspec/agentspec/internal/base/feature"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// A devFeature is a Dev Container Feature with its options. A local one's id is a path of the host.
type devFeature struct {
	id      string
	options map[string]any
}

const officialFeatures = "ghcr.io/devcontainers/features/"

// featureID spells an id in full: a path from dir, or the short name of the first official Features.
func featureID(dir, id string) string {
	switch {
	case strings.HasPrefix(id, "./"), strings.HasPrefix(id, "../"):
		return resolve(dir, id)
	case !strings.ContainsAny(id, "/:"):
		renamed := map[string]string{"golang": "go", "common": "common-utils", "docker-from-docker": "docker-outside-of-docker"}
		return officialFeatures + cmp.Or(renamed[id], id) + ":1"
	}
	return id
}

// addFeatures lists the Features in the order in which they are installed where no dependency decides.
func (im *importer) addFeatures(dir string, features map[string]any, first []string) {
	for _, id := range slices.Sorted(maps.Keys(features)) {
		f := devFeature{id: featureID(dir, id)}
		switch v := features[id].(type) {
		case map[string]any:
			f.options = v
		case string:
			f.options = map[string]any{"version": v}
		case bool:
			if !v {
				continue
			}
		}
		im.features = append(im.features, f)
	}
	rank := func(f devFeature) uint {
		isSame := func(id string) bool { return feature.Name(featureID(dir, id)) == feature.Name(f.id) }
		return uint(slices.IndexFunc(first, isSame)) // as a uint, the -1 of an unlisted Feature sorts last
	}
	slices.SortStableFunc(im.features, func(a, b devFeature) int { return cmp.Compare(rank(a), rank(b)) })
}

// downloads holds what the most used Features fetch from, besides GitHub and the distribution: presets, and hosts.
var downloads = map[string][]string{
	"node":   {"npm", "nodejs.org"},
	"python": {"pypi", "www.python.org"},
	"go":     {"go", "go.dev", "golang.org", "dl.google.com", "go.googlesource.com"},
	"rust":   {"crates"},
	"ruby":   {"rubygems", "cache.ruby-lang.org"},
	"conda":  {"conda"},
}

func (im *importer) writeFeatures() {
	for _, f := range im.features {
		setting := "Feature " + f.id
		id := f.id
		name := path.Base(feature.Name(f.id))
		if rel, within := im.local(f.id); within {
			id = "./" + rel
		}
		switch {
		case !im.checkLiteral(setting, id):
			continue
		case strings.Contains(id, "://"), filepath.IsAbs(id):
			im.omit(setting, refusal{
				"a Feature comes from a registry or from a folder of the workspace",
				"put it in such a folder, and name that in  setup: features",
			})
			continue
		case installsEngine(f.id):
			im.askForEngine(setting)
			continue
		}
		setup := im.phase("setup")
		field := setup.At("features", id).SetCUE("{}")
		field.Origin = im.shown(setting)
		for _, option := range slices.Sorted(maps.Keys(f.options)) {
			setting := fmt.Sprintf("option %s of %s", option, name)
			value := f.options[option]
			if _, isBool := value.(bool); isBool {
				field.At(option).SetCUE(valueText(value))
			} else if im.checkLiteral(setting, valueText(value)) {
				field.At(option).Set(replacePath(valueText(value), im.root, inside.Workspace)).Origin = setting
			}
		}
		own, _ := im.distribution()
		for _, source := range append([]string{own, "github"}, downloads[name]...) {
			if strings.Contains(source, ".") {
				setup.At("egress", "hosts", source).SetCUE("{}")
			} else {
				setup.At("egress", "presets").Include(draft.Quote(source))
			}
		}
	}
}
