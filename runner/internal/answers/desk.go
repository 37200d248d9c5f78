package answers

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// Patience is how long a request is held.
	Patience = time.Minute

	maxQuestions = 16   // that wait for an answer at once
	maxWaiting   = 256  // requests, with their repeats
	maxKnown     = 1024 // grants that are considered in one start of a run

	// Other processes write the answers to a file, so a held request looks for its own this often.
	lookEvery = 100 * time.Millisecond
)

// A Held is a request that waits for the user, with its repeats. The type of that name in package runner describes the fields.
type Held struct {
	ID     int       `json:"id"`
	Method string    `json:"method"`
	Host   string    `json:"host"`
	Port   uint16    `json:"port"`
	Path   string    `json:"path,omitempty"`
	Grant  string    `json:"grant"`
	Count  int       `json:"count"`
	Until  time.Time `json:"until"`
}

// A Desk holds denied requests while the user answers. Several goroutines may use it at once.
type Desk struct {
	grantable func(grant string) bool
	changed   func()
	patience  time.Duration

	judging sync.Mutex      // is held while grantable is asked, and guards verdict
	verdict map[string]bool // of grantable, by grant

	mu        sync.Mutex
	questions []*question // oldest first
	declined  map[string]bool
	waiting   int
	lastID    int
}

type question struct {
	Held
	waiting int
	refused chan struct{}
}

// NewDesk returns a desk that holds a request only if the user could make its grant. It calls changed when [Desk.List] has.
func NewDesk(patience time.Duration, grantable func(grant string) bool, changed func()) *Desk {
	return &Desk{grantable: grantable, changed: changed, patience: patience, verdict: map[string]bool{}, declined: map[string]bool{}}
}

// WouldHold reports whether a request that needs a grant is one to ask the user about.
func (d *Desk) WouldHold(grant string) bool {
	d.mu.Lock()
	declined := d.declined[grant]
	d.mu.Unlock()
	if declined {
		return false
	}
	d.judging.Lock()
	defer d.judging.Unlock()
	verdict, known := d.verdict[grant]
	if !known && len(d.verdict) < maxKnown {
		verdict = d.grantable(grant)
		d.verdict[grant] = verdict
	}
	return verdict
}

// Hold returns once answered is true, the user has refused, the time is up or ctx has ended. It returns at once for a
// request that is not to be held. It calls asked if the request is held and is no repeat. The caller then judges it anew.
//
// What got no yes is not held again, or an agent that retries would wait a minute each time.
func (d *Desk) Hold(ctx context.Context, request Held, asked func(), answered func() bool) {
	if !d.WouldHold(request.Grant) {
		return
	}
	q, first := d.join(request)
	if q == nil {
		return
	}
	defer d.leave(q)
	if first {
		asked()
	}
	timeUp := time.After(time.Until(q.Until))
	look := time.Tick(lookEvery)
	for !answered() {
		select {
		case <-look:
		case <-timeUp:
			d.Refuse(q.ID)
			return
		case <-q.refused:
			return
		case <-ctx.Done():
			return
		}
	}
}

// join returns the question for a request, and whether that is new. It returns nil if there is no room.
func (d *Desk) join(request Held) (q *question, first bool) {
	defer d.changed()
	d.mu.Lock()
	defer d.mu.Unlock()
	i := slices.IndexFunc(d.questions, func(q *question) bool { return q.Grant == request.Grant })
	first = i < 0
	if d.declined[request.Grant] || d.waiting == maxWaiting || first && len(d.questions) == maxQuestions {
		return nil, false
	}
	if first {
		d.lastID++
		request.ID = d.lastID
		request.Until = time.Now().Add(d.patience)
		i = len(d.questions)
		d.questions = append(d.questions, &question{Held: request, refused: make(chan struct{})})
	}
	q = d.questions[i]
	q.Count++
	q.waiting++
	d.waiting++
	return q, first
}

func (d *Desk) leave(q *question) {
	defer d.changed()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.waiting--
	q.waiting--
	if q.waiting == 0 {
		d.questions = slices.DeleteFunc(d.questions, func(other *question) bool { return other == q })
	}
}

// Refuse says no to a held request and its repeats, and reports whether it was still held.
func (d *Desk) Refuse(id int) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := slices.IndexFunc(d.questions, func(q *question) bool { return q.ID == id })
	if i < 0 {
		return false
	}
	d.declined[d.questions[i].Grant] = true
	close(d.questions[i].refused)
	d.questions = slices.Delete(d.questions, i, i+1)
	return true
}

// List returns the requests that are held, oldest first.
func (d *Desk) List() (list []Held) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, q := range d.questions {
		list = append(list, q.Held)
	}
	return list
}
