package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/project"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/targets"
)

// summaryFiles is how many changes the end of a run lists.
const summaryFiles = 10

type runFlags struct {
	target, name string
	trust        bool
	detach, sync bool
	threeWay     bool
	resume, from string
	fork         string
	remove, ask  bool
	agentFlags
	oneOff oneOffFlags
	batch  batchFlags
}

var runCommand = command{
	name:          "run",
	arguments:     "[--prompt TEXT] [-d] [--resume N | --fork N[@K]] [FLAG...] [-- COMMAND...]",
	summary:       "Run the spec's agent, or a command, on a private copy of the workspace",
	example:       "agentspec run -- sh -c 'sed -i s/foo/bar/ *.go'",
	takesRest:     true,
	takesPolicy:   true,
	failureStatus: exitFailure,
	define: func(flags *pflag.FlagSet) action {
		var f runFlags
		flags.StringVar(&f.target, "target", "", "run on target `T` (default: the first that is installed)")
		flags.StringVar(&f.name, "name", "", "call the run `N` (default: its number)")
		flags.BoolVar(&f.trust, "trust", false, "approve the spec's grants for this run only")
		flags.BoolVarP(&f.detach, "detach", "d", false, "go on in the background, and print the run's name")
		flags.StringVar(&f.resume, "resume", "", "go on with run `N`: its workspace, home and conversation; or with a batch")
		flags.BoolVar(&f.sync, "sync", false, "with --resume, first bring in your newer edits")
		flags.BoolVar(&f.threeWay, "3way", false, "with --sync, leave conflicts for the agent to resolve")
		flags.StringVar(&f.from, "from", "", "start from commit `REV` in the place of the work tree")
		flags.StringVar(&f.fork, "fork", "", "start from the files and the conversation of run `N[@K]`, or of its checkpoint K")
		flags.BoolVar(&f.remove, "rm", false, "drop the run and its changes when it ends")
		flags.BoolVar(&f.ask, "ask", false, "hold a denied request for up to a minute, while you answer with allow, deny or top")
		f.define(flags)
		f.oneOff.define(flags)
		f.batch.define(flags)
		return withSpecFrom(flags, f.run)
	},
}

func (f *runFlags) run(ctx context.Context, in invocation) error {
	in.trust = &f.trust
	if f.detach && !isDetached() { // This comes first, since a flag may name a pipe, which can be read only once.
		return startDetached(ctx)
	}
	request, err := f.request(ctx, &in)
	if err != nil {
		return err
	}
	if request.Batch != nil {
		return f.batch.run(ctx, in, request)
	}
	approved, workspace, err := approve(ctx, in, in.options(), request)
	if err != nil {
		return err
	}
	run, err := approved.Run(ctx, f.foreground())
	if run == nil {
		return err
	}
	if f.remove {
		status, removeErr := removeRun(ctx, run)
		return cmp.Or(errors.Join(err, removeErr), error(status))
	}
	summarizeRun(ctx, in, workspace.Runs(), run)
	if err != nil {
		return err
	}
	return exitStatus(*run.Info().Exit)
}

// request checks the flags, and returns what they ask for. To resume a batch, it also sets the invocation's spec.
func (f *runFlags) request(ctx context.Context, in *invocation) (project.Request, error) {
	if f.resume != "" {
		request, isBatch, err := f.batch.resumeRequest(ctx, in, f.resume)
		if isBatch || err != nil {
			return request, err
		}
	}
	if err := f.readPromptFile(); err != nil {
		return project.Request{}, err
	}
	request := project.Request{Agent: f.agent, Prompt: f.prompt, Name: f.name, Resume: f.resume, Sync: f.sync, From: f.from}
	request.ThreeWay = f.threeWay
	request.Temporary = f.remove
	request.Ask = f.ask
	if f.remove && f.resume != "" {
		return request, usagef("to try something and keep that run as it is, use --fork with --rm",
			"--rm would drop all the earlier work of run %s", f.resume)
	}
	var err error
	request.OneOff, err = f.oneOff.request()
	if err != nil {
		return request, err
	}
	request.Batch, err = f.batch.request(request)
	if err != nil {
		return request, err
	}
	request.Targets, err = targetNames(strings.Fields(f.target)...)
	if err != nil {
		return request, err
	}
	if err := dirs.CheckName(cmp.Or(f.name, "1")); err != nil {
		return request, usageError{err}
	}
	resuming := f.resume != ""
	if f.sync && !resuming || resuming && (f.name != "" || f.from != "") {
		return request, usagef("for example:  agentspec run --resume 3 --sync",
			"--sync needs --resume, which takes neither --name nor --from")
	}
	if f.threeWay && !f.sync {
		return request, usagef("for example:  agentspec run --resume 3 --sync --3way", "--3way needs --sync")
	}
	request.Fork, err = f.forkPoint()
	if err != nil {
		return request, err
	}
	request.Command, request.Args, err = f.split(in.rest)
	return request, err
}

// forkPoint returns the zero point unless the flags ask for a fork.
func (f *runFlags) forkPoint() (runner.Point, error) {
	if !f.batch.set.Changed("fork") {
		return runner.Point{}, nil
	}
	if f.resume != "" || f.from != "" {
		return runner.Point{}, usagef("leave out one", "--fork, --resume and --from each say where to start")
	}
	return parsePoint(f.fork)
}

