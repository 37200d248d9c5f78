package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/project"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
)

const (
	maxJobs        = 1000
	maxPromptsFile = 16 << 20
)

// batchFlags are the flags of run that make a batch.
type batchFlags struct {
	count, jobs int
	tokens      int64
	file        string

	set     *pflag.FlagSet
	resumed *project.Batch
}

func (f *batchFlags) define(flags *pflag.FlagSet) {
	f.set = flags
	flags.IntVar(&f.count, "count", 1, "run a batch of `N`, or of N for each prompt")
	flags.StringVar(&f.file, "prompts", "", "run a batch with a task for each line of `FILE`; - is standard input")
	flags.IntVar(&f.jobs, "jobs", project.DefaultJobs, "have at most `N` of a batch running at a time")
	flags.Int64Var(&f.tokens, "batch-tokens", 0, "let all the runs of a batch together spend `N` tokens")
}

func (f *batchFlags) checkBounds() error {
	if f.set.Changed("batch-tokens") && f.tokens < 1 {
		return usagef("give a number such as 5_000_000", "--batch-tokens cannot be %d", f.tokens)
	}
	if f.jobs < 1 || f.jobs > maxJobs {
		return usagef(fmt.Sprint("choose from 1 to ", maxJobs), "--jobs cannot be %d", f.jobs)
	}
	return nil
}

// request checks the flags and reads the prompts. It returns nil if the flags do not ask for a batch.
func (f *batchFlags) request(run project.Request) (*project.BatchRequest, error) {
	changed := f.set.Changed
	if !changed("count") && !changed("prompts") {
		if changed("jobs") {
			return nil, usagef("add --count or --prompts", "--jobs is for a batch")
		}
		if changed("batch-tokens") {
			return nil, usagef("add --count or --prompts; limits.tokens in the spec bounds one run", "--batch-tokens is for a batch")
		}
		return nil, nil
	}
	if err := f.checkBounds(); err != nil {
		return nil, err
	}
	switch {
	case f.count < 1 || f.count > project.MaxTasks:
		return nil, usagef(fmt.Sprint("choose from 1 to ", project.MaxTasks), "--count cannot be %d", f.count)
	case changed("prompts") && (changed("prompt") || changed("prompt-file")):
		return nil, usagef("leave out one", "--prompts and --prompt both say what to do")
	case run.Temporary:
		return nil, usagef("when you have seen its results, drop it with  agentspec discard", "--rm is for one run, and not for a batch")
	case changed("detach"):
		return nil, usagef("put it in the background with & or nohup, and watch it with  agentspec ls",
			"a batch cannot be detached")
	case run.Resume != "":
		return nil, usagef("leave out --count and --prompts", "run %s is one run, and not a batch", run.Resume)
	case !changed("prompts"):
		return &project.BatchRequest{Prompts: []string{run.Prompt}, Count: f.count, Jobs: f.jobs, Tokens: f.tokens}, nil
	}
	prompts, err := readPrompts(f.file)
	if err != nil {
		return nil, err
	}
	if tasks := len(prompts) * f.count; tasks > project.MaxTasks {
		return nil, usagef("split the file", "that makes %d tasks, and a batch has at most %d", tasks, project.MaxTasks)
	}
	return &project.BatchRequest{Prompts: prompts, Count: f.count, Jobs: f.jobs, Tokens: f.tokens}, nil
}

// resumeRequest returns the request that started the named batch, if there is such a batch.
// It also sets the invocation's spec and policies to those of the batch.
func (f *batchFlags) resumeRequest(
	ctx context.Context, in *invocation, name string,
) (_ project.Request, isBatch bool, err error) {
	workspace, err := in.workspace(ctx)
	if err != nil {
		return project.Request{}, false, err
	}
	f.resumed, err = workspace.FindBatch(name)
	if f.resumed == nil {
		return project.Request{}, false, err
	}
	if err := f.checkResumeFlags(*in, name); err != nil {
		return project.Request{}, true, err
	}
	origin, err := f.resumed.Origin()
	if err != nil {
		return project.Request{}, true, err
	}
	in.specFile = relative(origin.Spec)
	in.specFrom = origin.Revision
	in.policies = append(origin.Policies, in.policies...)
	in.noSpec = origin.NoSpec
	in.resumesBatch = true
	if f.set.Changed("jobs") {
		origin.Request.Batch.Jobs = f.jobs
	}
	if f.set.Changed("batch-tokens") {
		origin.Request.Batch.Tokens = f.tokens
	}
	return origin.Request, true, nil
}

