package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/batch"
	"github.com/agentspec/agentspec/internal/specfile"
	"github.com/agentspec/agentspec/runner"
)

const (
	defaultJobs, maxJobs = 4, 1000
	maxPromptsFile       = 16 << 20
)

// bulkFlags are those of run that make a batch.
type bulkFlags struct {
	count, jobs int
	file        string

	set     *pflag.FlagSet
	prompts []string
	resumed *batch.Batch
	dir     string // where a resumed batch's commands start
}

func (f *bulkFlags) define(flags *pflag.FlagSet) {
	f.set = flags
	flags.IntVar(&f.count, "count", 1, "run a batch of `N`, or of N for each prompt")
	flags.StringVar(&f.file, "prompts", "", "run a batch with a task for each line of `FILE`; - is standard input")
	flags.IntVar(&f.jobs, "jobs", defaultJobs, "have at most `N` of a batch running at a time")
}

func (f *bulkFlags) wanted() bool {
	return f.resumed != nil || f.set.Changed("count") || f.set.Changed("prompts")
}

// A commandLine is what a batch keeps of the one that started it. Approval is not kept.
type commandLine struct {
	Spec, Dir string
	Flags     map[string]string
	Rest      []string
	Policies  []string // by real paths
}

var keptFlags = []string{"target", "agent", "from", "spec-from", "jobs"}

// settle checks the flags and reads the prompts. If resume names a batch, it puts that batch's command line in its place.
func (f *bulkFlags) settle(in *invocation, resume *string) (err error) {
	if *resume != "" {
		if err := f.recall(in, *resume); err != nil {
			return err
		}
	}
	switch changed := f.set.Changed; {
	case !f.wanted() && changed("jobs"):
		return usagef("add --count or --prompts", "--jobs is for a batch")
	case !f.wanted():
		return nil
	case f.jobs < 1 || f.jobs > maxJobs:
		return usagef(fmt.Sprint("choose from 1 to ", maxJobs), "--jobs cannot be %d", f.jobs)
	case f.count < 1 || f.count > batch.MaxTasks:
		return usagef(fmt.Sprint("choose from 1 to ", batch.MaxTasks), "--count cannot be %d", f.count)
	case changed("prompts") && changed("prompt"):
		return usagef("leave out one", "--prompts and --prompt both say what to do")
	case changed("detach"):
		return usagef("put it in the background with & or nohup, and watch it with  agentspec ls", "a batch cannot be detached")
	case f.resumed != nil:
		*resume = ""
		return nil
	case *resume != "":
		return usagef("leave out --count and --prompts", "run %s is one run, and not a batch", *resume)
	case changed("prompts"):
		if f.prompts, err = readPrompts(f.file); err == nil && len(f.prompts)*f.count > batch.MaxTasks {
			err = usagef("split the file", "that makes %d tasks, and a batch has at most %d", len(f.prompts)*f.count, batch.MaxTasks)
		}
		return err
	}
	f.prompts = []string{f.set.Lookup("prompt").Value.String()}
	return nil
}

func (f *bulkFlags) recall(in *invocation, name string) error {
	batches, err := in.batches()
	if err == nil {
		f.resumed, err = batches.Find(name)
	}
	if f.resumed == nil {
		return err
	}
	var given []string
	f.set.Visit(func(flag *pflag.Flag) {
		if !slices.Contains([]string{"resume", "jobs", "trust", "file", "policy"}, flag.Name) {
			given = append(given, "--"+flag.Name)
		}
	})
	if given = append(given, in.rest...); len(given) > 0 {
		return usagef("only --jobs and --trust can be given", "batch %s goes on as it was started, so it cannot take %s", name, given[0])
	}
	var was commandLine
	if err := gob.NewDecoder(bytes.NewReader(f.resumed.Request)).Decode(&was); err != nil {
		return fmt.Errorf("batch %s is damaged: %w", name, err)
	}
	for flag, value := range was.Flags {
		if f.set.Changed(flag) {
			continue
		}
		if err := f.set.Set(flag, value); err != nil {
			return err
		}
	}
	in.specFile, in.specFrom, in.rest = relative(was.Spec), was.Flags["spec-from"], was.Rest
	in.policies = append(was.Policies, in.policies...)
	f.dir, f.prompts = was.Dir, f.resumed.Prompts
	return nil
}

