package project

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/project/internal/batch"
	"github.com/agentspec/agentspec/runner"
)

// A BatchRequest says which runs a batch has.
type BatchRequest struct {
	// Prompts each give Count tasks. With none, the request's own prompt does, even if it is empty.
	Prompts []string
	// Count is 1 if it is zero.
	Count int
	// Jobs is how many run at a time. Zero stands for [DefaultJobs].
	Jobs int
	// Tokens bounds those of all of its runs together, as limits.tokens does those of each. Zero means no bound.
	Tokens int64
}

// Limits of a batch.
const (
	DefaultJobs = 4
	MaxTasks    = batch.MaxTasks
)

// A Batch is many runs of one request, with how far each has come. Each is an ordinary run, named after the batch and its number.
type Batch struct{ stored *batch.Batch }

// A Task is one run of a batch, and what came of it. Its fields are those of the JSON that docs/bulk.md describes.
type Task = batch.Task

// A Status is how far a task has come. Final reports whether its command has had its say, and Live whether it has a sandbox.
type Status = batch.Status

// The statuses of a task.
const (
	TaskQueued      = batch.Queued
	TaskStarting    = batch.Starting
	TaskRunning     = batch.Running
	TaskDone        = batch.Done        // its command exited 0
	TaskFailed      = batch.Failed      // its command exited otherwise, or reached the time limit
	TaskError       = batch.Error       // its sandbox did not start, or was lost
	TaskInterrupted = batch.Interrupted // the batch was, or spent its tokens, or its runner was killed
)

// Name returns that of the batch.
func (b *Batch) Name() string { return b.stored.Name }

// Tasks returns the batch's tasks as they are now.
func (b *Batch) Tasks(ctx context.Context) []Task { return b.stored.Tasks(ctx) }

// Discard deletes the batch, its runs and their changes.
func (b *Batch) Discard(ctx context.Context) error { return b.stored.Discard(ctx) }

// An Origin is how a batch was started. To resume it, open and resolve the project with these again. Approval is not kept.
type Origin struct {
	Spec     string // an absolute path
	NoSpec   bool   // there is no such file: open its directory with [OpenWithoutSpec]
	Revision string
	Policies []string // real paths
	Request  Request
}

// storedOrigin is version 1 of an [Origin] on disk. It is gob, since in JSON an argument's bytes would have to be UTF-8.
type storedOrigin struct {
	Spec, Dir string
	Flags     map[string]string // "target", "agent", "from", "fork", "spec-from", "jobs", "tokens", "no-spec", and "one-off" as JSON
	Rest      []string          // the command, or the agent's arguments if they start with "-"
	Policies  []string
	Args      bool // Rest is the agent's arguments, however they start
}

func (b *Batch) decodeOrigin() (s storedOrigin, err error) {
	if err := gob.NewDecoder(bytes.NewReader(b.stored.Request)).Decode(&s); err != nil {
		return s, fmt.Errorf("batch %s is damaged: %w", b.Name(), err)
	}
	home := dirs.ReadHome(b.stored.StateDir()) // The workspace may have been moved since.
	s.Spec = home.Follow(s.Spec)
	for i, policy := range s.Policies {
		s.Policies[i] = home.Follow(policy)
	}
	return s, nil
}

// Origin returns how the batch was started.
func (b *Batch) Origin() (Origin, error) {
	s, err := b.decodeOrigin()
	if err != nil {
		return Origin{}, err
	}
	jobs, _ := strconv.Atoi(s.Flags["jobs"])                 // it is absent for the default
	tokens, _ := strconv.ParseInt(s.Flags["tokens"], 10, 64) // it is absent for no bound
	request := Request{
		Targets: []plan.Target{plan.Target(s.Flags["target"])}, Agent: s.Flags["agent"], From: s.Flags["from"], Dir: s.Dir,
		Batch: &BatchRequest{Prompts: slices.Clone(b.stored.Prompts), Count: b.stored.Count, Jobs: jobs, Tokens: tokens},
	}
	if fork := s.Flags["fork"]; fork != "" {
		request.Fork, err = runner.ParsePoint(fork)
		if err != nil {
			return Origin{}, fmt.Errorf("batch %s is damaged: %w", b.Name(), err)
		}
	}
	if oneOff := s.Flags["one-off"]; oneOff != "" {
		if err := json.Unmarshal([]byte(oneOff), &request.OneOff); err != nil {
			return Origin{}, fmt.Errorf("batch %s is damaged: %w", b.Name(), err)
		}
	}
	if s.Args || len(s.Rest) > 0 && strings.HasPrefix(s.Rest[0], "-") {
		request.Args = s.Rest
	} else {
		request.Command = s.Rest
	}
	return Origin{
		Spec: s.Spec, NoSpec: s.Flags["no-spec"] != "", Revision: s.Flags["spec-from"], Policies: s.Policies, Request: request,
	}, nil
}