func (f *runFlags) foreground() project.Foreground {
	streams := project.Foreground{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	if !f.detach {
		return streams
	}
	streams.Started = leaveTerminal
	streams.Apart = runner.OnConsole
	if f.prompt != "" {
		streams.Apart = runner.ToFile
	}
	return streams
}

// approve takes the spec through each stage as far as the user's approval.
func approve(
	ctx context.Context, in invocation, options project.Options, request project.Request,
) (*project.Approved, *project.Workspace, error) {
	p, specDir, err := openToRun(ctx, in, options, request)
	if err != nil {
		return nil, nil, err
	}
	workspace, err := p.Workspace()
	if err != nil {
		return nil, nil, err
	}
	if dir, ok := strings.CutPrefix(fsutil.RealPath("."), fsutil.RealPath(specDir)+"/"); ok && !in.resumesBatch {
		request.Dir = dir
	}
	pinned, err := p.PinFor(ctx, request)
	if err != nil {
		return nil, nil, err
	}
	resolved, err := pinned.Resolve(ctx, request)
	if err != nil {
		return nil, nil, asUsageError(err)
	}
	approved, err := resolved.Approve(ctx)
	if err != nil {
		return nil, nil, err
	}
	target := resolved.Target()
	if dir := resolved.StaleArtifact(); dir != "" {
		notifyf("warning: %s does not match the spec and is not what runs; update it with  %s --target %s",
			dir, in.buildLine(), target)
	}
	if t, _ := targets.Lookup(target); !t.RunForReal {
		notifyf("warning: the project has not run target %s on real hardware; "+
			"check it on yours with  agentspec verify --target %[1]s", target)
	}
	return approved, workspace, nil
}

// summarizeRun prints the hosts that a finished run reached and the files that it changed.
func summarizeRun(ctx context.Context, in invocation, r *runner.Runner, run *runner.Run) {
	ctx = context.WithoutCancel(ctx)
	summarizeFlags(run.Info())
	summarizeNetwork(ctx, run)
	summarizeTokens(run.Info())
	summarizeServices(run.Info())
	summarizeInstalled(run.Info())
	for _, run := range append([]*runner.Run{run}, run.Parts()...) {
		if info := run.Info(); info.State != runner.Unrecorded && (info.Of == "" || info.Files > 0) {
			summarizeChanges(ctx, in, r, run)
		}
	}
	offerResume(in, run.Info())
}

// offerResume comes last, since the agent has just printed a command of its own that would start it on the host.
func offerResume(in invocation, info runner.Info) {
	if info.Agent == "" || info.Unprepared || info.Of != "" || in.workspaceArg != "" {
		return
	}
	command := "agentspec run --resume " + info.Name
	if in.specFile != "" {
		command += " -f " + text.Shell(in.specFile)
	}
	labelled("to go on", command)
}

// summarizeInstalled offers the line of a spec that would keep what root has installed.
func summarizeInstalled(info runner.Info) {
	if info.Installed != nil {
		notifyf("root installed %s, for run %s alone", text.Some(info.Installed.Packages), info.Name)
		labelled("to keep it", info.Installed.Setup())
	}
}

// summarizeFlags says what a run was granted besides its spec.
func summarizeFlags(info runner.Info) {
	if len(info.Flags) > 0 {
		notifyf("run %s had %s", info.Name, text.Clip(strings.Join(info.Flags, " "), 1000))
	}
}

// summarizeChanges prints what a run changed and what to type next.
func summarizeChanges(ctx context.Context, in invocation, r *runner.Runner, run *runner.Run) {
	info := run.Info()
	changes, err := run.Changes(ctx)
	if err != nil {
		report(err)
		return
	}
	notifyLeftOut(run)
	if len(changes) == 0 {
		notifyf("run %s on %s changed nothing", info.Name, info.Target)
		return
	}
	changed := totals(changes)
	if info.Of != "" {
		changed += " in its copy of " + info.Of
	}
	notifyf("run %s on %s changed %s", info.Name, info.Target, changed)
	// Marked changes come first, so that a long list cannot push them out of sight.
	slices.SortStableFunc(changes, func(a, b runner.Change) int { return cmp.Compare(min(len(b.Mark), 1), min(len(a.Mark), 1)) })
	details(summaryFiles, changeLines(changes)...)
	name := ""
	if runs, _ := r.List(); len(unapplied(runs)) > 1 || info.Of != "" || !isLatest(r, run) {
		name = " " + info.Name
	}
	if in.specFile != "" {
		name += " -f " + text.Shell(in.specFile)
	}
	if in.workspaceArg != "" {
		name += " --workspace " + text.Shell(in.workspaceArg)
	}
	labelled("next", fmt.Sprintf("agentspec diff%[1]s  then  agentspec apply%[1]s  or  agentspec discard%[1]s", name))
}

func isLatest(r *runner.Runner, run *runner.Run) bool {
	latest, err := r.Find("")
	return err == nil && latest.Info().Name == run.Info().Name
}
