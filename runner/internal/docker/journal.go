package docker

import (
	"sync"
	"time"

	"github.com/moby/moby/api/types/events"
)

// An event is something that happened to a container, an image, a network or a volume. Its maps never change.
type event struct {
	at       time.Time
	kind     events.Type
	action   events.Action
	id, name string
	image    string // Only a container has this.
	labels   map[string]string
	details  map[string]string
}

// size estimates the memory that an event keeps in use.
func (ev event) size() int { return 1024 + len(ev.image) + labelBytes(ev.labels) }

// A journal keeps the latest events, numbered from 0. A follower holds only a number, so a slow one costs no memory.
type journal struct {
	mu    sync.Mutex
	kept  []event
	first int // This is the number of kept[0].
	bytes int
	added chan struct{} // It is closed and replaced at each event.
}

func newJournal() *journal { return &journal{added: make(chan struct{})} }

func (j *journal) add(ev event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	ev.at = time.Now()
	j.kept = append(j.kept, ev)
	j.bytes += ev.size()
	for j.bytes > maxEvents && len(j.kept) > 1 {
		j.bytes -= j.kept[0].size()
		j.kept[0] = event{}
		j.kept = j.kept[1:]
		j.first++
	}
	close(j.added)
	j.added = make(chan struct{})
}

// span returns the numbers of the oldest event that is kept, and of the next to come.
func (j *journal) span() (first, next int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.first, j.first + len(j.kept)
}

// get returns an event. If that is yet to come, it returns a channel to wait on, and if it is forgotten an error.
func (j *journal) get(number int) (ev event, pending <-chan struct{}, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch i := number - j.first; {
	case i < 0:
		return event{}, nil, failed("events came faster than this client read them")
	case i < len(j.kept):
		return j.kept[i], nil, nil
	}
	return event{}, j.added, nil
}
