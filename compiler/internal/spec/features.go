package spec

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/feature"
)

// features reads the Features that the spec lists, in the order in which they are written.
func (c *checker) features(base diag.Field, in map[string]map[string]feature.Value) (list []plan.DevFeature) {
	if len(in) > feature.Max {
		c.report(c.src.AtLabel(base, fmt.Sprintf("there are more than %d Features", feature.Max),
			"remove those that the agent does not need"))
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(in)) {
		f := plan.DevFeature{Options: map[string]string{}, Field: base.Key(key)}
		var err error
		f.Ref, err = FeatureRef(key)
		if err != nil {
			c.report(c.src.AtLabel(f.Field, err.Error(),
				`write one such as "ghcr.io/devcontainers/features/node:1", or "./features/tools" for a folder of the workspace`))
		}
		for option, value := range in[key] {
			f.Options[option] = string(value)
			c.argument(f.Field.Key(option), option+string(value))
		}
		list = append(list, f)
	}
	slices.SortStableFunc(list, func(a, b plan.DevFeature) int {
		at := c.src.Place(a.Field).Label
		bt := c.src.Place(b.Field).Label
		return cmp.Or(at.Line-bt.Line, at.Column-bt.Column)
	})
	return list
}

// FeatureRef spells the name of a Feature in full.
func FeatureRef(s string) (string, error) {
	if strings.HasPrefix(s, "./") && filepath.IsLocal(s) && !strings.ContainsFunc(s, unicode.IsControl) {
		return "./" + path.Clean(s), nil
	}
	ref, err := name.ParseReference(strings.ToLower(s), name.WithDefaultRegistry(""))
	if err != nil || ref.Context().RegistryStr() == "" || strings.HasPrefix(s, ".") || strings.Contains(s, "://") {
		return "", fmt.Errorf("%q is not the name of a Feature", s)
	}
	return ref.Name(), nil
}
