package imagebuild

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/base/dockerfile"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/fetch/pins"
	"github.com/agentspec/agentspec/internal/imagebuild/dockerbuild"
)

// BuildDockerfile builds the artifact's Dockerfile, unless the cache has an image from the same inputs, and returns its pin.
// The builder's output goes to log. The build is refused if it could use one of the unapproved paths of the workspace.
func (b Builder) BuildDockerfile(ctx context.Context, unapproved []string, log io.Writer) (*plan.Pin, error) {
	defer debug.Stage(ctx, "build the Dockerfile")()
	run := b.Artifact.Run
	recipe := *run.Image.Build
	file, err := dockerfile.Read(b.Workspace, recipe)
	if err != nil {
		return nil, err
	}
	const asApproved = "review the change, and run with the spec of the work tree"
	if file.Digest() != recipe.Digest {
		return nil, advice.Errorf(asApproved, "%s is not the one that goes with the spec", recipe.Dockerfile)
	}
	visible := sync.OnceValues(func() (dockerbuild.Files, error) { return b.visibleFiles(ctx, run.Workspace) })
	used, err := b.buildContext(recipe, file, visible)
	if err != nil {
		return nil, err
	}
	for _, changed := range unapproved {
		changed = filepath.Join(b.Workspace, changed)
		if slices.ContainsFunc(used.Names, func(name string) bool { return fsutil.Within(used.Dir+"/"+name, changed) }) {
			return nil, advice.Errorf(asApproved,
				"the build, which runs outside the sandbox, would use %s, which is not as in the spec's revision",
				b.realName(changed[len(b.Workspace):]))
		}
	}
	content, err := b.digestOf(ctx, used, recipe.Dockerfile)
	if err != nil {
		return nil, err
	}
	inputs := digest.FromString(fmt.Sprintf("%s %q %q %q %s", b.Platform, file.Text, recipe.Target, recipe.Args, content))
	if run.Service != nil { // What was built for an agent may lack the defaults of a service.
		inputs = digest.FromString(inputs.String() + " service")
	}
	pin, err := b.images().Built(ctx, inputs, b.Platform, b.Host.Progress(), func(archive string) error {
		all, err := visible()
		if err != nil {
			return err
		}
		if !slices.Contains(all.Names, b.realName(recipe.Dockerfile)) {
			return advice.Errorf("keep it among the files that the sandbox gets", "%s is ignored or excluded", recipe.Dockerfile)
		}
		tool, err := dockerbuild.Find(ctx, b.Artifact.Target.Programs[0])
		if err != nil {
			return err
		}
		debug.Decide(ctx, "Dockerfile", "cached", false, "builder", tool.Name)
		b.notifyf("building %s with %s", recipe.Dockerfile, tool.Name)
		// The copy has a name of its own: Buildah would run one that ends in .in through the C preprocessor, on the host.
		dir := filepath.Join(filepath.Dir(archive), "context")
		copied := filepath.Join(filepath.Dir(archive), "Dockerfile")
		if err := b.copyFiles(ctx, used, dir, content); err != nil {
			return err
		}
		if err := os.WriteFile(copied, file.Text, 0o644); err != nil {
			return err
		}
		return tool.Build(ctx, recipe, copied, dir, archive, log)
	})
	if run.Service == nil {
		pin = pins.WithoutService(pin)
	}
	return pin, err
}

// visibleFiles lists what a sandbox would get of the workspace.
func (b Builder) visibleFiles(ctx context.Context, spec plan.Workspace) (dockerbuild.Files, error) {
	names, err := b.Host.VisibleFiles(ctx, spec)
	return dockerbuild.Files{Dir: b.Workspace, Names: names}, err
}

// realName resolves the symlinks in a path of the workspace. One that leaves it starts with "..", and names no visible file.
func (b Builder) realName(name string) string {
	rel, _ := filepath.Rel(b.Workspace, fsutil.RealPath(filepath.Join(b.Workspace, name))) // both are absolute
	return rel
}

// buildContext returns the files that a build can use. For one that copies nothing, the workspace is not even listed.
func (b Builder) buildContext(
	recipe plan.Recipe, file dockerfile.File, visible func() (dockerbuild.Files, error),
) (dockerbuild.Files, error) {
	dir := b.realName(recipe.Context)
	info, err := os.Stat(filepath.Join(b.Workspace, dir))
	if err != nil || !info.IsDir() || !filepath.IsLocal(dir) {
		return dockerbuild.Files{}, advice.Errorf("image.context names one from the spec's directory",
			"the build's context, %s, is not a directory of the workspace", recipe.Context)
	}
	if len(file.Sources) == 0 {
		return dockerbuild.Files{Dir: b.Workspace}, nil
	}
	all, err := visible()
	if err != nil {
		return all, err
	}
	rules, err := dockerfile.ReadIgnoreFile(b.Workspace, recipe)
	if err != nil {
		return all, err
	}
	used := all.Below(dir)
	used.Names, err = file.Select(used.Names, rules, used.IsLink)
	return used, err
}

// digestOf names the content of the files that one user of them, such as a Dockerfile, takes from the workspace.
func (b Builder) digestOf(ctx context.Context, files dockerbuild.Files, user string) (digest.Digest, error) {
	return files.Digest(ctx, filepath.Join(b.CacheDir, "contexts", digest.FromString(files.Dir+"\x00"+user).Encoded()))
}

func (b Builder) copyFiles(ctx context.Context, files dockerbuild.Files, dst string, want digest.Digest) error {
	dropped, err := files.Copy(ctx, dst, want)
	if len(dropped) > 0 {
		b.notifyf("warning: left out symlinks that lead out of %s: %s", files.Dir, text.Some(dropped))
	}
	return err
}
