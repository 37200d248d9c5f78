package runner

import (
	"context"
	"time"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/runner/internal/changes"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// A State is how far a run has come.
type State string

// The states of a run.
const (
	Preparing  State = "preparing"  // its sandbox is being made
	Running    State = "running"    // its sandbox has been started
	Unchanged  State = "unchanged"  // it ended and changed nothing
	Unapplied  State = "unapplied"  // it holds changes that have not been applied
	Applied    State = "applied"    // all of its changes have been
	Unrecorded State = "unrecorded" // its changes could not be recorded, and its copy is kept
)

// Live reports whether the run is going on.
func (s State) Live() bool { return state.State(s).Live() }

// Info is what a listing shows of a run.
type Info struct {
	Name    string            `json:"name"`            // unique in its workspace
	State   State             `json:"state"`           // as of the last reading
	Target  plan.Target       `json:"target"`          // on which it was last started
	Agent   string            `json:"agent,omitempty"` // the name of the spec's, if it has one
	Command []string          `json:"command"`         // with secrets masked
	Started time.Time         `json:"started"`         // for the first time
	Ended   time.Time         `json:"ended,omitzero"`  // zero while it runs
	Exit    *int              `json:"exit,omitempty"`  // as agentspec run exits; nil while it runs, and if its runner was killed
	Ports   map[uint16]uint16 `json:"ports,omitempty"` // of the host's loopback, by the sandbox's
	Of      string            `json:"of,omitempty"`    // for the changes to a copied mount: its source
	Files   int               `json:"files"`           // how many it changed

	// FilesRead is when the files of a run that is going on were last read. If [Run.CountChanges] leaves it as it is, none has changed.
	FilesRead time.Time `json:"-"`
	// Activity is empty unless the run is going on and its agent reports its turns.
	Activity Activity `json:"activity,omitempty"`
	// ActivitySince is when that activity began.
	ActivitySince time.Time `json:"activitySince,omitzero"`
	// Prompt is the start of the latest that the agent was given. It is one line, with no control character and no secret.
	Prompt string `json:"prompt,omitempty"`
	// Message is likewise the start of the latest that the agent has reported since: a step, a question or its answer.
	Message string `json:"message,omitempty"`

	// Unprepared says that prepare has not ended well. Such a run holds no work, and cannot be resumed.
	Unprepared bool `json:"unprepared,omitempty"`
	// Flags are its one-off grants, as [plan.OneOff.Flags] spells them.
	Flags []string `json:"flags,omitempty"`
	// Temporary says that whoever sees it end is to call [Run.Remove].
	Temporary bool `json:"temporary,omitempty"`
	// Services are those of its last start, sorted by name.
	Services []Service `json:"services,omitempty"`
	// Processes are those of the spec's start, likewise.
	Processes []Process `json:"processes,omitempty"`
	// Containers are those since its last start, oldest first. Of those that were removed, the latest 64 are listed.
	Containers []Container `json:"containers,omitempty"`
	// Installed is nil unless root has installed a package in it.
	Installed *Installed `json:"installed,omitempty"`
	// Denials counts the requests that were denied, in all its starts.
	Denials int `json:"denials"`
	// Held are the requests that wait for the user, oldest first. See [Job.Grantable].
	Held []Held `json:"held,omitempty"`
	// Tokens is the count over all of its starts. While it runs, that may be two seconds old.
	Tokens Tokens `json:"tokens"`
	// OutOfTokens says that since its last start, a request to a model has been refused because a budget was spent.
	OutOfTokens bool `json:"outOfTokens,omitempty"`
}

func infoOf(i state.Info) Info {
	var services []Service
	for _, s := range i.Services {
		services = append(services, Service(s))
	}
	var processes []Process
	for _, p := range i.Processes {
		processes = append(processes, Process(p))
	}
	return Info{
		Name: i.Name, State: State(i.State), Target: i.Target, Agent: i.Agent, Command: i.Command,
		Started: i.Started, Ended: i.Ended, Exit: i.Exit, Ports: i.Ports, Of: i.Of, Files: i.Files, Unprepared: i.Unprepared,
		Services: services, Processes: processes, Installed: (*Installed)(i.Installed),
		Tokens: Tokens(i.Tokens), OutOfTokens: i.OutOfTokens, Denials: i.Denials.Count, Held: heldOf(i.Denials.Held),
		Flags: i.Flags, Temporary: i.Temporary, Containers: containersOf(i.Containers),
	}
}

// A Run is a job's life, over however many starts, and its changes. It is for one goroutine at a time;
// any number of Runs, in any process, may stand for the same one.
type Run struct {
	runner *Runner
	stored *state.Run
	parts  []*Run
}

// wrap returns nil for nil.
func (r *Runner) wrap(stored *state.Run) *Run {
	if stored == nil {
		return nil
	}
	return &Run{runner: r, stored: stored}
}

func (run *Run) logged(ctx context.Context) context.Context { return run.runner.logged(ctx) }

// Info describes the run as it was when it was last read.
func (run *Run) Info() Info { return infoOf(run.stored.Info).withTurn(run.stored.Turn) }

// OneOff returns what the user has granted to this run alone, with the values of its variables.
func (run *Run) OneOff() (plan.OneOff, error) { return run.stored.OneOff() }

// Parts returns the runs that hold what this one changed in its copied mounts.
func (run *Run) Parts() []*Run {
	if run.parts == nil {
		for _, part := range run.stored.Parts() {
			run.parts = append(run.parts, run.runner.wrap(part))
		}
	}
	return run.parts
}

// Discard deletes the run and its changes. It fails for one that is going on. Its [Run.Parts] stay.
func (run *Run) Discard(ctx context.Context) error {
	return changes.Discard(run.logged(ctx), run.stored)
}
