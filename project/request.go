package project

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/runner"
)

// A Request says what to run. The zero value runs the spec's own agent or command, on the first target that suits.
type Request struct {
	// Targets are tried in the place of the spec's.
	Targets []plan.Target
	// Agent takes the place of the spec's agent or command.
	Agent string
	// Prompt is what the agent is to do before it exits. With none, it holds a conversation.
	Prompt string
	// Args come after the agent's own arguments. If there is no agent, they are the command.
	Args []string
	// Command runs in the place of the agent or the spec's command.
	Command []string
	// Dir is where Command starts, relative to the spec's directory.
	Dir string

	// OneOff is granted to this run alone, and needs no approval. The guards and the policy hold.
	// A run that is resumed or forked keeps what it had, with this on top. See also [Project.PinFor].
	OneOff plan.OneOff
	// Ask has the agent's denied requests held for up to a minute, and listed in the run's [runner.Info]. The user
	// answers with [Workspace.AllowRun] or [runner.Run.Refuse]. What no grant could allow is denied at once.
	Ask bool
	// KeepLock has [Project.PinFor] leave the lock as it is. What that lacks is pinned in the user's own state.
	KeepLock bool
	// KeepOutput has the command's output kept for [runner.Run.Output], in the place of the streams of [Approved.Start].
	KeepOutput bool
	// Temporary marks the run as one to be deleted when it ends. Whoever waits for it does that, with [runner.Run.Remove].
	Temporary bool

	// Name is that of the run, or of the batch. With none, it gets a number.
	Name string
	// Resume names a run to go on with, on its own target and with its own agent unless others are named.
	Resume string
	// Sync, with Resume, first brings in what the user has changed since.
	Sync bool
	// ThreeWay, with Sync, leaves conflicts in the sandbox for the agent to resolve. Without it, they are an error.
	ThreeWay bool
	// From is a git revision whose files are taken in the place of the work tree's.
	From string
	// Fork is the point of another run to start from, on that run's target and with its agent unless others are named.
	Fork runner.Point

	// Batch, if set, says that this is for many runs, none of which has a terminal.
	Batch *BatchRequest
}

// Errors of a [Request] that does not suit the spec.
var (
	ErrNoAgent  = errors.New("a prompt needs an agent, and the spec has none")
	ErrNoPrompt = errors.New("a batch has no terminal, so its agent must be told what to do")
	// ErrNotHeadless is wrapped with the agent's name.
	ErrNotHeadless = errors.New("takes no prompt")
)

// MaxPrompt leaves room, within the kernel's limit on one argument, for the flag that holds a prompt.
const MaxPrompt = 127 << 10

// settled returns a copy of r that its caller cannot change, with its defaults filled in.
func (r Request) settled() Request {
	r.Targets = slices.Clone(r.Targets)
	r.Args = slices.Clone(r.Args)
	r.Command = slices.Clone(r.Command)
	if r.Batch == nil {
		return r
	}
	r.Batch = &BatchRequest{Prompts: slices.Clone(r.Batch.Prompts), Count: cmp.Or(r.Batch.Count, 1), Jobs: r.Batch.Jobs, Tokens: r.Batch.Tokens}
	if len(r.Batch.Prompts) == 0 {
		r.Batch.Prompts = []string{r.Prompt}
	}
	return r
}

// check refuses a settled request that contradicts itself, whatever the spec is.
func (r Request) check() error {
	switch {
	case len(r.Command) > 0 && (len(r.Args) > 0 || r.Prompt != ""):
		return errors.New("a request with a command has neither a prompt nor arguments for the agent")
	case r.Sync && r.Resume == "":
		return errors.New("a request can only sync a run that it resumes")
	case r.ThreeWay && !r.Sync:
		return errors.New("a request can only leave conflicts if it syncs")
	case r.Resume != "" && (r.Name != "" || r.From != "" || r.Batch != nil):
		return errors.New("a request that resumes a run has no name, no revision to start from and no batch")
	case r.forks() && (r.Resume != "" || r.From != ""):
		return errors.New("a request that forks a run neither resumes one nor starts from a revision")
	case r.Temporary && (r.Resume != "" || r.Batch != nil):
		return errors.New("a request for a temporary run neither resumes one nor is for a batch")
	case r.Dir != "" && !filepath.IsLocal(r.Dir):
		return fmt.Errorf("the directory %q is not within the workspace", r.Dir)
	}
	if err := dirs.CheckName(cmp.Or(r.Name, "1")); err != nil {
		return err
	}
	prompts := []string{r.Prompt}
	if b := r.Batch; b != nil {
		if b.Jobs < 0 || b.Count < 1 || b.Count > MaxTasks || b.Count*len(b.Prompts) > MaxTasks {
			return fmt.Errorf("a batch has from 1 to %d tasks, and runs at least one at a time", MaxTasks)
		}
		prompts = append(prompts, b.Prompts...)
	}
	for _, prompt := range prompts {
		if len(prompt) > MaxPrompt || prompt != "" && strings.TrimSpace(prompt) == "" {
			return fmt.Errorf("a prompt is not blank, and has at most %d KiB", MaxPrompt>>10)
		}
	}
	return nil
}

// copiesWorkTree reports whether the sandbox gets files of the work tree as it is now.
func (r Request) copiesWorkTree() bool { return r.Sync || r.Resume == "" && r.From == "" && !r.forks() }

func (r Request) forks() bool { return r.Fork != runner.Point{} }
