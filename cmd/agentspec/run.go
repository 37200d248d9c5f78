package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/host"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/targets"
)

// summaryFiles is how many changes the end of a run lists.
const summaryFiles = 10

type runFlags struct {
	target, name string
	trust        bool
	detach, sync bool
	resume, from string
	agentFlags
	bulk bulkFlags
}

var runCommand = command{
	name: "run", arguments: "[--target T] [--name N] [--trust] [--agent A] [--prompt TEXT] [-d] [--resume N [--sync]] [--from REV] [--count N] [--prompts FILE] [--jobs N] [-- COMMAND...]",
	summary:   "Run the spec's agent, or a command, on a private copy of the workspace",
	example:   "agentspec run -- sh -c 'sed -i s/foo/bar/ *.go'",
	takesRest: true,
	bounded:   true,
	failure:   channel.StatusFailure,
	define: func(flags *pflag.FlagSet) action {
		var f runFlags
		flags.StringVar(&f.target, "target", "", "run on target `T` (default: the first that is installed)")
		flags.StringVar(&f.name, "name", "", "call the run `N` (default: its number)")
		flags.BoolVar(&f.trust, "trust", false, "approve the spec's grants for this run only")
		flags.BoolVarP(&f.detach, "detach", "d", false, "go on in the background, and print the run's name")
		flags.StringVar(&f.resume, "resume", "", "go on with run `N`: its workspace, home and conversation; or with a batch")
		flags.BoolVar(&f.sync, "sync", false, "with --resume, first bring in your newer edits")
		flags.StringVar(&f.from, "from", "", "start from commit `REV` in the place of the work tree")
		f.define(flags)
		f.bulk.define(flags)
		return withSpecFrom(flags, f.run)
	},
}

func (f *runFlags) run(ctx context.Context, in invocation) error {
	if err := f.bulk.settle(&in, &f.resume); err != nil {
		return err
	}
	named, err := lookupTargets(strings.Fields(f.target)...)
	if err != nil {
		return err
	}
	if err := dirs.CheckName(cmp.Or(f.name, "1")); err != nil {
		return usageError{err}
	}
	if f.sync && f.resume == "" || f.resume != "" && f.name+f.from != "" {
		return usagef("for example:  agentspec run --resume 3 --sync", "--sync needs --resume, which takes neither --name nor --from")
	}
	if f.name != "" && !f.bulk.wanted() {
		if err := checkNotABatch(in, f.name); err != nil {
			return err
		}
	}
	if f.detach && !isDetached() {
		return startDetached(ctx)
	}
	p, err := in.load(ctx, true)
	if err != nil {
		return err
	}
	p.trusted = &f.trust
	copiesWorkTree := f.sync || f.resume == "" && f.from == ""
	if copiesWorkTree {
		if err := p.CheckIgnored(ctx); err != nil {
			return err
		}
	}
	if err := p.pinToRun(ctx); err != nil {
		return err
	}
	if err := p.personalize(ctx, cmp.Or(f.agent, p.agentOf(f.resume)), true); err != nil {
		return err
	}
	r, err := runner.New(p.Workspace, notify)
	if err != nil {
		return err
	}
	configureClipboard(ctx, r)
	if f.resume != "" && len(named) == 0 {
		old, err := r.Find(f.resume)
		if err == nil {
			named, err = lookupTargets(old.Info().Target)
		}
		if err != nil {
			return err
		}
	}
	job, err := p.chooseTarget(ctx, r, named)
	if err == nil {
		job, err = f.ready(ctx, p, job, in.rest)
	}
	if err != nil {
		return err
	}
	if err := f.bulk.check(job); err != nil {
		return err
	}
	if err := p.requireApproval(ctx); err != nil {
		return err
	}
	p.warnIfStale(job.Artifact.Target)
	if t, _ := targets.Lookup(job.Artifact.Target); !t.RunForReal {
		notifyf("warning: the project has not run target %s on real hardware; check it on yours with  agentspec verify --target %[1]s", t.Name)
	}
	if job, err = p.withBuiltImage(ctx, r, job); err != nil {
		return err
	}
	job.Name, job.Resume, job.Sync, job.From = f.name, f.resume, f.sync, f.from
	job.Foreign = in.specFrom != "" // the work tree is not trusted with the spec, so neither is it with later runs' caches
	job.SetupTargets = slices.DeleteFunc(targets.All(), func(t targets.Target) bool { return !p.policy.AllowsTarget(t.Name) })
	if f.detach {
		job.Apart, job.Started = runner.OnConsole, leaveTerminal
		if f.prompt != "" {
			job.Apart = runner.ToFile
		}
	}
	if dir, ok := strings.CutPrefix(fsutil.RealPath("."), p.Workspace+"/"); ok && len(job.Command) > 0 {
		job.Dir = dir
	}
	if f.bulk.wanted() {
		return f.bulk.run(ctx, in, p.Workspace, job)
	}

	run, err := r.Run(ctx, job)
	if run == nil {
		return err
	}
	conclude(ctx, in, r, run)
	if err != nil {
		return err
	}
	return exitStatus(*run.Info().Exit)
}