func readPrompts(name string) (prompts []string, err error) {
	source := os.Stdin
	if name != "-" {
		if source, err = os.Open(name); err != nil {
			return nil, usagef("name a file that has one task on each line", "%w", err)
		}
		defer source.Close()
	}
	data, err := fsutil.ReadAll(source, maxPromptsFile)
	if err != nil {
		return nil, usagef(fmt.Sprintf("name a file of up to %d MiB", maxPromptsFile>>20), "cannot read %s: %w", name, err)
	}
	for i, line := range strings.Split(string(fsutil.DecodeText(data)), "\n") {
		switch line = strings.TrimSpace(line); {
		case !utf8.ValidString(line) || strings.ContainsRune(line, 0):
			return nil, usagef("save the file as UTF-8", "%s:%d is not text", name, i+1)
		case len(line) > maxPrompt:
			return nil, usagef("put the text in a file of the workspace, and name that", "%s:%d is longer than %d KiB", name, i+1, maxPrompt>>10)
		case line != "":
			prompts = append(prompts, line)
		}
	}
	if len(prompts) == 0 {
		return nil, usagef("write one task on each line", "%s holds no task", name)
	}
	return prompts, nil
}

// check refuses an agent that would wait for a terminal, which no run of a batch has.
func (f *bulkFlags) check(job runner.Job) error {
	if !f.wanted() || job.Artifact == nil {
		return nil
	}
	switch agent := artifact.Unseal(job.Artifact).Run.Agent; {
	case agent == nil || len(job.Command) > 0:
	case agent.Commands.Headless == nil:
		return usagef("add  commands: headless  to its definition", "agent %s takes no prompt", agent.Name)
	case f.prompts[0] == "":
		return usagef("add --prompt or --prompts", "a batch has no terminal, so its agent must be told what to do")
	}
	return nil
}

func (f *bulkFlags) create(ctx context.Context, in invocation, batches *batch.Store, job runner.Job) (*batch.Batch, error) {
	asked := commandLine{Spec: job.Spec, Dir: job.Dir, Rest: in.rest, Flags: map[string]string{}}
	f.set.Visit(func(flag *pflag.Flag) {
		if slices.Contains(keptFlags, flag.Name) {
			asked.Flags[flag.Name] = flag.Value.String()
		}
	})
	for _, policy := range in.policies {
		asked.Policies = append(asked.Policies, fsutil.RealPath(policy))
	}
	asked.Flags["target"] = string(job.Artifact.Target)
	var note bytes.Buffer // not JSON, in which an argument's bytes would have to be UTF-8
	if err := gob.NewEncoder(&note).Encode(asked); err != nil {
		return nil, err
	}
	return batches.Create(ctx, batch.Batch{Name: job.Name, Prompts: f.prompts, Count: f.count, Request: note.Bytes()})
}

// run runs the batch, and ends as  agentspec run  does.
func (f *bulkFlags) run(ctx context.Context, in invocation, workspace string, job runner.Job) error {
	screen := newBoard(os.Stdout)
	batches, err := batch.Open(workspace, screen.notify)
	if err != nil {
		return err
	}
	var b *batch.Batch
	if f.resumed != nil {
		job.Dir = f.dir
		b, err = batches.Find(f.resumed.Name)
	} else {
		b, err = f.create(ctx, in, batches, job)
	}
	if b == nil || err != nil {
		return cmp.Or(err, errors.New("the batch has been discarded"))
	}
	if screen.live { // a progress bar would be drawn over the table
		if job.Stderr, err = os.OpenFile(os.DevNull, os.O_WRONLY, 0); err != nil {
			return err
		}
		defer job.Stderr.Close()
	}
	stop := screen.start(b.Tasks(ctx))
	err = b.Run(ctx, job, f.jobs, screen.update)
	stop()
	if err != nil {
		return err
	}
	tasks := b.Tasks(context.WithoutCancel(ctx))
	if screen.live {
		printTasks(tasks, nil)
	}
	summarizeBatch(in, tasks)
	if slices.ContainsFunc(tasks, func(t batch.Task) bool { return t.Status != batch.Done }) {
		return cmp.Or(context.Cause(ctx), error(exitStatus(exitFinding)))
	}
	return nil
}

func summarizeBatch(in invocation, tasks []batch.Task) {
	const shown = 3
	said := map[string]bool{}
	for _, t := range tasks {
		if t.Error != "" && !said[t.Error] && len(said) < shown {
			said[t.Error] = true
			notifyf("%s: %s", t.Run, t.Error)
			if t.Hint != "" {
				labelled("hint", t.Hint)
			}
		}
	}
	name, spec := tasks[0].Batch, ""
	if in.specFile != "" && in.specFile != specfile.Name {
		spec = " -f " + text.Shell(in.specFile)
	}
	notify(tally(tasks))
	if slices.ContainsFunc(tasks, func(t batch.Task) bool { return !t.Status.Final() }) {
		labelled("to go on", "agentspec run --resume "+name+spec)
	}
	if i := slices.IndexFunc(tasks, func(t batch.Task) bool { return t.Files > 0 }); i >= 0 {
		labelled("next", fmt.Sprintf("agentspec diff %[1]s%[2]s  then  agentspec apply %[1]s%[2]s --branch %[1]s  and at last  agentspec discard %[3]s%[2]s", tasks[i].Run, spec, name))
	}
}
