package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/channel"
	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/internal/git"
	"github.com/agentspec/agentspec/internal/inside"
	"github.com/agentspec/agentspec/runner/internal/host"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/terminal"
	"github.com/agentspec/agentspec/targets"
	"github.com/agentspec/agentspec/targets/artifact"
)

const inspectTimeout = 30 * time.Second

// A Job is an artifact and what to do with it.
type Job struct {
	Artifact      *artifact.Artifact
	MountSources  map[string]string            // the approved real path for the source of each of its mounts
	SecretSources map[string]plan.SecretSource // where each of its secrets is read from, with real paths
	KernelSource  string                       // the URL or the real path of its kernel
	Spec, Lock    string                       // real paths, which no change may reach unmarked

	Name    string   // of the run; its number if empty
	Command []string // the artifact's own if empty
	Agent   AgentStart
	Env     []string // on top of the artifact's
	Dir     string   // where the command starts, relative to the workspace

	Resume string // the name of a run to go on with
	Sync   bool   // with Resume: first bring in what the user has changed since
	From   string // a git revision to take in the place of the work tree
	// Foreign says that the workspace is someone else's, such as a pull request's. What prepare makes of it is not kept.
	Foreign bool

	Stdin, Stdout, Stderr *os.File
	Apart                 Apart      // if set, the command does not get those, and Stderr shows only progress
	Started               func(Info) // if set, it is called once the command has begun

	Unchecked bool // the command starts whatever the guest's first probes find; only for a command that is a probe itself

	untidy   bool   // it leaves the dropping of old runs to another
	imageDir string // for building a layer: the image below it
	build    func(context.Context, *supervisor, sandbox.Guest) error
}

// Missing returns the programs of a target that this host lacks.
func Missing(t artifact.Target) []string {
	return slices.DeleteFunc(slices.Clone(t.Programs), func(name string) bool { return host.Program(name) != "" })
}

// Programs returns the real paths of agentspec's own executables.
func Programs() []string {
	self, _ := os.Executable()
	guest, _ := host.Guest(host.Native) // Run reports one that is missing
	return []string{fsutil.RealPath(self), guest}
}

// Check reports why this host could not run job as its artifact says, if it could not. It starts nothing.
func (r *Runner) Check(ctx context.Context, job Job) error {
	h, err := r.host(ctx, job, git.Repo{})
	if err == nil {
		_, err = targets.Bind(job.Artifact, h)
	}
	return err
}

