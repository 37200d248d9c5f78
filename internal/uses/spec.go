package uses

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/dockerfile"
	"github.com/agentspec/agentspec/internal/base/treepath"
)

// The reasons for marking what a spec uses.
const (
	Sandbox  = "it defines the sandbox"
	built    = "the image's build uses it, outside the sandbox"
	setUp    = "setup runs it, as part of a Feature"
	prepared = "prepare uses it, with prepare's secrets"
	served   = "a service gets it, and has access of its own"
)

// A Spec is the part of a spec that runs with more rights than the agent has.
type Spec struct {
	Workspace string       // the real path of the spec's directory
	Top       string       // that of its workspace.root, if any, at which the inputs of Prepare start
	Images    []plan.Image // of every target
	Kernels   []string     // paths of the host
	Features  []plan.DevFeature
	Prepare   plan.Phase
	Served    []string          // the paths of the workspace that go to a service with secrets, egress or mounts
	Places    map[string]string // the host's path for the workspace and for each mount, by its path in the sandbox
}

// Uses returns what the spec uses of one work tree, as the host's files are now. links are the tree's symlinks.
func (s Spec) Uses(tree string, links []string) []Use {
	uses := []Use{
		s.machine(tree).use(Sandbox, links),
		s.features(tree).use(setUp, nil),  // A Feature's copy has no link that leaves its folder.
		s.services(tree).use(served, nil), // A link leads to the service's own files.
	}
	if len(s.Prepare.Secrets)+len(s.Prepare.Git) > 0 {
		uses = slices.Insert(uses, 2, s.OfPrepare(tree, links))
	}
	for _, image := range s.Images {
		if image.Build != nil {
			uses = append(uses, s.build(tree, *image.Build, links)...)
		}
	}
	return slices.DeleteFunc(uses, func(u Use) bool { return len(u.Files)+len(u.Globs) == 0 })
}

// machine gathers the kernel and the image layouts.
func (s Spec) machine(tree string) *collector {
	c := newCollector(tree)
	for _, kernel := range s.Kernels {
		c.addFile(kernel)
	}
	for _, image := range s.Images {
		if image.Kind == plan.LayoutImage {
			c.addDir(path.Join(s.Workspace, image.Dir))
		}
	}
	return c
}

func (s Spec) features(tree string) *collector {
	c := newCollector(tree)
	for _, f := range s.Features {
		if dir, local := f.Dir(); local {
			c.addDir(path.Join(s.Workspace, dir))
		}
	}
	return c
}

func (s Spec) services(tree string) *collector {
	c := newCollector(tree)
	for _, source := range s.Served {
		if path.Clean(source) != "." { // To mark the whole workspace would be to mark every change.
			c.addDir(path.Join(s.Workspace, source))
		}
	}
	return c
}

// OfPrepare returns what prepare uses, whatever its rights.
func (s Spec) OfPrepare(tree string, links []string) Use {
	c := newCollector(tree)
	if len(s.Prepare.Run) == 0 {
		return Use{}
	}
	for _, input := range s.Prepare.Inputs {
		if !strings.HasPrefix(input, "!") {
			c.addGlob(cmp.Or(s.Top, s.Workspace), gitignoreGlob(input))
		}
	}
	for _, line := range s.Prepare.Run {
		newShell(c, s.Workspace, s.Places).read(line, specLine)
	}
	return c.use(prepared, links)
}

// gitignoreGlob turns a pattern in gitignore syntax into a glob.
func gitignoreGlob(pattern string) string {
	pattern = strings.TrimSuffix(pattern, "/")
	if !strings.Contains(pattern, "/") {
		return path.Join(all, pattern, all)
	}
	return path.Join(".", pattern, all)
}

// build returns the Dockerfile with its ignore files, and then what the build reads of its context.
func (s Spec) build(tree string, b plan.Recipe, links []string) []Use {
	own := newCollector(tree)
	own.addFile(path.Join(s.Workspace, b.Dockerfile))
	file, err := dockerfile.Read(s.Workspace, b)
	if err != nil || len(file.Sources) == 0 {
		return []Use{own.use(built, nil)}
	}
	for _, name := range dockerfile.IgnoreFiles(b) {
		own.addFile(path.Join(s.Workspace, name))
	}
	context := own.addFile(path.Join(s.Workspace, b.Context))

	sources := newCollector(tree)
	for _, source := range file.Sources {
		// To mark the whole context would be to mark every change.
		if !dockerfile.WholeContext(source) {
			sources.addGlob(context, path.Join(source, all))
		}
	}
	newShell(sources, context, nil).read(file.Commands, buildLine)
	use := sources.use(built, links)
	if rel, within := sources.relative(context); within {
		use.Context = treepath.Path(rel)
		use.Ignore = dockerfile.IgnoreRules(s.Workspace, b)
	}
	return []Use{own.use(built, nil), use}
}
