package project

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/base/dockerfile"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/uses"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// edits are the files of a spec's workspace that are not as at the base of a review.
type edits struct {
	dir, root string   // the real paths of the spec's directory and of its workspace
	paths     []string // from root
	links     []string // the workspace's symlinks
}

func (r reviewer) edits(ctx context.Context, spec *compiler.Spec) (edits, error) {
	e := edits{dir: spec.Workspace(), root: spec.WorkspaceRoot()}
	rev, err := git.Resolve(ctx, e.dir, r.base)
	if err != nil {
		return e, err
	}
	changed, err := rev.Differences(ctx)
	if err != nil {
		return e, err
	}
	for _, path := range changed {
		name, within := strings.CutPrefix(path, e.root+"/")
		if within && path != spec.Path() && path != spec.LockPath() { // Those two are compared by their meaning.
			e.paths = append(e.paths, name)
		}
	}
	slices.Sort(e.paths)
	index, err := rev.User().In(e.root).List(ctx, "ls-files", "-z", "--stage")
	for _, entry := range index {
		if _, name, _ := strings.Cut(entry, "\t"); strings.HasPrefix(entry, "120000 ") {
			e.links = append(e.links, name)
		}
	}
	return e, err
}

// usedBy returns the edited files that are among some uses.
func (e edits) usedBy(list ...uses.Use) []string {
	matchers := uses.MatchersOf(list)
	return slices.DeleteFunc(slices.Clone(e.paths), func(path string) bool {
		info, err := os.Lstat(filepath.Join(e.root, path))
		isLink := err == nil && info.Mode()&os.ModeSymlink != 0
		return matchers.Reason(path, isLink) == ""
	})
}

// usedByPart returns the edited files that a part of a spec uses.
func (e edits) usedByPart(part uses.Spec) []string {
	part.Workspace = e.dir
	return e.usedBy(part.Uses(e.root, e.links)...)
}

// findings reports the edited files that p runs with more rights than the agent has. now is the summary of p.
func (e edits) findings(p *plan.Plan, now access.Summary) (found access.Findings) {
	add := func(change access.Change, f diag.Field, files []string, use ...access.Phrase) {
		if len(files) > 0 {
			found = append(found, access.AboutFiles(change, p.Source, f, files, use...))
		}
	}
	if len(p.Prepare.Secrets)+len(p.Prepare.Git) > 0 {
		add(access.Widened, "prepare", e.usedByPrepare(p.Prepare), access.Say("%s uses with secrets of its own", "prepare"))
	} else if len(p.Prepare.Egress) > 0 {
		add(access.Changed, "prepare", e.usedByPrepare(p.Prepare), access.Say("%s uses with a network of its own", "prepare"))
	}
	for _, f := range p.Setup.Features {
		change, why := now.OtherCode()
		add(change, f.Field, e.usedByPart(uses.Spec{Features: []plan.DevFeature{f}}), access.Say("setup runs as root for the Feature %s", f.Ref), why)
	}
	for _, s := range p.Services {
		files := e.usedByService(s)
		if len(s.Secrets)+len(s.Mounts) > 0 {
			add(access.Widened, s.Field.Key("files"), files, access.Say("service %s gets beside secrets or mounts of its own", s.Name))
		} else if len(s.Egress) > 0 {
			add(access.Changed, s.Field.Key("files"), files, access.Say("service %s gets beside a network of its own", s.Name))
		}
	}
	for _, image := range append(access.ServiceImages(p), &p.Image) {
		if b := image.Build; b != nil {
			scripts, data := e.usedByBuild(*image)
			add(access.Widened, image.Field, scripts, access.Say("%s can run outside the sandbox", b.Dockerfile))
			add(access.Changed, image.Field, data, access.Say("%s reads outside the sandbox", b.Dockerfile))
		}
	}
	return found
}

// usedByPrepare looks for the inputs from both the spec and the workspace's root, since a pattern may start at either.
func (e edits) usedByPrepare(prepare plan.Phase) []string {
	fromSpec := uses.Spec{Workspace: e.dir, Prepare: prepare, Places: map[string]string{inside.Workspace: e.root}}
	fromRoot := fromSpec
	fromRoot.Top = e.root
	return e.usedBy(fromSpec.OfPrepare(e.root, e.links), fromRoot.OfPrepare(e.root, e.links))
}

// usedByService takes all of a service's files. Where those are the whole workspace, it takes the ones that its command names.
func (e edits) usedByService(s plan.Service) []string {
	served := uses.Spec{Workspace: e.dir, Served: slices.Collect(maps.Values(s.Files)), Places: map[string]string{}}
	for at, source := range s.Files {
		served.Places[at] = filepath.Join(e.dir, source)
	}
	all := served.Uses(e.root, e.links)
	if slices.Contains(served.Served, ".") {
		served.Prepare.Run = []string{strings.Join(slices.Concat(s.Entrypoint, s.Command), " ")}
		all = append(all, served.OfPrepare(e.root, e.links))
	}
	return e.usedBy(all...)
}

// These are the endings of files that hold commands. A shell script often has none, like a Makefile.
var (
	shellEndings   = []string{"", ".sh", ".bash", ".zsh", ".mk"}
	programEndings = []string{".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".go"}
)

// usedByBuild tells a Dockerfile's scripts from its data, such as a list of packages or the sources that it only copies.
func (e edits) usedByBuild(image plan.Image) (scripts, data []string) {
	file, _ := dockerfile.Read(e.dir, *image.Build) // One that cannot be read names nothing.
	for _, path := range e.usedByPart(uses.Spec{Images: []plan.Image{image}}) {
		isNamed := strings.Contains(string(file.Text), filepath.Base(path))
		switch ending := filepath.Ext(path); {
		case filepath.Join(e.root, path) == fsutil.RealPath(filepath.Join(e.dir, image.Build.Dockerfile)): // The spec pins its text.
		case slices.Contains(shellEndings, ending), isNamed && slices.Contains(programEndings, ending):
			scripts = append(scripts, path)
		default:
			data = append(data, path)
		}
	}
	return scripts, data
}
