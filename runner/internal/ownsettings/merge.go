package ownsettings

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/secret"
)

const maxSettings = 1 << 20

// A tree is a file of settings, whose shape only its agent knows.
type tree = map[string]any

// A format reads and writes one kind of file.
type format struct {
	read  func([]byte, any) error
	write func(any) ([]byte, error)
}

var formats = map[string]format{
	".json": {readJSON, json.Marshal},
	".toml": {toml.Unmarshal, toml.Marshal},
	".yml":  {yaml.Unmarshal, yaml.Marshal},
}

// readJSON also takes comments and trailing commas, as several agents do.
func readJSON(data []byte, into any) error {
	standard, err := hujson.Standardize(data)
	if err != nil {
		return err
	}
	return json.Unmarshal(standard, into)
}

// merged returns the user's file without what must stay out, and with the preset's text above it. An error quotes nothing of the file.
func (s Source) merged(setting plan.AgentSetting, preset string) (string, error) {
	source := fsutil.RealPath(filepath.Join(s.Home, setting.Path))
	info, err := os.Stat(source)
	if err != nil {
		return "", err
	}
	if why := s.objection(setting.Path, source, info); why != "" {
		return "", errors.New(why)
	}
	data, err := fsutil.ReadRegular(source, maxSettings)
	if err != nil {
		return "", err
	}
	f := formats[path.Ext(setting.Path)]
	var own, presets tree
	if text := fsutil.DecodeText(data); strings.TrimSpace(string(text)) != "" && f.read(text, &own) != nil {
		return "", errors.New("its syntax is faulty")
	}
	if preset != "" && f.read([]byte(preset), &presets) != nil {
		return "", errors.New("the spec's file of that name cannot be added to")
	}
	kept := s.scrubbed(own, "", setting.Omit)
	both, err := f.write(overlaid(kept, presets))
	return string(both), err
}

// scrubbed returns a tree, whose name is prefix, without the settings that omit names and those that hold a key.
func (s Source) scrubbed(settings tree, prefix string, omit []string) tree {
	kept := tree{}
	for name, value := range settings {
		matches := func(pattern string) bool {
			matched, _ := path.Match(pattern, prefix+name)
			return matched
		}
		if slices.ContainsFunc(omit, matches) {
			continue
		}
		if value, ok := s.scrubbedValue(name, value, prefix+name+".", omit); ok {
			kept[name] = value
		}
	}
	return kept
}

func (s Source) scrubbedValue(name string, value any, prefix string, omit []string) (any, bool) {
	switch v := value.(type) {
	case string:
		return v, !secret.SeemsCredential(name, v) && s.Secrets.BrokeredIn([]byte(v)) == ""
	case tree:
		kept := s.scrubbed(v, prefix, omit)
		return kept, len(kept) > 0 || len(v) == 0
	case map[any]any: // YAML gives this where a name is not a string.
		named := tree{}
		for key, item := range v {
			named[fmt.Sprint(key)] = item
		}
		return s.scrubbedValue(name, named, prefix, omit)
	case []any:
		kept := []any{}
		for _, item := range v {
			// An item is whole or gone: a hook without its command would be an error.
			if clean, ok := s.scrubbedValue(name, item, prefix, omit); ok && reflect.DeepEqual(clean, item) {
				kept = append(kept, item)
			}
		}
		return kept, true
	}
	return value, true
}

// overlaid returns the settings of both trees. Lists are joined, and of any other two values the upper one counts.
func overlaid(below, above tree) tree {
	both := maps.Clone(below)
	for name, value := range above {
		switch upper := value.(type) {
		case tree:
			if lower, ok := below[name].(tree); ok {
				value = overlaid(lower, upper)
			}
		case []any:
			if lower, ok := below[name].([]any); ok {
				value = slices.Concat(lower, upper)
			}
		}
		both[name] = value
	}
	return both
}
