package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/sirupsen/logrus"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/lazy"
	"github.com/agentspec/agentspec/internal/base/text"
)

// A project is Compose files, merged and in their long syntax.
type project struct {
	dir      string
	env      map[string]string // for interpolation
	model    settings
	services map[string]map[string]any

	configs, secrets map[string]any
}

// withOverride returns the Compose files that the user named, and the override file that Compose would add to a usual name.
func (im *importer) withOverride(ctx context.Context) []string {
	files := im.Files
	if len(files) == 1 && slices.Contains(composeNames, filepath.Base(files[0])) {
		stem := strings.TrimSuffix(files[0], filepath.Ext(files[0]))
		for _, override := range []string{stem + ".override.yaml", stem + ".override.yml"} {
			_, err := os.Stat(override)
			switch {
			case err != nil || len(files) > 1:
			case !im.mayRead(override, override):
			case im.files.private(ctx, override):
				im.omit(override, refusal{"git ignores it, so it is yours alone", "name both files to merge them"})
			default:
				files = append(files, override)
			}
		}
	}
	return files
}

// compose reads one service into the container. If findRoot is set, the workspace grows to hold what the service works on.
func (im *importer) compose(ctx context.Context, files []string, findRoot bool) error {
	im.read = append(im.read, files...)
	p, err := im.loadProject(ctx, files)
	if err != nil {
		return advice.Wrap(err, "mend the file;  docker compose config  shows whether Compose can read it")
	}
	if im.Service == "" && findRoot && im.onlyServers(p) {
		im.onHost = true
		im.readNeighbours(ctx, p)
		return nil
	}
	im.Service, err = im.chooseService(p)
	if err != nil {
		return err
	}
	if findRoot && im.root != im.SpecDir {
		im.raiseRoot(p.services[im.Service])
		im.files.widen(im.root)
	}
	im.readNeighbours(ctx, p)
	return im.service(ctx, p, settings{values: maps.Clone(p.services[im.Service]), err: p.model.err})
}

// raiseRoot moves the workspace up, as for a file in docker/ that builds or mounts "..".
func (im *importer) raiseRoot(service map[string]any) {
	build, _ := service["build"].(map[string]any)
	wanted := []string{valueText(build["context"])}
	if filepath.Base(filepath.Dir(im.Files[0])) != ".devcontainer" { // a dev container mounts the directory above the workspace
		for _, m := range serviceMounts(service) {
			if fsutil.Within(im.root, m.source) {
				wanted = append(wanted, m.source)
			}
		}
	}
	top := im.files.top
	if im.files.scratch != "" { // no repository says where the project ends
		top = filepath.Dir(filepath.Dir(im.root))
	}
	for _, dir := range wanted {
		for at := im.root; filepath.IsAbs(dir) && fsutil.Within(at, top) && at != "/" && at != im.Home; at = filepath.Dir(at) {
			if fsutil.Within(dir, at) {
				im.root = at
				break
			}
		}
	}
}

func (im *importer) loadProject(ctx context.Context, files []string) (p *project, err error) {
	p = &project{dir: filepath.Dir(files[0]), services: map[string]map[string]any{}}
	in := &interpolator{knownValues: map[variable]bool{}}
	given := map[string]string{"PWD": p.dir}
	maps.Copy(given, im.Variables)
	envFiles := im.projectEnvFiles(p.dir, nil)
	own := filepath.Join(p.dir, ".env")
	if _, err := os.Lstat(own); err != nil && im.exampleOf(ctx, own) != "" {
		envFiles = []string{own}
	}
	im.loadExamples(ctx, p.dir)
	p.env, err = im.projectEnv(ctx, in, given, envFiles)
	if err != nil {
		return nil, err
	}
	details := types.ConfigDetails{WorkingDir: p.dir, Environment: maps.Clone(p.env)}
	scan := &prescan{im: im, in: in}
	defer scan.stage.close()
	top := newScope(p.dir, p.env)
	for _, file := range files {
		data, err := scan.file(ctx, top, file)
		if err != nil {
			return nil, err
		}
		details.ConfigFiles = append(details.ConfigFiles, types.ConfigFile{Filename: file, Content: data})
	}
	// A bare name in an included service gets its value with no interpolation, and these win over that project's own.
	for name := range im.files.definedIn {
		if _, set := p.env[name]; !set {
			details.Environment[name] = reference{kind: inPrivate, name: name}.String()
		}
	}
	model, err := loadModel(ctx, details, scan, true)
	if err != nil && in.open { // Compose's schema knows no references
		model, err = loadModel(ctx, details, scan, false)
	}
	if err != nil {
		if start := envFileError().FindString(err.Error()); start != "" { // the rest quotes the line, which may hold a secret
			return nil, advice.Errorf("save the env file of an include as UTF-8", "%s", im.shown(start))
		}
		return nil, errors.New(text.Clip(im.shown(scan.stage.restoreNames(err.Error())), 1000))
	}
	p.model = settings{values: model, err: new(error)}
	for name, service := range p.model.object("services").all() {
		p.services[name], _ = service.(map[string]any)
	}
	p.configs = p.model.object("configs").values
	p.secrets = p.model.object("secrets").values
	return p, nil
}

var envFileError = lazy.Regexp(`failed to read [^:]*: line \d+`)

func loadModel(ctx context.Context, details types.ConfigDetails, scan *prescan, validate bool) (model map[string]any, err error) {
	logrus.SetOutput(io.Discard) // compose-go warns there of what no spec is affected by
	defer func() {
		// It trusts its schema, which some files have not been through.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s is not a Compose file: %v", details.ConfigFiles[0].Filename, cause)
		}
	}()
	return loader.LoadModelWithContext(ctx, details, func(o *loader.Options) {
		o.SetProjectName(cmp.Or(loader.NormalizeProjectName(filepath.Base(details.WorkingDir)), "project"), false)
		o.SkipValidation = !validate
		o.SkipNormalization = true
		o.ResourceLoaders = append(o.ResourceLoaders, &scan.stage)
		scan.in.configure(o.Interpolate)
		scan.stage.guard(o.Interpolate)
	})
}

// projectEnvFiles returns those of a project's env files that may be read. With none named, it has the .env in dir.
func (im *importer) projectEnvFiles(dir string, named []string) []string {
	if info, err := os.Stat(filepath.Join(dir, ".env")); len(named) == 0 && err == nil && !info.IsDir() {
		named = []string{filepath.Join(dir, ".env")}
	}
	return slices.DeleteFunc(named, func(file string) bool {
		return file == os.DevNull || !im.mayRead("env file "+im.shownPath(file), file)
	})
}

// projectEnv adds a project's env files to the variables that it is given.
func (im *importer) projectEnv(
	ctx context.Context, in *interpolator, given map[string]string, files []string,
) (map[string]string, error) {
	env := maps.Clone(given)
	for _, file := range files {
		values, err := im.readEnvFile(ctx, file, false, env)
		if err != nil {
			return nil, err
		}
		maps.Copy(env, values)
	}
	maps.Copy(env, given)
	in.markKnown(env)
	return env, nil
}
