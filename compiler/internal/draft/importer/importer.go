// Package importer drafts a spec from a devcontainer.json or from Compose files.
//
// It runs nothing, reads no file outside the repository that the user did not name, and never looks
// at the host's environment: a reference to a variable stays a reference.
// Each setting is either carried over or named in a note.
// The readers of the two formats fill in one container, which is then written.
package importer

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/internal/draft"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/jsonc"
	"github.com/agentspec/agentspec/internal/base/text"
)

const (
	maxFileSize = 1 << 20
	maxFiles    = 256  // files that one project includes or extends
	maxSettings = 4096 // variables, mounts, ports and the like of one container
)

// Options say what to import.
type Options struct {
	Files     []string // one devcontainer.json, or Compose files that are merged in order
	Service   string
	Profiles  []string
	Variables map[string]string // values for the files' variables, which win over any other
	SpecDir   string            // where the spec will be, if that is known
	Home      string            // the user's home directory, which the spec calls "~"
}

// A Result is a spec that the compiler accepts.
type Result struct {
	*draft.Draft
	Dir     string // where it belongs: its paths are relative to this
	ForCode bool   // the container is one to work on the repository in, and not only a server
	Compose bool   // it was read from Compose files, whose other services it has
	OnHost  bool   // all of those are servers, so its image is "host"
}

type importer struct {
	Options
	container
	d     *draft.Draft
	out   *draft.Field // where the container is written: the top of d, or one of its services
	owner string       // the service that out is, or ""
	files *privacy
	root  string   // the workspace
	read  []string // the files that the heading names

	readRoot string   // the directory below which files may be read
	unread   []string // the settings that name a file outside it

	examples   map[string]string // the variables of the project's .env.example
	neighbours []*neighbour      // the services that run beside the container
}

// A container is what either format asks for. Its texts may hold references.
type container struct {
	image             string
	build             *build
	command           []string
	entrypoint, ready []string   // only a neighbour has these; its entrypoint is nil for that of the image
	env               []variable // a later one replaces an earlier one
	mounts            []mount
	workDir           string
	alsoAt            move          // where the workspace is, if no mount says so
	shellEnv          plan.ShellEnv // whose variables each hook gets
	hooks             []hook
	ports             int // how many have been added
	features          []devFeature
	onHost            bool     // no service is the container, which is this machine's programs
	runServices       []string // the only services that a dev container starts, if it lists any
	engineSettings    []string // the settings that give it Docker
}

// Import drafts a spec.
func Import(ctx context.Context, o Options) (Result, error) {
	im, err := open(ctx, o)
	if err != nil {
		return Result{}, err
	}
	defer im.files.close()
	switch {
	case !slices.ContainsFunc(im.Files, isDevcontainer):
		err = im.compose(ctx, im.withOverride(ctx), true)
	case len(im.Files) > 1:
		err = advice.Errorf("name it alone: its dockerComposeFile lists the others",
			"a devcontainer.json cannot be merged with other files")
	default:
		err = im.devcontainer(ctx, im.Files[0])
	}
	if err == nil {
		err = im.write(ctx)
	}
	forCode := im.build != nil || isDevcontainer(im.Files[0]) || slices.ContainsFunc(im.mounts, im.holdsWorkspace)
	return Result{im.d, im.root, forCode, im.Service != "" || im.onHost, im.onHost}, im.explainUnread(err)
}

// AddServices adds the services of Compose files to a draft whose container is none of them.
// That container stands for the host, so it finds their published ports at localhost.
// If it fails, the draft is as it was.
func AddServices(ctx context.Context, d *draft.Draft, o Options) error {
	im, err := open(ctx, o)
	if err != nil {
		return err
	}
	defer im.files.close()
	p, err := im.loadProject(ctx, im.withOverride(ctx))
	if err != nil {
		return err
	}
	im.readNeighbours(ctx, p)
	im.addConnections(ctx)
	im.useStandIns()
	im.writeNeighbours(ctx)
	im.writeEnv(nil)
	*d.At("services") = *im.d.At("services")
	for _, v := range im.env {
		if d.At("env", v.name).Empty() && d.At("secrets", v.name).Empty() {
			*d.At("env", v.name) = *im.d.At("env", v.name)
			*d.At("secrets", v.name) = *im.d.At("secrets", v.name)
		}
	}
	d.At("secrets").Comment = cmp.Or(d.At("secrets").Comment, im.d.At("secrets").Comment)
	d.Notes = append(d.Notes, im.d.Notes...)
	return ctx.Err()
}

// open returns an importer with an empty draft. Its files must be closed.
func open(ctx context.Context, o Options) (*importer, error) {
	d := &draft.Draft{}
	written := o.Files
	o.Files = slices.Clone(o.Files)
	for i, file := range o.Files {
		o.Files[i] = filepath.Join(fsutil.RealPath(filepath.Dir(file)), filepath.Base(file))
	}
	im := &importer{Options: o, d: d, out: &d.Field, root: projectDir(o.Files[0])}
	var err error
	im.files, err = newPrivacy(ctx, im.root)
	if err != nil {
		return nil, err
	}
	if im.SpecDir != "" && fsutil.Within(im.root, im.SpecDir) &&
		(im.files.scratch != "" || fsutil.Within(im.SpecDir, im.files.top)) {
		im.root = im.SpecDir
		im.files.widen(im.root)
	}
	im.findReadRoot()
	for _, file := range written {
		if err := im.checkNamed(ctx, file); err != nil {
			im.files.close()
			return nil, err
		}
	}
	return im, nil
}