func (f *batchFlags) checkResumeFlags(in invocation, name string) error {
	var given []string
	f.set.Visit(func(flag *pflag.Flag) {
		if !slices.Contains([]string{"resume", "jobs", "batch-tokens", "trust", "file", "policy", "debug"}, flag.Name) {
			given = append(given, "--"+flag.Name)
		}
	})
	given = append(given, in.rest...)
	if len(given) > 0 {
		return usagef("only --jobs, --batch-tokens and --trust can be given",
			"batch %s goes on as it was started, so it cannot take %s", name, given[0])
	}
	return f.checkBounds()
}

func readPrompts(name string) (prompts []string, err error) {
	source := os.Stdin
	if name != "-" {
		source, err = os.Open(name)
		if err != nil {
			return nil, usagef("name a file that has one task on each line", "%w", err)
		}
		defer source.Close()
	}
	data, err := fsutil.ReadAll(source, maxPromptsFile)
	if err != nil {
		return nil, usagef(fmt.Sprintf("name a file of up to %d MiB", maxPromptsFile>>20), "cannot read %s: %w", name, err)
	}
	for i, line := range strings.Split(string(fsutil.DecodeText(data)), "\n") {
		line = strings.TrimSpace(line)
		switch {
		case !utf8.ValidString(line) || strings.ContainsRune(line, 0):
			return nil, usagef("save the file as UTF-8", "%s:%d is not text", name, i+1)
		case len(line) > project.MaxPrompt:
			return nil, usagef("put the text in a file of the workspace, and name that",
				"%s:%d is longer than %d KiB", name, i+1, project.MaxPrompt>>10)
		case line != "":
			prompts = append(prompts, line)
		}
	}
	if len(prompts) == 0 {
		return nil, usagef("write one task on each line", "%s holds no task", name)
	}
	return prompts, nil
}

// run runs the batch, and ends as  agentspec run  does.
func (f *batchFlags) run(ctx context.Context, in invocation, request project.Request) error {
	screen := newBoard(os.Stdout)
	options := in.options()
	options.Notify = func(n project.Notice) { screen.above(func() { in.notice(n) }) }
	approved, _, err := approve(ctx, in, options, request)
	if err != nil {
		return err
	}
	// A builder's output would be drawn over the table, and a batch whose image cannot be built should not be stored.
	if err := approved.BuildImage(ctx); err != nil {
		return err
	}
	b := f.resumed
	if b == nil {
		b, err = approved.NewBatch(ctx)
		if err != nil {
			return err
		}
	}
	downloads := os.Stderr
	if screen.live { // a progress bar would be drawn over the table too
		downloads = nil
	}
	stop := screen.start(b.Tasks(ctx))
	err = approved.RunBatch(ctx, b, downloads, screen.update)
	stop()
	if err != nil {
		return err
	}
	tasks := b.Tasks(context.WithoutCancel(ctx))
	if screen.live {
		printTasks(tasks, nil)
	}
	summarizeBatch(in, tasks, request.Batch.Tokens)
	if slices.ContainsFunc(tasks, func(t project.Task) bool { return t.Status != project.TaskDone }) {
		return cmp.Or(context.Cause(ctx), error(exitStatus(exitFinding)))
	}
	return nil
}

func summarizeBatch(in invocation, tasks []project.Task, budget int64) {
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
	name := tasks[0].Batch
	spec := ""
	if in.specFile != "" && in.specFile != compiler.SpecName && !in.noSpec {
		spec = " -f " + text.Shell(in.specFile)
	}
	notify(tally(tasks))
	used := tokensOf(tasks)
	notifyTokens(used)
	if slices.ContainsFunc(tasks, func(t project.Task) bool { return !t.Status.Final() }) {
		resume := "agentspec run --resume " + name + spec
		if budget > 0 && used.Spent() >= budget {
			notifyf("the batch has spent its budget of %s tokens", text.Digits(budget))
			resume += " --batch-tokens N  with a higher N"
		}
		labelled("to go on", resume)
	}
	if i := slices.IndexFunc(tasks, func(t project.Task) bool { return t.Files > 0 }); i >= 0 {
		labelled("next", fmt.Sprintf("agentspec diff %[1]s%[2]s  then  agentspec apply %[1]s%[2]s --branch %[1]s  "+
			"and at last  agentspec discard %[3]s%[2]s", tasks[i].Run, spec, name))
	}
}
