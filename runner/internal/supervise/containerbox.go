package supervise

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/internal/containerbox"
	"github.com/agentspec/agentspec/runner/internal/deliver"
	"github.com/agentspec/agentspec/runner/internal/docker"
	"github.com/agentspec/agentspec/runner/internal/pull"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// containerSandboxes makes the sandboxes of a run's containers. Each is known to the host by a number alone.
type containerSandboxes struct {
	run       *run
	logged    context.Context // It carries the run's debug log.
	images    *pull.Images
	noSecrets *secret.Vault
	made      atomic.Int32
	variants  imageVariants
}

// Open is as in [docker.Sandboxes].
func (c *containerSandboxes) Open(ctx context.Context, config docker.SandboxConfig) (_ docker.Sandbox, err error) {
	defer debug.Stage(c.logged, "start the sandbox of a container")()
	r := c.run
	if err := r.log(c.logged).Err(); err != nil {
		return nil, err
	}
	number := int(c.made.Add(1))
	dir := state.ContainerDir(number)
	b, err := c.newBox(number, config)
	if err != nil {
		return nil, err
	}
	stopProxy := func() {}
	release := func() {
		stopProxy()
		c.forget(dir)
	}
	defer func() {
		if err != nil {
			release()
		}
	}()
	if err := c.setUp(ctx, b); err != nil {
		return nil, err
	}
	if err := r.editRecord(ctx, func() { r.record.AddSandbox(state.Sandbox{Dir: dir, Commands: b.Launch.Commands}) }); err != nil {
		return nil, fmt.Errorf("cannot note the container's sandbox: %w", err)
	}
	start, stop, err := r.startProxy(c.logged, b, b.Artifact.Run.Egress, c.noSecrets, b.process, config.Peers)
	if err != nil {
		return nil, err
	}
	stopProxy = stop
	job := b.job()
	job.Preflight, job.Cleared = r.preflight(b)
	job.Before = func(context.Context, sandbox.Guest) error { return nil }
	held, err := sandbox.Hold(ctx, job)
	if err != nil {
		b.ForgetEngine()
		return nil, err
	}
	b.guest.Store(&held.Guest)
	return containerbox.New(held, start, release), nil
}

// newBox puts a container's image in the template.
func (c *containerSandboxes) newBox(number int, config docker.SandboxConfig) (*box, error) {
	r := c.run
	dir := state.ContainerDir(number)
	image, imageDir, err := c.images.Root(config.Image)
	if err != nil {
		return nil, err
	}
	agent := r.main.Host
	b := &box{container: config.Name}
	b.Site = deliver.Site{
		Dir: r.record.Path(dir), ImageDir: imageDir, Artifact: r.job.Artifact.ForContainer(dir, image), Dirs: r.main.Dirs,
		// The agent has the terminal, and the user has been told of the target's gaps already.
		Notify: func(message string) { debug.Decide(c.logged, "container", "sandbox", dir, "notice", message) },
	}
	b.Host, err = r.supervisor.hostFacts(c.logged, Job{Artifact: b.Artifact}, r.repo)
	if err != nil {
		return nil, err
	}
	b.Host.ID = fmt.Sprintf("%s-c%d", agent.ID, number)
	b.Host.Again = agent.Again
	b.Host.Dir = b.Dir
	if err := c.variants.addTopEntries(b, config); err != nil {
		return nil, err
	}
	template := r.job.Artifact.Container.Run
	b.process = channel.Process{
		// The image's variables come with each command, and Docker sets no language.
		Env:    slices.DeleteFunc(template.Environ(b.Host.Platform, ""), func(e string) bool { return strings.HasPrefix(e, "LANG=") }),
		Pids:   uint64(template.Limits.Pids),
		AsRoot: template.Service.Root,

		SharesPids: true,
	}
	return b, nil
}

// setUp makes a sandbox's directory, and gives the runtime its image.
func (c *containerSandboxes) setUp(ctx context.Context, b *box) error {
	if err := b.Reset(); err != nil {
		return err
	}
	if err := b.Bind(ctx); err != nil {
		return err
	}
	if err := b.WriteEntries(); err != nil {
		return err
	}
	if _, err := b.MountPoints(); err != nil {
		return err
	}
	if b.Launch.Drives == nil {
		return nil
	}
	return b.MakeDrives(ctx, c.run.job.KernelSource)
}

// forget removes the last traces of a sandbox that has ended. What it cannot remove goes when the run ends.
func (c *containerSandboxes) forget(dir string) {
	r := c.run
	_ = fsutil.RemoveAll(r.record.Path(dir))
	_ = r.editRecord(c.logged, func() { r.record.DropSandbox(dir) })
}
