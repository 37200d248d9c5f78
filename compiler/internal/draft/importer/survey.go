package importer

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"go.yaml.in/yaml/v3"

	"github.com/agentspec/agentspec/internal/base/advice"
)

// A prescan goes ahead of compose-go through the files that a project includes or extends. It sees that each is a small regular
// file of the repository, learns which are private, and points each reference to a file at a copy on the stage.
type prescan struct {
	im     *importer
	in     *interpolator
	stage  stage
	visits int
}

// A scope is what the paths in a Compose file depend on.
type scope struct {
	dir    string
	env    map[string]string
	bases  map[string]string // the copy of each file that has been extended with these variables
	isBase bool              // The file is only extended, so Compose does not follow its includes.
}

func newScope(dir string, env map[string]string) scope {
	return scope{dir: dir, env: env, bases: map[string]string{}}
}

// file returns the text of a Compose file as compose-go is to read it.
func (s *prescan) file(ctx context.Context, at scope, file string) ([]byte, error) {
	s.visits++
	if s.visits > maxFiles {
		return nil, fmt.Errorf("%s includes itself, or more than %d files are included", s.im.shown(file), maxFiles)
	}
	data, err := s.im.readText(file)
	if err != nil {
		return nil, advice.Wrap(err, "name a devcontainer.json or a Compose file that is on this disk; nothing is downloaded")
	}
	data, documents, err := parseYAML(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.im.shown(file), err)
	}
	if !slices.ContainsFunc(documents, func(top map[string]any) bool { return len(top) > 0 }) && s.visits == 1 {
		return nil, fmt.Errorf("%s is empty", s.im.shown(file))
	}
	s.im.notePrivate(ctx, file, documents)

	nodes := parseNodes(data)
	edited := false
	for i, top := range nodes {
		for _, extends := range extendsOf(top) {
			edited = true
			if err := s.extends(ctx, at, extends); err != nil {
				return nil, err
			}
		}
		include := fields(top)["include"]
		if include == nil && documents[i]["include"] != nil {
			return nil, fmt.Errorf("%s: its include cannot be followed where it is written", s.im.shown(file))
		}
		if include != nil {
			edited = true
			if err := s.includes(ctx, at, include); err != nil {
				return nil, err
			}
		}
	}
	if !edited {
		return data, nil
	}
	return encodeNodes(nodes)
}

// extendsOf returns the fields of each extends in a document that names a file.
func extendsOf(top *yaml.Node) (all []map[string]*yaml.Node) {
	for _, section := range []string{"services", "jobs"} {
		services := fields(fields(top)[section])
		for _, name := range slices.Sorted(maps.Keys(services)) {
			if extends := fields(fields(services[name])["extends"]); extends["file"] != nil && extends["file"].Value != "" {
				all = append(all, extends)
			}
		}
	}
	return all
}

func (s *prescan) expand(at scope, written string) string {
	s.in.mapping = types.Mapping(at.env).Resolve
	value, err := s.in.expand(written, false, 0)
	if err != nil {
		return written // No file has that name.
	}
	return value
}

func (s *prescan) paths(at scope, written []string) []string {
	paths := make([]string, len(written))
	for i, name := range written {
		paths[i] = resolve(at.dir, s.expand(at, name))
	}
	return paths
}

// verbatim keeps Compose from finding variables in a path.
func verbatim(path string) string { return strings.ReplaceAll(path, "$", "$$") }

func (s *prescan) extends(ctx context.Context, at scope, extends map[string]*yaml.Node) error {
	name := s.expand(at, extends["file"].Value)
	if s.stage.Accept(name) { // Another service has it by an alias.
		return nil
	}
	base := resolve(at.dir, name)
	var copied string
	var err error
	if s.im.mayRead("extends of "+s.im.shownPath(base), base) {
		copied, err = s.copyBase(ctx, at, base)
	} else {
		copied, err = s.emptyBase(at, base, extends["service"])
	}
	if err != nil {
		return err
	}
	return setNode(extends["file"], verbatim(copied))
}

