package docker

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/agentspec/agentspec/runner/internal/docker/mounts"
)

// An engine is the model behind the API.
//
// It has two kinds of lock. mu guards every field that changes, also of containers, execs and networks, and is never held
// while a sandbox or a client is awaited. A container's own lock orders the slow steps of its life, and is taken first.
type engine struct {
	Backend
	options Options
	id      string
	ctx     context.Context // It ends with the run.
	cancel  context.CancelFunc
	work    sync.WaitGroup // It counts the requests, and the goroutines that outlive one.

	volumes   *mounts.Store
	events    *journal
	transfers chan struct{} // It holds one value for each archive in transit.

	mu         sync.Mutex
	images     map[string]*Image // The key is the reference that was pulled, in full.
	containers []*container      // The oldest is first.
	networks   []*network
	execs      map[string]*exec
	sandboxes  int // This counts those that are opening or closing too.
	published  int
	retained   int
}

func newEngine(backend Backend, options Options) *engine {
	e := &engine{
		Backend:   backend,
		options:   options,
		id:        newID(),
		volumes:   mounts.NewStore(filepath.Join(options.Dir, "volumes")),
		events:    newJournal(),
		transfers: make(chan struct{}, maxTransfers),
		images:    map[string]*Image{},
		networks:  predefinedNetworks(),
		execs:     map[string]*exec{},
	}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	return e
}

// admit counts a request as work, unless the run is ending.
func (e *engine) admit() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ctx.Err() != nil {
		return false
	}
	e.work.Add(1)
	return true
}

// close ends all work, and removes the containers and the volumes.
func (e *engine) close() {
	e.mu.Lock()
	e.cancel() // This closes every sandbox and every connection, so no work is left waiting.
	e.mu.Unlock()
	e.work.Wait()
	for _, c := range e.allContainers() {
		_ = e.remove(c, true) // Only a removal without force can fail.
	}
	e.volumes.Close()
}

func (e *engine) allContainers() []*container {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.containers)
}

func newID() string {
	var random [32]byte
	rand.Read(random[:])
	return hex.EncodeToString(random[:])
}

func shortID(id string) string { return id[:12] }

// A named thing is a container or a network.
type named interface {
	identity() (id, name string)
}

// lookUp finds a thing as Docker does: by its ID, else by its name, else by a start that only its ID has.
func lookUp[T named](all []T, key string) (found T, ok bool) {
	var byName, byPrefix []T
	for _, thing := range all {
		switch id, name := thing.identity(); {
		case id == key:
			return thing, true
		case name == key:
			byName = append(byName, thing)
		case key != "" && strings.HasPrefix(id, key):
			byPrefix = append(byPrefix, thing)
		}
	}
	if len(byName) == 1 {
		return byName[0], true
	}
	if len(byPrefix) == 1 {
		return byPrefix[0], true
	}
	return found, false
}

// labelBytes estimates the memory of labels.
func labelBytes(labels map[string]string) (size int) {
	for key, value := range labels {
		size += len(key) + len(value) + 32
	}
	return size
}

func checkLabels(labels map[string]string) error {
	if labelBytes(labels) > maxLabels {
		return invalid("the labels of a network or a volume can have at most %d KiB; use fewer or shorter ones", maxLabels>>10)
	}
	return nil
}

// orEmpty keeps a client from getting null where Docker gives an object.
func orEmpty(labels map[string]string) map[string]string {
	if labels == nil {
		return map[string]string{}
	}
	return labels
}