// isDevcontainer tells the formats apart. A Compose file may be JSON too, and then has services.
func isDevcontainer(file string) bool {
	if strings.Contains(strings.ToLower(filepath.Base(file)), "devcontainer.json") {
		return true
	}
	data, _ := readNamed(file)
	var settings map[string]any
	err := jsonc.Unmarshal(data, &settings)
	ext := strings.ToLower(filepath.Ext(file))
	return settings["services"] == nil && settings["include"] == nil && (err == nil || ext == ".json" || ext == ".jsonc")
}

// projectDir returns the directory that a file describes: its own, or the one that holds its .devcontainer.
func projectDir(file string) string {
	dir := filepath.Dir(file)
	for _, at := range []string{dir, filepath.Dir(dir), filepath.Dir(filepath.Dir(dir))} {
		if filepath.Base(at) == ".devcontainer" {
			return filepath.Dir(at)
		}
	}
	return dir
}

var composeNames = []string{"compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"}

// Find lists the files in dir that can be imported, the likeliest first.
func Find(dir string) []string {
	files := os.DirFS(dir)
	var found []string
	devcontainerNames := []string{
		".devcontainer/devcontainer.json", ".devcontainer.json", "devcontainer.json", ".devcontainer/*/devcontainer.json",
	}
	for _, pattern := range slices.Concat(devcontainerNames, composeNames) {
		names, _ := fs.Glob(files, pattern) // the patterns are sound
		for _, name := range names {
			found = append(found, filepath.Join(dir, name))
		}
	}
	return found
}

// FindCompose returns the Compose file that Compose would use in dir, or "".
func FindCompose(dir string) string {
	for _, file := range Find(dir) {
		if slices.Contains(composeNames, filepath.Base(file)) {
			return file
		}
	}
	return ""
}

// resolve returns where a path leads from dir.
func resolve(dir, p string) string {
	p = strings.ReplaceAll(p, `\`, "/")
	if filepath.IsAbs(p) {
		return filepath.Clean(p)
	}
	return filepath.Join(dir, p)
}

// local spells a path of the host relative to the workspace, and reports whether it lies within.
func (im *importer) local(p string) (string, bool) {
	rel, err := filepath.Rel(im.root, p)
	return rel, err == nil && filepath.IsLocal(rel)
}

// shown spells a text for a note: references as they were written, and no path that is this machine's alone.
func (im *importer) shown(s string) string {
	return im.relativeToParent(replacePath(formatReferences(s), im.root, "."))
}

// relativeToParent rewrites the paths in s that lie in the workspace's parent to start with "..".
// It does not if the parent is a directory that every machine has.
func (im *importer) relativeToParent(s string) string {
	if parent := filepath.Dir(im.root); parent != im.Home && strings.Count(parent, "/") > 1 && !systemFiles().MatchString(parent) {
		return replacePath(s, parent, "..")
	}
	return s
}

// shownPath is like shown, and also writes the user's home as "~". All paths in s must be the host's.
func (im *importer) shownPath(s string) string { return replacePath(im.shown(s), im.Home, "~") }

// omit notes a setting that is not carried over.
func (im *importer) omit(setting string, r refusal) {
	if im.owner != "" {
		setting += " (" + im.owner + ")"
	}
	im.d.Omit(text.Clip(im.shown(setting), 160), im.shown(r.reason), im.shown(r.instead))
}

// write turns the container into the spec.
func (im *importer) write(ctx context.Context) error {
	if len(im.env)+len(im.mounts)+len(im.hooks)+len(im.features)+im.ports > maxSettings {
		return advice.Errorf("import a smaller file",
			"the container has more than %d variables, mounts, ports and commands", maxSettings)
	}
	im.addConnections(ctx)
	im.useStandIns()
	if err := im.writeImage(); err != nil {
		return err
	}
	im.writeNeighbours(ctx)
	moves := im.moves()
	im.writeEnv(moves)
	if err := im.writeMounts(ctx, moves); err != nil {
		return err
	}
	im.writeCommand(moves)
	im.writeFeatures()
	im.writeHooks(moves)
	im.writeContainers(ctx)
	for i, file := range im.read {
		im.read[i], _ = im.local(file)
	}
	im.d.Heading = draft.Heading + " Imported from " + text.Join(im.read, "and")
	if im.Service != "" {
		im.d.Heading += " (service " + im.Service + ")"
	}
	im.d.Heading += "."
	// What matters to safety comes first, and what only tidies comes last.
	slices.SortStableFunc(im.d.Notes, func(a, b draft.Note) int { return noteRank(b) - noteRank(a) })
	return im.d.Settle(ctx)
}

func noteRank(n draft.Note) int {
	if n.Reason == forEditor.reason || n.Reason == forEngine.reason {
		return 0
	}
	return 1 + min(len(n.Instead), 1)
}