// copyBase returns the name of the copy of a file that is extended. Two files may extend each other's services.
func (s *prescan) copyBase(ctx context.Context, at scope, base string) (string, error) {
	if copied := at.bases[base]; copied != "" {
		return copied, nil
	}
	copied, err := s.stage.reserve(base)
	if err != nil {
		return "", err
	}
	at.bases[base] = copied
	data, err := s.file(ctx, scope{dir: filepath.Dir(base), env: at.env, bases: at.bases, isBase: true}, base)
	if err != nil && at.isBase {
		return copied, nil // The service that extends it may not be in use. If it is, compose-go misses the copy.
	}
	if err != nil {
		return "", err
	}
	return copied, os.WriteFile(copied, data, 0o600)
}

// emptyBase returns the name of a file that has the service and no settings, in the place of one that is not read.
func (s *prescan) emptyBase(at scope, base string, service *yaml.Node) (string, error) {
	services := map[string]struct{}{}
	if service != nil {
		services[s.expand(at, service.Value)] = struct{}{}
	}
	data, err := yaml.Marshal(map[string]any{"services": services})
	if err != nil {
		return "", err
	}
	return s.stage.add(base, data)
}

func (s *prescan) includes(ctx context.Context, at scope, include *yaml.Node) error {
	var items any
	if err := include.Decode(&items); err != nil {
		return err
	}
	entries := []map[string]any{}
	for _, item := range (settings{values: map[string]any{"include": items}}).list("include") {
		if at.isBase {
			break
		}
		entry := settings{values: map[string]any{"path": item}}
		if long, ok := item.(map[string]any); ok {
			entry.values = long
		}
		staged, err := s.include(ctx, at, entry)
		if err != nil {
			return err
		}
		if staged != nil {
			entries = append(entries, staged)
		}
	}
	return setNode(include, entries)
}

// include returns one entry of an include with every path settled, or nil if it is left out.
func (s *prescan) include(ctx context.Context, at scope, entry settings) (map[string]any, error) {
	files := s.paths(at, entry.texts("path"))
	files = slices.DeleteFunc(files, func(file string) bool { return !s.im.mayRead("include of "+s.im.shownPath(file), file) })
	if len(files) == 0 {
		return nil, nil
	}
	dir := filepath.Dir(files[0])
	if own := s.paths(at, entry.texts("project_directory")); len(own) > 0 {
		dir = own[0]
	}
	envFiles := s.im.projectEnvFiles(dir, s.paths(at, entry.texts("env_file")))
	env, err := s.im.projectEnv(ctx, s.in, at.env, envFiles)
	if err != nil {
		return nil, err
	}
	inner := newScope(dir, env)
	var copies []string
	for _, file := range files {
		data, err := s.file(ctx, inner, file)
		if err != nil {
			return nil, err
		}
		copied, err := s.stage.add(file, data)
		if err != nil {
			return nil, err
		}
		copies = append(copies, verbatim(copied))
	}
	named := []string{os.DevNull} // With none, compose-go would look for a .env by itself.
	for _, file := range envFiles {
		named = append(named, verbatim(file))
	}
	return map[string]any{"path": copies, "project_directory": verbatim(dir), "env_file": named}, nil
}

// notePrivate remembers the variables and build arguments of a Compose file that is the user's own and that the
// repository's files bring in. Their values are kept out of the spec, as those of such an env file are.
func (im *importer) notePrivate(ctx context.Context, file string, documents []map[string]any) {
	if slices.Contains(im.Files, file) || !im.files.private(ctx, file) || im.files.private(ctx, im.Files[0]) {
		return
	}
	for _, top := range documents {
		services, _ := top["services"].(map[string]any)
		for _, service := range objects(slices.Collect(maps.Values(services))) {
			build, _ := service["build"].(map[string]any)
			for _, pair := range slices.Concat(pairs(service["environment"]), pairs(build["args"])) {
				if name, _, set := strings.Cut(pair, "="); set {
					im.files.inComposeFile[name] = file
				}
			}
		}
	}
}
