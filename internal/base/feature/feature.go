// Package feature knows Dev Container Features: what their metadata says, in
// which order they are installed, and with which variables. It fetches and runs nothing.
//
// See https://containers.dev/implementors/features/.
package feature

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/jsonc"
)

// The files of a Feature.
const (
	MetadataFile = "devcontainer-feature.json"
	Script       = "install.sh"
)

// MaxMetadata bounds a MetadataFile.
const MaxMetadata = 1 << 20

// A Value is the value of an option. A script gets a number or a truth value as text.
type Value string

// UnmarshalJSON reads a string, a number, true or false.
func (v *Value) UnmarshalJSON(data []byte) error {
	s := strings.TrimPrefix(string(data), "null")
	_ = json.Unmarshal(data, &s) // A value that is no string keeps its own text.
	*v = Value(s)
	return nil
}

// Options holds values by the names of their options.
type Options map[string]string

// UnmarshalJSON reads an object of values, or a string that stands for the version.
func (o *Options) UnmarshalJSON(data []byte) error {
	var version string
	*o = Options{}
	if json.Unmarshal(data, &version) == nil && version != "" {
		(*o)["version"] = version
		return nil
	}
	var values map[string]Value
	err := json.Unmarshal(data, &values)
	for name, value := range values {
		(*o)[name] = string(value)
	}
	return err
}

// assignments is a JSON object as NAME=VALUE, in its own order, since a value may refer to an earlier one.
type assignments []string

func (a *assignments) UnmarshalJSON(data []byte) error {
	var values map[string]Value
	if err := json.Unmarshal(data, &values); err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	for _, err := decoder.Token(); err == nil && decoder.More(); err = decoder.Decode(new(Value)) {
		name, _ := decoder.Token() // The object has been decoded once, so this cannot fail.
		*a = append(*a, fmt.Sprintf("%s=%s", name, values[fmt.Sprint(name)]))
	}
	return nil
}

// Metadata is a devcontainer-feature.json.
type Metadata struct {
	Version       string
	Options       map[string]struct{ Default Value }
	ContainerEnv  assignments
	DependsOn     map[string]Options
	InstallsAfter []string

	Privileged          bool
	CapAdd, SecurityOpt []string
	Mounts              []any
	Entrypoint          string

	OnCreateCommand, UpdateContentCommand, PostCreateCommand, PostStartCommand, PostAttachCommand any
}

// Read returns the metadata of the Feature in dir, which cannot lead out of root.
func Read(root, dir string) (Metadata, error) {
	return Decode(fsutil.ReadWithin(root, path.Join(dir, MetadataFile), MaxMetadata))
}

// Decode parses a MetadataFile. It takes both results of reading that file, so that it can explain a failure to read.
func Decode(data []byte, err error) (Metadata, error) {
	var m Metadata
	if err != nil {
		return m, advice.Wrap(err, "a Feature is a folder with "+MetadataFile+" and "+Script)
	}
	if err := jsonc.Unmarshal(data, &m); err != nil {
		return m, advice.Errorf("see https://containers.dev/implementors/features/", "%s: %w", MetadataFile, err)
	}
	return m, nil
}

// A Pin is all that compiling a spec needs to know of a Feature, so that a lock makes it possible offline.
type Pin struct {
	Digest        plan.Digest        `json:"digest"`
	Version       string             `json:"version,omitempty"`
	DependsOn     map[string]Options `json:"dependsOn,omitempty"`
	InstallsAfter []string           `json:"installsAfter,omitempty"`
	Options       []string           `json:"options,omitempty"` // These are the names of the options.
	Env           []string           `json:"env,omitempty"`
	Refused       []string           `json:"refused,omitempty"`
}

// Pin sums up the Feature that has this digest.
func (m Metadata) Pin(d plan.Digest) Pin {
	p := Pin{
		Digest:        d,
		Version:       m.Version,
		InstallsAfter: slices.Concat(m.InstallsAfter),
		Options:       slices.Sorted(maps.Keys(m.Options)),
		Env:           m.ContainerEnv,
		Refused:       m.refused(),
	}
	if len(m.DependsOn) > 0 {
		p.DependsOn = m.DependsOn
	}
	return p
}

// refused words what the Feature asks of its container, beyond being installed.
func (m Metadata) refused() (asks []string) {
	if m.Privileged {
		asks = append(asks, "privileged mode")
	}
	for _, capability := range m.CapAdd {
		asks = append(asks, "the capability "+capability)
	}
	for _, option := range m.SecurityOpt {
		asks = append(asks, "the security option "+option)
	}
	for _, mount := range m.Mounts {
		if o, ok := mount.(map[string]any); ok {
			mount = fmt.Sprintf("of %v at %v", cmp.Or[any](o["source"], "a volume"), o["target"])
		}
		asks = append(asks, fmt.Sprintf("a mount %v", mount))
	}
	if m.Entrypoint != "" {
		asks = append(asks, "the entrypoint "+m.Entrypoint)
	}
	names := []string{"onCreate", "updateContent", "postCreate", "postStart", "postAttach"}
	commands := []any{m.OnCreateCommand, m.UpdateContentCommand, m.PostCreateCommand, m.PostStartCommand, m.PostAttachCommand}
	for i, command := range commands {
		if written, _ := json.Marshal(command); command != nil && len(written) > len(`""`) {
			asks = append(asks, fmt.Sprintf("the %sCommand %s", names[i], written))
		}
	}
	return asks
}

var (
	notInName  = regexp.MustCompile(`\W`)
	badLeading = regexp.MustCompile(`^[\d_]+`)
)

// Variables returns what the script is told of its options: the given ones, and the defaults of the rest.
func (m Metadata) Variables(given map[string]string) map[string]string {
	variable := func(option string) string {
		return strings.ToUpper(badLeading.ReplaceAllString(notInName.ReplaceAllString(option, "_"), "_"))
	}
	env := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(m.Options)) {
		env[variable(name)] = string(m.Options[name].Default)
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		env[variable(name)] = given[name]
	}
	return env
}

// Name returns a Feature's name without its version.
func Name(ref string) string {
	ref, _, _ = strings.Cut(ref, "@")
	dir, name := path.Split(ref)
	name, _, _ = strings.Cut(name, ":")
	return strings.ToLower(dir + name)
}