// origin returns how a batch of this request is started.
func (r *Resolved) origin() storedOrigin {
	request := r.request
	origin := storedOrigin{
		Spec: r.spec.Path(), Dir: r.job.Dir, Rest: slices.Concat(request.Command, request.Args), Args: len(request.Args) > 0,
		Flags: map[string]string{
			"target": string(r.Target()), "agent": request.Agent, "from": request.From, "fork": request.Fork.String(),
			"spec-from": r.spec.options.Revision, "jobs": strconv.Itoa(request.Batch.Jobs),
		},
	}
	if request.Batch.Tokens > 0 {
		origin.Flags["tokens"] = strconv.FormatInt(request.Batch.Tokens, 10)
	}
	if r.spec.options.noSpec {
		origin.Flags["no-spec"] = "true"
	}
	if !r.job.OneOff.IsZero() {
		oneOff, _ := json.Marshal(r.job.OneOff) // Plain values cannot fail.
		origin.Flags["one-off"] = string(oneOff)
	}
	maps.DeleteFunc(origin.Flags, func(name, value string) bool { return value == "" || name == "jobs" && value == "0" })
	for _, policy := range r.spec.options.Policies {
		origin.Policies = append(origin.Policies, fsutil.RealPath(policy))
	}
	return origin
}

// continues reports whether b was started with this request, and under no policy that this one lacks. Only its jobs and tokens may differ.
func (r *Resolved) continues(b *Batch) (bool, error) {
	was, err := b.decodeOrigin()
	if err != nil {
		return false, err
	}
	now := r.origin()
	for _, name := range []string{"jobs", "tokens"} {
		delete(was.Flags, name)
		delete(now.Flags, name)
	}
	maps.DeleteFunc(was.Flags, func(_, value string) bool { return value == "" })
	lacksPolicy := slices.ContainsFunc(was.Policies, func(policy string) bool { return !slices.Contains(now.Policies, policy) })
	sameTasks := b.stored.Count == r.request.Batch.Count && slices.Equal(b.stored.Prompts, r.request.Batch.Prompts)
	sameCommand := was.Spec == now.Spec && was.Dir == now.Dir && slices.Equal(was.Rest, now.Rest) && maps.Equal(was.Flags, now.Flags)
	return sameTasks && sameCommand && !lacksPolicy, nil
}

var errNoBatch = errors.New("the request was not for a batch")

// NewBatch stores the batch that the request asks for, and starts nothing.
func (a *Approved) NewBatch(ctx context.Context) (*Batch, error) {
	r := a.resolved
	if r == nil || r.request.Batch == nil {
		return nil, errNoBatch
	}
	request := r.request
	origin := r.origin()
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(origin); err != nil {
		return nil, err
	}
	fresh := batch.Batch{Name: request.Name, Prompts: request.Batch.Prompts, Count: request.Batch.Count, Request: encoded.Bytes()}
	stored, err := r.workspace.batches.Create(ctx, fresh)
	if err != nil {
		return nil, err
	}
	return &Batch{stored}, nil
}

// RunBatch runs each task of b that is not final. b must come from this request, as by [Batch.Origin]. A task whose run has begun
// goes on where that stopped, and no task's failure stops another. Cancelling ctx interrupts the batch, which is no error.
//
// Each change of a task, also of its tokens, is passed to progress, one call at a time, and downloads shows those of images. Either may be nil.
func (a *Approved) RunBatch(ctx context.Context, b *Batch, downloads *os.File, progress func(Task)) error {
	r := a.resolved
	if r == nil || r.request.Batch == nil {
		return errNoBatch
	}
	// It may have been discarded while the user was asked.
	stored, err := r.workspace.batches.Find(b.Name())
	if stored == nil || !stored.Created.Equal(b.stored.Created) {
		return cmp.Or(err, fmt.Errorf("this workspace no longer has batch %s", b.Name()))
	}
	if same, err := r.continues(b); !same {
		return cmp.Or(err, fmt.Errorf("batch %s was started with another request or policy", b.Name()))
	}
	job, err := a.job(ctx)
	if err != nil {
		return err
	}
	job.Stderr = downloads
	if progress == nil {
		progress = func(Task) {}
	}
	return stored.Run(ctx, job, batch.Bounds{Jobs: cmp.Or(r.request.Batch.Jobs, DefaultJobs), Tokens: r.request.Batch.Tokens}, progress)
}
