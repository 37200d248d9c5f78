package containerbox

import (
	"io"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/runner/internal/auditlog"
	"github.com/agentspec/agentspec/runner/internal/docker"
	"github.com/agentspec/agentspec/runner/internal/service"
	"github.com/agentspec/agentspec/runner/internal/state"
)

const (
	maxRemoved    = 64        // So many containers that were removed keep their place in the record, and their output.
	maxOutputFile = 512 << 10 // Each of the two files of a container's output has about so many bytes.
)

// RosterConfig is what a roster works with.
type RosterConfig struct {
	Dir     string // the run's
	Log     *auditlog.Log
	Needles func() secret.Needles
	Save    func([]state.Container) // It is called by one goroutine, with the latest list.
}

// A Roster keeps what the user can see of a run's containers: their list, their entries in the log, and their output.
type Roster struct {
	RosterConfig
	unsaved chan struct{}
	saving  sync.WaitGroup

	mu      sync.Mutex
	entries []*entry
	made    int
}

type entry struct {
	state.Container
	id       string
	realName string // The other has secrets masked.
}

// NewRoster returns an empty roster. Close it.
func NewRoster(config RosterConfig) *Roster {
	r := &Roster{RosterConfig: config, unsaved: make(chan struct{}, 1)}
	// The record is synced to disk, and may be busy with a checkpoint. No request waits for that.
	r.saving.Go(func() {
		for range r.unsaved {
			r.Save(r.list())
		}
	})
	return r
}

// Close returns once the last change is saved.
func (r *Roster) Close() {
	close(r.unsaved)
	r.saving.Wait()
}

func (r *Roster) list() (list []state.Container) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.entries {
		list = append(list, e.Container)
	}
	return list
}

// Note is [docker.Options.Changed].
func (r *Roster) Note(change docker.Change) {
	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.entryFor(change.ID)
	needles := r.Needles().Folded()
	before := e.State
	e.realName = change.Name
	e.Name = needles.MaskString(change.Name)
	e.Image = needles.MaskString(change.Image)
	e.State = state.ContainerState(change.State)
	switch e.State {
	case state.ContainerRunning:
		e.Exit = nil
	case state.ContainerExited:
		e.Exit = &change.Status
	}
	if e.State != before {
		r.log(e.Container)
	}
	r.forgetOldest()
	select {
	case r.unsaved <- struct{}{}:
	default:
	}
}

func (r *Roster) entryFor(id string) *entry {
	if i := slices.IndexFunc(r.entries, func(e *entry) bool { return e.id == id }); i >= 0 {
		return r.entries[i]
	}
	r.made++
	e := &entry{id: id, Container: state.Container{Number: r.made}}
	r.entries = append(r.entries, e)
	return e
}

func (r *Roster) log(c state.Container) {
	if r.Log.Err() != nil { // Then no container gets a sandbox either.
		return
	}
	e := audit.Entry{
		ID: r.Log.NextID(), Time: time.Now().UTC(), Method: audit.Container, Verdict: audit.Allow, Rule: "containers",
		Container: c.Name, Image: c.Image, State: string(c.State),
	}
	if c.State == state.ContainerExited {
		e.Exit = c.Exit
	}
	r.Log.Write(e)
}

// forgetOldest drops the first container that was removed, if there are too many of those.
func (r *Roster) forgetOldest() {
	var removed []int
	for i, e := range r.entries {
		if e.State == state.ContainerRemoved {
			removed = append(removed, i)
		}
	}
	if len(removed) > maxRemoved {
		oldest := removed[0]
		service.RemoveOutput(filepath.Join(r.Dir, r.entries[oldest].OutputFile()))
		r.entries = slices.Delete(r.entries, oldest, oldest+1)
	}
}

// Output is [docker.Options.Output]. If no file can be made, the container runs without.
func (r *Roster) Output(name string) io.WriteCloser {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.entries, func(e *entry) bool { return e.realName == name && e.State != state.ContainerRemoved })
	if i < 0 {
		return unkept{}
	}
	output, err := service.OpenOutput(filepath.Join(r.Dir, r.entries[i].OutputFile()), r.Needles)
	if err != nil {
		return unkept{}
	}
	output.KeepAtMost(maxOutputFile)
	return kept{output.Stream(), output}
}

// kept is the only stream of an output, which ends with it.
type kept struct {
	io.WriteCloser
	output *service.Output
}

func (k kept) Close() error {
	defer k.output.Close()
	return k.WriteCloser.Close()
}

type unkept struct{}

func (unkept) Write(p []byte) (int, error) { return len(p), nil }
func (unkept) Close() error                { return nil }
