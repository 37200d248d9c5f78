package lock

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/feature"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/fetch/pins"
)

// maxFeatureScript bounds the install.sh of a folder's Feature.
const maxFeatureScript = 64 << 20

// pinFeatures adds to setup what its Features depend on, and puts them all in order.
func (p *pinning) pinFeatures(ctx context.Context) error {
	p.Warnings = nil
	var nodes []feature.Node
	for _, f := range p.Features {
		nodes = append(nodes, feature.Node{DevFeature: f})
	}
	for i := 0; i < len(nodes); i++ {
		f := nodes[i].DevFeature
		pin, err := p.featurePin(ctx, f)
		if err != nil {
			return err
		}
		warnOfFeature(p.Spec, f, pin)
		nodes[i].Digest = pin.Digest
		nodes[i].Env = pin.Env
		nodes[i].Refused = pin.Refused
		nodes[i].After = pin.InstallsAfter
		for _, written := range slices.Sorted(maps.Keys(pin.DependsOn)) {
			need := plan.DevFeature{Options: pin.DependsOn[written], Field: f.Field}
			need.Ref, err = dependencyRef(f, written)
			if err != nil {
				return p.Failure(f.Field, "cannot use "+f.Ref, advice.Wrap(err, "mend its dependsOn"))
			}
			// A Feature that is listed already will do, unless the dependency asks for other options.
			at := slices.IndexFunc(nodes, func(n feature.Node) bool {
				return n.Ref == need.Ref && hasOptions(n.Options, need.Options)
			})
			if at < 0 {
				at = len(nodes)
				nodes = append(nodes, feature.Node{DevFeature: need})
			}
			if len(nodes) > feature.Max {
				return p.Failure(f.Field, "cannot use "+f.Ref,
					advice.Errorf("use fewer", "with their dependencies there are more than %d Features", feature.Max))
			}
			nodes[i].Needs = append(nodes[i].Needs, at)
		}
	}
	ordered, err := feature.Order(nodes)
	if err != nil {
		return p.Failure("setup.Features", "cannot order the Features", err)
	}
	p.Plan.Setup.Features = ordered
	return nil
}

// hasOptions reports whether have sets each of want to the same value.
func hasOptions(have, want map[string]string) bool {
	for name, value := range want {
		if set, ok := have[name]; !ok || set != value {
			return false
		}
	}
	return true
}

func warnOfFeature(s *spec.Spec, f plan.DevFeature, pin feature.Pin) {
	warn := func(at diag.Field, message, hint string) {
		s.Warnings = append(s.Warnings, s.Plan.Source.AtLabel(at, message, hint).AsWarning())
	}
	for _, option := range slices.Sorted(maps.Keys(f.Options)) {
		if slices.Contains(pin.Options, option) {
			continue
		}
		hint := "remove it"
		if guess, ok := text.Nearest(option, pin.Options); ok {
			hint = "did you mean " + guess + "?"
		}
		warn(f.Field.Key(option), fmt.Sprintf("%s has no option %q", f.Ref, option), hint)
	}
	if len(pin.Refused) > 0 {
		warn(f.Field, fmt.Sprintf("%s asks for %s, which it does not get", f.Ref, text.Join(pin.Refused, "and")),
			"it is installed all the same; add a directory that it needs to caches, and a command to prepare")
	}
}

// dependencyRef returns the full reference for a name in the dependsOn of f.
// Only a Feature in the workspace may depend on a folder.
func dependencyRef(f plan.DevFeature, written string) (string, error) {
	dir, local := f.Dir()
	switch {
	case !strings.HasPrefix(written, "."):
		return spec.FeatureRef(written)
	case !local:
		return "", fmt.Errorf("it depends on the folder %q, and is itself from a registry", written)
	case strings.HasPrefix(written, "../"):
		return spec.FeatureRef("./" + path.Join(dir, written))
	}
	// The reference tool starts from the folder of devcontainer.json.
	if before, _, found := strings.Cut("/"+dir, "/.devcontainer/"); found {
		return spec.FeatureRef("./" + path.Join(".", before, ".devcontainer", written))
	}
	return spec.FeatureRef("./" + path.Join(path.Dir(dir), written))
}

