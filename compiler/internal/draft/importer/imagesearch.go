package importer

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/agentspec/agentspec/compiler/internal/draft"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/imagename"
	"github.com/agentspec/agentspec/internal/base/lazy"
)

// These bound the search for images.
const (
	maxSearchedFiles = 10_000
	maxSearchedBytes = 64 << 20
	maxSearchTime    = 20 * time.Second
	maxUnknownNames  = 16 // Further images whose names are not known get no note.
)

var (
	composeFile  = lazy.Regexp(`(?i)compose[^/]*\.ya?ml$`)
	sourceFile   = lazy.Regexp(`\.(go|java|kts?|scala|groovy|[cm]?[jt]sx?|py|rb|rs|cs|fs|php)$`)
	testFile     = lazy.Regexp(`(?i)test|spec|e2e|integration`)
	vendoredFile = lazy.Regexp(`(^|/)(vendor|node_modules|third_party)/`)
)

// A foundImage is the full name of an image, with the first file that has it.
type foundImage struct{ name, file string }

// An imageSearch collects the images that a workspace's files name.
type imageSearch struct {
	im      *importer
	files   map[string]string // the first file that names each image
	unknown int               // how many names could not be told
}

// findImages returns, by name, the images of the workspace's Compose files and of its calls to Testcontainers.
// It reads no file that git ignores, and follows no symlink.
func (im *importer) findImages(ctx context.Context) (found []foundImage) {
	ctx, cancel := context.WithTimeout(ctx, maxSearchTime)
	defer cancel()
	s := &imageSearch{im: im, files: map[string]string{}}
	if err := s.run(ctx); err != nil {
		im.omit("the rest of the search for images", refusal{err.Error(), "add what it missed to  containers: images"})
	}
	for _, name := range slices.Sorted(maps.Keys(s.files)) {
		found = append(found, foundImage{name, s.files[name]})
	}
	return found
}

func (s *imageSearch) run(ctx context.Context) error {
	names, err := s.candidates(ctx)
	if err != nil {
		return err
	}
	size := 0
	for i, name := range names {
		if i == maxSearchedFiles || size > maxSearchedBytes || ctx.Err() != nil {
			return fmt.Errorf("it stops after %d files, %d MiB or %v", maxSearchedFiles, maxSearchedBytes>>20, maxSearchTime)
		}
		file := filepath.Join(s.im.root, name)
		if fsutil.RealPath(file) != file {
			continue
		}
		data, err := s.im.readText(file)
		if err != nil {
			continue // No setting names the file, so it need not be readable.
		}
		size += len(data)
		if composeFile().MatchString(name) {
			s.addAll(name, s.composeImages(ctx, file, data))
		} else if bytes.Contains(bytes.ToLower(data), []byte("testcontainers")) {
			s.addAll(name, testcontainersImages(string(data)))
		}
	}
	return nil
}

// candidates lists the files that may name an image, relative to the workspace and the likeliest first.
// The files that are being imported are not among them, since their containers are the spec's services.
func (s *imageSearch) candidates(ctx context.Context) (names []string, err error) {
	im := s.im
	listed, err := im.files.git.List(ctx,
		"ls-files", "-z", "--full-name", "--cached", "--others", "--exclude-standard", "--", ":(literal)"+im.root)
	if err != nil {
		return nil, fmt.Errorf("git could not list the files: %w", err)
	}
	var compose, tests, others []string
	for _, fromTop := range listed {
		file := filepath.Join(im.files.top, fromTop)
		name, within := im.local(file)
		switch {
		case !within, vendoredFile().MatchString(name), slices.Contains(im.read, file):
		case composeFile().MatchString(name):
			compose = append(compose, name)
		case !sourceFile().MatchString(name):
		case testFile().MatchString(name):
			tests = append(tests, name)
		default:
			others = append(others, name)
		}
	}
	return slices.Concat(compose, tests, others), nil
}