// inspect asks about a target's daemon, if it has one that is installed.
func inspect(ctx context.Context, t artifact.Target) (artifact.Engine, error) {
	if t.Inspect == nil || len(Missing(t)) > 0 {
		return artifact.Engine{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	return t.Inspect(func(args ...string) (string, error) {
		return sandbox.Tool{Dir: "/", Env: host.Inherited(t.Inherit)}.Run(ctx, append([]string{host.Program(t.Programs[0])}, args...), nil)
	})
}

func (r *Runner) host(ctx context.Context, job Job, repo git.Repo) (artifact.Host, error) {
	t, err := targets.Lookup(job.Artifact.Run.Target)
	if err != nil {
		return artifact.Host{}, err
	}
	ask, _ := r.engines.LoadOrStore(t.Name, sync.OnceValues(func() (artifact.Engine, error) { return inspect(ctx, t) }))
	engine, err := ask.(func() (artifact.Engine, error))()
	if err != nil {
		return artifact.Host{}, err
	}
	h := artifact.Host{
		UID:          os.Geteuid(),
		GID:          os.Getegid(),
		Platform:     cmp.Or(job.Artifact.Run.Platform, engine.Platform, platformOf(t, job.Artifact.Run.Image)),
		Programs:     map[string]string{},
		Engine:       engine,
		Cgroups:      host.Local.Cgroups(os.Geteuid()),
		RootCgroups:  host.Local.RootCgroups(),
		MountSources: job.MountSources,
		Paths:        host.Existing(job.Artifact.Run.HostPaths),
		Private: slices.DeleteFunc(append(r.dirs.Own(), r.dirs.Home, r.workspace, repo.Top, repo.CommonDir), func(dir string) bool {
			_, err := os.Stat(dir)
			return err != nil || dir == "/"
		}),
	}
	if slices.ContainsFunc(job.Artifact.Run.Mounts, func(m plan.Mount) bool { return h.Source(m) == "" }) {
		return h, errors.New("the job's mounts have not been resolved")
	}
	h.Files = host.Files(slices.AppendSeq(slices.Collect(maps.Values(h.MountSources)), maps.Values(h.Paths)))
	for i, name := range slices.Concat(t.Programs, t.Optional) {
		if path := host.Program(name); path != "" && i == 0 {
			h.Programs[name] = path // it may go by the name that it is called
		} else if path != "" {
			h.Programs[name] = fsutil.RealPath(path)
		}
	}
	if h.Guest, err = host.Guest(h.Platform); err != nil {
		return h, err
	}
	info, err := os.Stat(h.Guest)
	if err == nil {
		h.GuestStamp = fmt.Sprint(info.Size(), info.ModTime().UnixNano())
	}
	return h, err
}

// platformOf returns that of a sandbox whose engine has none of its own.
func platformOf(t artifact.Target, img plan.Image) plan.Platform {
	if img.Kind == plan.MachineImage {
		return slices.Min(slices.Collect(maps.Keys(img.Pin.Platforms)))
	} else if t.Hosted {
		return host.Native
	}
	return host.Platform
}

// checkWorkspace refuses a workspace whose copy would hold what no sandbox may see.
func (r *Runner) checkWorkspace() error {
	if r.workspace == "/" || fsutil.Within(r.dirs.Home, r.workspace) {
		return advice.Errorf("put the spec in the project's own directory", "the workspace, %s, holds your home directory", r.workspace)
	}
	for _, own := range r.dirs.Own() {
		if fsutil.Within(own, r.workspace) {
			return advice.Errorf("set AGENTSPEC_HOME to a directory outside it", "the workspace holds agentspec's own files, in %s", own)
		}
	}
	return nil
}

// unpackedImage returns the cached root file system of the job, or "" if it is no container's.
func (r *Runner) unpackedImage(ctx context.Context, job Job, platform plan.Platform) (string, error) {
	if kind := job.Artifact.Run.Image.Kind; kind == plan.HostImage || kind == plan.MachineImage {
		return "", nil
	}
	return r.images().Unpacked(ctx, r.workspace, job.Artifact.Run.Image, platform, terminal.NewProgress(job.Stderr))
}

// process returns what the guest is to run.
func process(job Job, platform plan.Platform, term string) channel.Process {
	run := job.Artifact.Run
	p := channel.Process{
		Command: job.Command,
		Env:     append(run.Environ(platform, term), job.Env...),
		Dir:     path.Join(inside.Workspace, job.Dir),
		User:    run.Variant(platform).User,
		Home:    run.Env["HOME"],
		Pids:    uint64(run.Limits.Pids),
	}
	if len(p.Command) == 0 {
		p.Command = agentCommand(job, "")
	}
	if len(p.Command) == 0 {
		p.Command = run.DefaultCommand(platform)
	}
	return p
}

// rehome moves a process to where a hosted sandbox's files really are.
func rehome(p *channel.Process, root inside.Root) {
	if root == "" {
		return
	}
	for i, e := range p.Env {
		switch name, value, _ := strings.Cut(e, "="); {
		case name == "HOME", name == inside.WorkspaceVariable, value == inside.CABundle:
			p.Env[i] = name + "=" + root.Path(value)
		case name == "JAVA_TOOL_OPTIONS":
			p.Env[i] = strings.ReplaceAll(e, inside.CAKeyStore, root.Path(inside.CAKeyStore))
		}
	}
	p.Dir, p.Home, p.Pids = root.Path(p.Dir), root.Path(p.Home), 0
	p.Env = append(p.Env, "TMPDIR="+root.Path("/tmp"), "TMPPREFIX="+root.Path("/tmp/zsh"), "AGENTSPEC_SECRETS="+root.Path(inside.SecretsDir))
}

// Available reports whether a target is for this system, and is installed.
func Available(t artifact.Target) bool {
	return host.Local.WrongSystem(t.Needs) == nil && len(Missing(t)) == 0
}

// mention says what a launch will go without.
func (r *Runner) mention(job Job, launch *artifact.Launch) {
	run := job.Artifact.Run
	t, _ := targets.Lookup(run.Target)
	for _, f := range (&plan.Plan{Limits: run.Limits, Mounts: run.Mounts, Secrets: run.Secrets}).Features() {
		if !t.Table[f].Enforced {
			r.notifyf("%s is waived: target %s does not provide it", f, t.Name)
		}
	}
	for _, gap := range launch.Unenforced {
		r.notifyf("%s is waived and not enforced: %s", gap.Feature, gap.Why)
	}
	for _, warning := range launch.Warnings {
		r.notify("warning: " + warning)
	}
}