// featurePin reads a folder's Feature from beside the spec, and a registry's from the lock or else from the registry.
func (p *pinning) featurePin(ctx context.Context, f plan.DevFeature) (pin feature.Pin, err error) {
	const anew = "write the lock anew with  agentspec lock"
	if dir, local := f.Dir(); local {
		pin, err = p.folderPin(ctx, dir)
		if err != nil {
			return pin, p.Failure(f.Field, "cannot read "+f.Ref, err)
		}
		return pin, nil
	}
	if p.Permit != nil {
		if err := p.Permit(access.Named{Name: f.Ref, Field: f.Field}); err != nil {
			return pin, err
		}
	}
	pin, ok := lookUp(f.Ref, p.next.Features, p.known.Features)
	switch {
	case ok:
		if err := p.confirmFeature(ctx, f, pin); err != nil {
			return pin, p.Failure(f.Field, "cannot use the pin of "+f.Ref, advice.Wrap(err, anew))
		}
	case p.mode == knownOnly:
		return pin, nil
	case p.mode == Frozen:
		return pin, notPinned(p.Spec, f.Field, f.Ref)
	default:
		err := p.pinFrom(ctx, []remote{registryRemote(f.Ref, "", f.Field)}, func(login pins.Login) (err error) {
			pin, err = p.Registries.PinFeature(ctx, f.Ref, login)
			return err
		})
		if err != nil {
			return pin, p.Failure(f.Field, "cannot pin "+f.Ref, advice.Wrap(err, anew))
		}
		if p.Memos != "" {
			p.Memos.add("feature", f.Ref, pinJSON(pin))
		}
	}
	put(&p.next.Features, f.Ref, pin)
	return pin, nil
}

// confirmFeature checks that all of a lock's pin follows from its digest, which is all that a reviewer reads.
func (p *pinning) confirmFeature(ctx context.Context, f plan.DevFeature, pin feature.Pin) error {
	if p.Memos == "" || p.Memos.has("feature", f.Ref, pinJSON(pin)) {
		return nil
	}
	r := registryRemote(f.Ref, pin.Digest, f.Field)
	var actual feature.Pin
	_, err := p.fetch(ctx, []remote{r}, func(login pins.Login) (err error) {
		actual, err = p.Registries.PinFeature(ctx, r.Name+"@"+r.digest, login)
		return err
	})
	if err != nil {
		return err
	}
	if pinJSON(actual) != pinJSON(pin) {
		return fmt.Errorf("what the lock says of %s is not part of it", f.Ref)
	}
	p.Memos.add("feature", f.Ref, pinJSON(pin))
	return nil
}

// pinJSON returns a pin as the lock has it, where an empty list is no different from none.
func pinJSON(pin feature.Pin) string {
	data, _ := json.Marshal(pin) // a Pin always encodes
	return string(data)
}

// folderPin names a folder's Feature by its metadata and its script, so that review and approval see a change to either.
func (p *pinning) folderPin(ctx context.Context, dir string) (feature.Pin, error) {
	if p.mode != knownOnly { // it is the work tree's folder that will be installed
		unreviewed, err := p.Unreviewed(ctx)
		if err != nil {
			return feature.Pin{}, err
		}
		folder := p.TrackedPath(ctx, dir)
		overlaps := func(file string) bool { return folder == "." || file == "." || fsutil.Overlap(file, folder) }
		if i := slices.IndexFunc(unreviewed, overlaps); i >= 0 {
			return feature.Pin{}, advice.Errorf("review the change, and run with the spec of the work tree",
				"%s is not as it is in %s", unreviewed[i], p.Revision())
		}
	}
	metadata, err := p.ReadFile(ctx, path.Join(dir, feature.MetadataFile), feature.MaxMetadata)
	m, err := feature.Decode(metadata, err)
	if err != nil {
		return feature.Pin{}, err
	}
	script, err := p.ReadFile(ctx, path.Join(dir, feature.Script), maxFeatureScript)
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // a missing script is reported when the Feature is installed
		return feature.Pin{}, err
	}
	// git may have checked either out with CRLF.
	return m.Pin(plan.Digest(digest.FromBytes(slices.Concat(fsutil.Text(metadata), []byte{0}, fsutil.Text(script))))), nil
}
