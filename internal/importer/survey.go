package importer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"go.yaml.in/yaml/v3"

	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/fsutil"
)

// survey returns a Compose file's text. It goes ahead of compose-go through the files that this one
// includes or extends, to see that each is a small regular file and which env files are private.
func (im *importer) survey(ctx context.Context, in *interpolator, env map[string]string, dir, file string, visits *int) ([]byte, error) {
	if *visits++; *visits > maxFiles {
		return nil, fmt.Errorf("%s includes itself, or more than %d files are included", im.shown(file), maxFiles)
	}
	data, err := readText(file)
	if err != nil {
		return nil, advice.Wrap(err, "name a devcontainer.json or a Compose file that is on this disk; nothing is downloaded")
	}
	data, documents, err := parseYAML(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", im.shown(file), err)
	}
	if !slices.ContainsFunc(documents, func(top map[string]any) bool { return len(top) > 0 }) && *visits == 1 {
		return nil, fmt.Errorf("%s is empty", im.shown(file))
	}
	im.notePrivate(ctx, file, documents)
	for _, top := range documents {
		if err := im.surveyDocument(ctx, in, env, dir, settings{values: top}, visits); err != nil {
			return nil, err
		}
	}
	return data, nil
}

func (im *importer) surveyDocument(ctx context.Context, in *interpolator, env map[string]string, dir string, top settings, visits *int) error {
	paths := func(dir string, names []string) []string {
		for i, name := range names {
			in.mapping = types.Mapping(env).Resolve
			name, _ = in.expand(name, false, 0) // compose-go reports what is wrong with it
			names[i] = resolve(dir, name)
		}
		return names
	}
	for _, service := range top.object("services").all() {
		service, _ := service.(map[string]any)
		extends, _ := service["extends"].(map[string]any)
		for _, base := range paths(dir, settings{values: extends}.texts("file")) {
			data, err := readText(base)
			if err != nil {
				return err
			}
			_, documents, _ := parseYAML(data) // compose-go reports what is wrong with it
			im.notePrivate(ctx, base, documents)
		}
	}
	for _, item := range top.list("include") {
		entry := settings{values: map[string]any{"path": item}}
		if long, ok := item.(map[string]any); ok {
			entry.values = long
		}
		included, own := paths(dir, entry.texts("path")), paths(dir, entry.texts("project_directory"))
		if len(included) == 0 {
			continue
		}
		own = append(own, filepath.Dir(included[0]))
		inner, err := im.projectEnv(ctx, in, env, own[0], paths(dir, entry.texts("env_file")))
		for i := 0; i < len(included) && err == nil; i++ {
			_, err = im.survey(ctx, in, inner, own[0], included[i], visits)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// notePrivate remembers the variables and build arguments of a Compose file that is the user's own and that the
// repository's files bring in. Their values are kept out of the spec, as those of such an env file are.
func (im *importer) notePrivate(ctx context.Context, file string, documents []map[string]any) {
	if slices.Contains(im.Files, file) || !im.files.private(ctx, file) || im.files.private(ctx, im.Files[0]) {
		return
	}
	if im.files.scratch != "" && !fsutil.Within(file, im.files.top) { // no repository says where the project ends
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

var indentation = regexp.MustCompile(`(?m)^[ \t]*\t`)

// parseYAML reads a file's documents. YAML forbids tabs for indentation, so if need be they become the widest that makes sense.
func parseYAML(data []byte) ([]byte, []map[string]any, error) {
	var first error
	for _, width := range []int{0, 8, 4, 2} {
		spaced := data
		if width > 0 {
			spaced = indentation.ReplaceAllFunc(data, func(tabs []byte) []byte {
				return bytes.ReplaceAll(tabs, []byte("\t"), bytes.Repeat([]byte(" "), width))
			})
		}
		var documents []map[string]any
		var err error
		for decoder := yaml.NewDecoder(bytes.NewReader(spaced)); err == nil; {
			documents = append(documents, nil)
			err = decoder.Decode(&documents[len(documents)-1])
		}
		if errors.Is(err, io.EOF) {
			return spaced, documents, nil
		}
		first = cmp.Or(first, err)
	}
	if tab := indentation.FindIndex(data); strings.Contains(first.Error(), "into map[string]interface") {
		first = errors.New("it is neither a Compose file nor a devcontainer.json")
	} else if tab != nil {
		first = advice.Errorf("indent with spaces", "%w; line %d is indented by a tab", first, 1+bytes.Count(data[:tab[0]], []byte("\n")))
	}
	return nil, nil, first
}
