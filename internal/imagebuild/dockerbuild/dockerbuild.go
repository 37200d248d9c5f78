// Package dockerbuild has the user's own Docker, Podman or Buildah build a Dockerfile, from chosen files only.
package dockerbuild

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/program"
	"github.com/agentspec/agentspec/internal/host"
)

// Variable names the builder to use, if the user has a preference.
const Variable = "AGENTSPEC_BUILDER"

// A Builder is one of the programs.
type Builder struct {
	Name         string
	path         string
	probe, build []string
	save         func(tag, archive string) []string
	remove       []string // drops the name and keeps the layers, for the next build
}

func save(tag, archive string) []string { return []string{"save", "--output", archive, tag} }

// Only Docker's format has a place for SHELL.
var builders = []Builder{
	{Name: "docker", probe: []string{"version"}, build: []string{"build", "--force-rm"},
		save: save, remove: []string{"rmi", "--no-prune"}},
	{Name: "podman", probe: []string{"version"}, build: []string{"build", "--format=docker", "--force-rm"},
		save: save, remove: []string{"untag"}},
	{Name: "buildah", probe: []string{"version"}, build: []string{"bud", "--format=docker", "--force-rm", "--layers"},
		remove: []string{"rmi"},
		save: func(tag, archive string) []string {
			return []string{"push", "--quiet", tag, "docker-archive:" + archive}
		}},
}

const probeTimeout = 30 * time.Second

// Find returns the builder that the user names; else the target's own program, if it is one; else the first that answers.
func Find(ctx context.Context, own string) (Builder, error) {
	named := os.Getenv(Variable)
	candidates := builders
	if i := slices.IndexFunc(builders, func(b Builder) bool { return b.Name == cmp.Or(named, own) }); i >= 0 {
		candidates = builders[i : i+1]
	} else if named != "" {
		return Builder{}, advice.Errorf("set it to docker, podman or buildah", "%s is %q", Variable, named)
	}
	failure := &advice.Error{
		Err:  errors.New("a Dockerfile needs Docker, Podman or Buildah, and none can be used"),
		Hint: "install or start one, or name an image that is built already",
	}
	for _, b := range candidates {
		if b.path = host.Program(b.Name); b.path == "" {
			failure.Details = append(failure.Details, b.Name+" is not installed")
			continue
		}
		probeCtx, cancel := context.WithTimeout(ctx, probeTimeout)
		err := b.run(probeCtx, nil, b.probe...)
		if cancel(); err == nil {
			return b, nil
		}
		failure.Details = append(failure.Details, err.Error())
	}
	return Builder{}, failure
}

// Build builds the file dockerfile in the directory dir, and saves the image at archive. The builder's own words go to log.
func (b Builder) Build(ctx context.Context, spec plan.Recipe, dockerfile, dir, archive string, log io.Writer) error {
	tag := "localhost/agentspec-build:" + strings.ToLower(rand.Text())
	args := slices.Concat(b.build, []string{"--tag", tag, "--file", dockerfile})
	if spec.Target != "" {
		args = append(args, "--target="+spec.Target)
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Args)) {
		args = append(args, "--build-arg="+name+"="+spec.Args[name]) // a name alone would take the host's variable
	}
	if err := b.run(ctx, log, append(args, dir)...); err != nil {
		return advice.Errorf("see the builder's output above; files that git ignores are not in the context",
			"cannot build %s: %w", spec.Dockerfile, err)
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
		defer cancel()
		_ = b.run(ctx, nil, slices.Concat(b.remove, []string{tag})...) // a name left behind harms nothing
	}()
	return b.run(ctx, nil, b.save(tag, archive)...)
}

// run gives the builder the user's whole environment, as it has when they run it. With no log, an error has its last words.
func (b Builder) run(ctx context.Context, log io.Writer, args ...string) error {
	cmd := program.Context{Env: program.UserEnv()}.Command(ctx, b.path, args...)
	var said strings.Builder
	cmd.Stdout = log
	cmd.Stderr = cmp.Or[io.Writer](log, &said)
	cmd.WaitDelay = 10 * time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	err := cmd.Run()
	if last := strings.TrimSpace(said.String()); err != nil && last != "" {
		err = errors.New(last[strings.LastIndex(last, "\n")+1:])
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", b.Name, args[0], cmp.Or(ctx.Err(), err))
	}
	return nil
}
