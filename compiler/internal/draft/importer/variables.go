package importer

import (
	"path"
	"path/filepath"
	"strings"

	"github.com/agentspec/agentspec/internal/base/lazy"
)

var devcontainerVariable = lazy.Regexp(`\$\{(.*?)\}`)

// substitute replaces each ${KIND:NAME:DEFAULT} for which by has a text. A default may hold colons.
func substitute(s string, by func(kind, name string, fallback *string) (string, bool)) string {
	return devcontainerVariable().ReplaceAllStringFunc(s, func(whole string) string {
		kind, rest, _ := strings.Cut(whole[2:len(whole)-1], ":")
		name, value, hasDefault := strings.Cut(rest, ":")
		var fallback *string
		if hasDefault {
			fallback = &value
		}
		if replacement, ok := by(kind, name, fallback); ok {
			return replacement
		}
		return whole // a shell's, perhaps
	})
}

// substituteAll replaces, in all of a devcontainer.json, the variables that are known before the container is.
func (im *importer) substituteAll(values map[string]any, folder string) {
	inContainer := path.Join("/workspaces", filepath.Base(folder))
	by := func(kind, name string, fallback *string) (string, bool) {
		if value, given := im.Variables[name]; given && (kind == "localEnv" || kind == "env" || kind == "templateOption") {
			return value, true
		}
		switch kind {
		case "localEnv", "env":
			if fallback == nil || *fallback == "" {
				return reference{kind: onHost, name: name}.String(), name != ""
			}
			im.noteDefault(name)
			return *fallback, true
		case "templateOption":
			return reference{kind: placeholder, name: name}.String(), true
		}
		value, ok := map[string]string{
			"localWorkspaceFolder": folder, "localWorkspaceFolderBasename": filepath.Base(folder),
			"containerWorkspaceFolder": inContainer, "containerWorkspaceFolderBasename": path.Base(inContainer),
			"devcontainerId": "agentspec",
		}[kind]
		return value, ok
	}
	if own, ok := values["workspaceFolder"].(string); ok {
		inContainer = substitute(own, by)
	}
	var walk func(any) any
	walk = func(value any) any {
		switch v := value.(type) {
		case string:
			return substitute(v, by)
		case []any:
			for i := range v {
				v[i] = walk(v[i])
			}
		case map[string]any:
			for name, item := range (settings{values: v}).all() {
				if name != "customizations" {
					v[name] = walk(item)
				}
			}
		}
		return value
	}
	walk(values)
}

// substituteContainerEnv replaces ${containerEnv:NAME} by what the container sets so far, or else by a reference to the image's.
func (im *importer) substituteContainerEnv(s string) string {
	return substitute(s, func(kind, name string, fallback *string) (string, bool) {
		value, set := im.lookupEnv(name)
		switch {
		case set:
		case fallback != nil && name != "PATH":
			value = *fallback
		default:
			value = reference{kind: inImage, name: name}.String()
		}
		return value, kind == "containerEnv"
	})
}