// chooseTarget takes the named target; else the spec's first that is installed;
// else the first of all that is installed and can enforce the spec.
func (p *project) chooseTarget(ctx context.Context, r *runner.Runner, named []targets.Target) (runner.Job, error) {
	candidates, listed := named, true
	if len(candidates) == 0 {
		var err error
		if candidates, err = lookupTargets(p.Plan.Targets...); err != nil {
			return runner.Job{}, err
		}
	}
	if len(candidates) == 0 {
		candidates, listed = targets.All(), false
		if found := slices.DeleteFunc(targets.All(), func(t targets.Target) bool { return !host.Available(artifact.Unseal(t)) }); len(found) > 0 {
			candidates = found
		} else {
			candidates = slices.DeleteFunc(candidates, func(t targets.Target) bool { return len(host.Missing(artifact.Unseal(t))) == 0 })
		}
	}
	var refusal error
	var programs []string
	for _, t := range candidates {
		if missing := host.Missing(artifact.Unseal(t)); len(missing) > 0 {
			programs = append(programs, missing[0])
			continue
		}
		job, err := p.job(t)
		if err == nil {
			err = r.Check(ctx, job)
		}
		if err == nil || listed {
			return job, err
		}
		if refusal == nil {
			refusal = err
		}
	}
	if refusal != nil {
		return runner.Job{}, refusal
	}
	return runner.Job{}, advice.Errorf("install it; "+artifact.Unseal(candidates[0]).Install, "no runtime is installed: this needs %s", text.Join(slices.Compact(programs), "or"))
}

// conclude ends a run with what it reached and what it changed.
func conclude(ctx context.Context, in invocation, r *runner.Runner, run *runner.Run) {
	ctx = context.WithoutCancel(ctx)
	summarizeNetwork(ctx, run)
	for _, run := range append([]*runner.Run{run}, run.Parts()...) {
		if info := run.Info(); info.State != runner.Unrecorded && (info.Of == "" || info.Files > 0) {
			summarize(ctx, in, r, run)
		}
	}
}

// summarize ends a run with what it changed and what to type next.
func summarize(ctx context.Context, in invocation, r *runner.Runner, run *runner.Run) {
	info := run.Info()
	changes, err := run.Changes(ctx)
	if err != nil {
		report(err)
		return
	}
	mentionLeftOut(run)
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
	labelled("next", fmt.Sprintf("agentspec diff%[1]s  then  agentspec apply%[1]s  or  agentspec discard%[1]s", name))
}

func isLatest(r *runner.Runner, run *runner.Run) bool {
	latest, err := r.Find("")
	return err == nil && latest.Info().Name == run.Info().Name
}
