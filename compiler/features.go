package compiler

import (
	"cmp"
	"context"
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
	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/feature"
	"github.com/agentspec/agentspec/internal/image"
	"github.com/agentspec/agentspec/internal/text"
)

// features reads those that the spec lists, in its order.
func (c *checker) features(base diag.Field, in map[string]map[string]feature.Value) (list []plan.DevFeature) {
	if len(in) > feature.Max {
		c.report(c.src.AtLabel(base, fmt.Sprintf("there are more than %d Features", feature.Max), "remove those that the agent does not need"))
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(in)) {
		f := plan.DevFeature{Options: map[string]string{}, Field: base.Key(key)}
		var err error
		if f.Ref, err = featureRef(key); err != nil {
			c.report(c.src.AtLabel(f.Field, err.Error(), `write one such as "ghcr.io/devcontainers/features/node:1", or "./features/tools" for a folder of the workspace`))
		}
		for option, value := range in[key] {
			f.Options[option] = string(value)
			c.argument(f.Field.Key(option), option+string(value))
		}
		list = append(list, f)
	}
	slices.SortStableFunc(list, func(a, b plan.DevFeature) int {
		at, bt := c.src.Place(a.Field).Label, c.src.Place(b.Field).Label
		return cmp.Or(at.Line-bt.Line, at.Column-bt.Column)
	})
	return list
}

// featureRef spells the name of a Feature in full.
func featureRef(s string) (string, error) {
	if strings.HasPrefix(s, "./") && filepath.IsLocal(s) && !strings.ContainsFunc(s, unicode.IsControl) {
		return "./" + path.Clean(s), nil
	}
	ref, err := name.ParseReference(strings.ToLower(s), name.WithDefaultRegistry(""))
	if err != nil || ref.Context().RegistryStr() == "" || strings.HasPrefix(s, ".") || strings.Contains(s, "://") {
		return "", fmt.Errorf("%q is not the name of a Feature", s)
	}
	return ref.Name(), nil
}

// pinFeatures adds to setup what its Features depend on, and puts them all in order. It reports whether it asked a registry.
func (s *Spec) pinFeatures(ctx context.Context, mode PinMode, known lockFile, lock *lockFile) (fetched bool, err error) {
	var nodes []feature.Node
	if s.Warnings = nil; s.features == nil {
		s.features = s.Plan.Setup.Features
	}
	for _, f := range s.features {
		nodes = append(nodes, feature.Node{DevFeature: f})
	}
	for i := 0; i < len(nodes); i++ {
		f := nodes[i].DevFeature
		pin, asked, err := s.featurePin(ctx, mode, f, known, lock)
		if fetched = fetched || asked; err != nil {
			return false, err
		}
		for _, option := range slices.Sorted(maps.Keys(f.Options)) {
			if guess, near := text.Nearest(option, pin.Options); !slices.Contains(pin.Options, option) {
				hint := map[bool]string{false: "remove it", true: "did you mean " + guess + "?"}[near]
				s.Warnings = append(s.Warnings, s.Plan.Source.AtLabel(f.Field.Key(option), fmt.Sprintf("%s has no option %q", f.Ref, option), hint).AsWarning())
			}
		}
		if len(pin.Refused) > 0 {
			s.Warnings = append(s.Warnings, s.Plan.Source.AtLabel(f.Field, fmt.Sprintf("%s asks for %s, which it does not get", f.Ref, text.Join(pin.Refused, "and")),
				"it is installed all the same; add a directory that it needs to caches, and a command to prepare").AsWarning())
		}
		nodes[i].Digest, nodes[i].Env, nodes[i].Refused, nodes[i].After = pin.Digest, pin.Env, pin.Refused, pin.InstallsAfter
		for _, written := range slices.Sorted(maps.Keys(pin.DependsOn)) {
			need := plan.DevFeature{Options: pin.DependsOn[written], Field: f.Field}
			if need.Ref, err = dependencyRef(f, written); err != nil {
				return false, s.failure(f.Field, "cannot use "+f.Ref, advice.Wrap(err, "mend its dependsOn"))
			}
			// One that is there already will do, unless the dependency asks for other options.
			at := slices.IndexFunc(nodes, func(n feature.Node) bool {
				both := maps.Clone(n.Options)
				if both == nil {
					both = map[string]string{}
				}
				maps.Copy(both, need.Options)
				return n.Ref == need.Ref && maps.Equal(both, n.Options)
			})
			if at < 0 {
				at, nodes = len(nodes), append(nodes, feature.Node{DevFeature: need})
			}
			if nodes[i].Needs = append(nodes[i].Needs, at); len(nodes) > feature.Max {
				return false, s.failure(f.Field, "cannot use "+f.Ref, advice.Errorf("use fewer", "with their dependencies there are more than %d Features", feature.Max))
			}
		}
	}
	ordered, err := feature.Order(nodes)
	if err != nil {
		return false, s.failure("setup.features", "cannot order the Features", err)
	}
	s.Plan.Setup.Features = ordered
	return fetched, nil
}

// dependencyRef spells in full a name in the dependsOn of f. A folder is one beside f's own, which only the workspace's Features have.
func dependencyRef(f plan.DevFeature, written string) (string, error) {
	dir, local := f.Dir()
	switch {
	case !strings.HasPrefix(written, "."):
		return featureRef(written)
	case !local:
		return "", fmt.Errorf("it depends on the folder %q, and is itself from a registry", written)
	case strings.HasPrefix(written, "../"):
		return featureRef("./" + path.Join(dir, written))
	}
	// The reference tool starts from the folder of devcontainer.json.
	if before, _, found := strings.Cut("/"+dir, "/.devcontainer/"); found {
		return featureRef("./" + path.Join(".", before, ".devcontainer", written))
	}
	return featureRef("./" + path.Join(path.Dir(dir), written))
}

// featurePin reads a folder's Feature from the workspace, and a registry's from the lock or else from the registry.
func (s *Spec) featurePin(ctx context.Context, mode PinMode, f plan.DevFeature, known lockFile, lock *lockFile) (pin feature.Pin, fetched bool, err error) {
	if dir, local := f.Dir(); local {
		m, err := feature.Read(s.Workspace, dir)
		if err != nil {
			return pin, false, s.failure(f.Field, "cannot read "+f.Ref, err)
		}
		return m.Pin(""), false, nil
	}
	pin, ok := lock.Features[f.Ref]
	if !ok {
		pin, ok = known.Features[f.Ref]
	}
	switch {
	case ok:
		err = image.CheckDigest(f.Ref, pin.Digest)
	case mode == pinKnown:
		return pin, false, nil
	case mode == PinFrozen:
		return pin, false, s.notPinned(f.Field, f.Ref)
	default:
		pin, err = image.ResolveFeature(ctx, f.Ref)
	}
	if err != nil {
		return pin, false, s.failure(f.Field, "cannot pin "+f.Ref, advice.Wrap(err, "write the lock anew with  agentspec lock"))
	}
	if lock.Features == nil {
		lock.Features = map[string]feature.Pin{}
	}
	lock.Features[f.Ref] = pin
	return pin, !ok, nil
}