// addAll takes the names that a file has. A name is never a pattern, so a repository cannot ask for a wildcard.
func (s *imageSearch) addAll(file string, names []string) {
	for _, name := range names {
		if full, ok := exactPattern(name); ok {
			s.files[full] = cmp.Or(s.files[full], file)
			continue
		}
		s.unknown++
		if s.unknown <= maxUnknownNames {
			s.im.omit("image "+name+" in "+file, unknownName)
		}
	}
}

// exactPattern returns the pattern that allows one image alone, if name is that of an image.
func exactPattern(name string) (_ string, ok bool) {
	full, err := imagename.Full(name)
	if err != nil {
		return "", false
	}
	pattern, wrong := imagename.ParsePattern(full)
	return pattern, wrong == nil
}

// composeImages returns the images that a Compose file would pull. The file may be only a part of a project.
func (s *imageSearch) composeImages(ctx context.Context, file string, data []byte) (names []string) {
	_, documents, err := parseYAML(data)
	if err != nil {
		return nil
	}
	in := s.interpolatorFor(ctx, filepath.Dir(file))
	for _, top := range documents {
		services, _ := top["services"].(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(services)) {
			service, _ := services[name].(map[string]any)
			written, _ := service["image"].(string)
			if written == "" || service["build"] != nil {
				continue
			}
			expanded, err := in.expand(written, false, 0)
			if err != nil {
				expanded = written
			}
			names = append(names, withoutDefaultMarks(expanded))
		}
	}
	return names
}

// interpolatorFor returns an interpolator with the variables of the .env in dir, or else of its example.
// What it would note of those files is dropped, since they are not being imported.
func (s *imageSearch) interpolatorFor(ctx context.Context, dir string) *interpolator {
	quiet := *s.im
	quiet.d = &draft.Draft{}
	files := quiet.projectEnvFiles(dir, nil)
	if example := quiet.exampleOf(ctx, filepath.Join(dir, ".env")); len(files) == 0 && example != "" {
		files = []string{example}
	}
	given := map[string]string{}
	maps.Copy(given, quiet.Variables)
	in := &interpolator{knownValues: map[variable]bool{}}
	env, _ := quiet.projectEnv(ctx, in, given, files) // Without it, the names that need it are noted as unknown.
	in.mapping = types.Mapping(env).Resolve
	return in
}

func withoutDefaultMarks(s string) string {
	return replaceReferences(s, func(r reference) string {
		if r.kind == defaulted {
			return ""
		}
		return r.String()
	})
}

// quoted matches a string without spaces in any of the languages, and captures its text.
const quoted = "f?[\"'`]([^\"'`\\s]{1,256})[\"'`]"

var (
	// imageCall matches the calls whose argument can only be an image.
	imageCall = lazy.Regexp(`(?:\b[A-Z]\w*Container(?:<[^()\n]*>|\.new)?|DockerImageName\.parse|\b[Ww]ithImage)` +
		`\(\s*(?:image\s*[=:]\s*)?` + quoted)

	// imageMention matches the places that often hold an image: Go's Run, .NET's builders, and a field or constant so named.
	imageMention = lazy.Regexp(`(?:\.Run\(\s*[\w.]+(?:\(\))?,|\b[A-Z]\w*Builder\(|(?i:image)\w*(?:\s*:\s*&?\w+| string)?\s*(?::=|=|:))` +
		`\s*` + quoted)

	// rustImage matches Rust's call, which has the tag apart.
	rustImage = lazy.Regexp(`GenericImage::new\(\s*` + quoted + `\s*,\s*` + quoted)
)

// testcontainersImages returns the images that source code seems to hand to Testcontainers.
func testcontainersImages(source string) (names []string) {
	for _, m := range imageCall().FindAllStringSubmatch(source, -1) {
		names = append(names, m[1])
	}
	for _, m := range imageMention().FindAllStringSubmatch(source, -1) {
		// Any word is the name of an image, so here only one with a version counts.
		if strings.Contains(m[1], ":") && !strings.Contains(m[1], "://") {
			names = append(names, m[1])
		}
	}
	for _, m := range rustImage().FindAllStringSubmatch(source, -1) {
		names = append(names, m[1]+":"+m[2])
	}
	return names
}
