// Package activity follows what a run's agent says of its turns, and tells the user when it needs them.
//
// Begin with [Start]. All that the sandbox reports is hostile. Its text is bounded, cleaned and masked, and
// whatever a report sets off, be it a write, a checkpoint or a notification, happens at a bounded rate.
package activity

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/runner/internal/state"
)

const (
	// saveGap is the least time between two writes of a run's turn.
	saveGap = 100 * time.Millisecond
	// checkpointPatience is how long the news of a turn's end waits for its checkpoint.
	checkpointPatience = 5 * time.Second
	// maxReportBytes allows for JSON, which may spell a byte with six.
	maxReportBytes = 8 * inside.MaxReportText
	// maxDeniedHosts is how many hosts the user is told of in one start of a run.
	maxDeniedHosts = 100
)

// A Store keeps a run's turn and answer.
type Store interface {
	SaveTurn(state.Turn) error
	SaveAnswer(string) error
}

// Config is what a [Tracker] works with.
type Config struct {
	Store Store
	// Earlier is the turn as the run's last start left it.
	Earlier state.Turn
	// Prompt is set if the agent has one task and then exits. It then works until its end, whatever it reports.
	Prompt string
	// Mask hides the run's secrets in a text.
	Mask func(string) string
	// Checkpoint keeps one of the run as it is now.
	Checkpoint func()
	// Notify and Progress must not block. Progress gets each step, and may be nil.
	Notify   func(Event)
	Progress func(step string)
}

// A Tracker follows one start of a run. While nothing is reported, it does nothing.
type Tracker struct {
	config      Config
	stop        func()
	changed     chan struct{}
	checkpoints *pacer
	workers     sync.WaitGroup
	reading     sync.Mutex // lets only one report at a time take memory

	mu          sync.Mutex
	turn        state.Turn
	answer      string
	unsaved     bool // the answer has yet to be saved
	ended       bool // a turn has ended since the last write
	deniedHosts map[string]bool
	toldOfTurn  bool // the user has been told of a denial in this turn
	output      tail

	saving sync.Mutex
	saved  state.Turn
}

// Start saves the turn with which a run begins. The Tracker must be stopped.
func Start(config Config) (*Tracker, error) {
	t := &Tracker{config: config, changed: make(chan struct{}, 1), deniedHosts: map[string]bool{}}
	t.turn = state.Turn{Prompt: config.Earlier.Prompt, Message: config.Earlier.Message}
	if config.Prompt != "" {
		t.turn = state.Turn{Activity: inside.Working, Since: time.Now(), Prompt: t.line(config.Prompt)}
		if err := config.Store.SaveAnswer(""); err != nil {
			return nil, err
		}
	}
	t.saved = t.turn
	if err := config.Store.SaveTurn(t.saved); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	t.stop = cancel
	t.checkpoints = newPacer(config.Checkpoint)
	t.workers.Go(func() { t.checkpoints.serve(ctx) })
	t.workers.Go(func() { t.keepSaving(ctx) })
	return t, nil
}

// Stop saves what is left to save, and returns the last message. It may be called again.
// An agent that had a prompt and reported no answer has the end of its output taken for one.
func (t *Tracker) Stop() (message string) {
	t.stop()
	t.workers.Wait()
	t.mu.Lock()
	if printed := t.output.take(); t.answer == "" && printed != "" {
		t.setAnswer(printed)
	}
	t.mu.Unlock()
	turn, _ := t.take()
	t.save(turn)
	return turn.Message
}

// ServeHTTP takes an [inside.Report].
func (t *Tracker) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	t.reading.Lock()
	defer t.reading.Unlock()
	var report inside.Report
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxReportBytes)).Decode(&report)
	if err != nil || report.Activity != inside.Working && report.Activity != inside.Waiting {
		http.Error(w, `agentspec: send up to 8 MiB of JSON, with "activity": "working" or "waiting"`, http.StatusBadRequest)
		return
	}
	t.Report(report)
	w.WriteHeader(http.StatusNoContent)
}

// Report takes the agent's word.
func (t *Tracker) Report(report inside.Report) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.config.Prompt == "" {
		t.setActivity(report.Activity)
	}
	switch {
	case report.Activity == inside.Waiting && report.Message != "":
		t.setAnswer(report.Message)
	case report.Activity == inside.Working:
		t.setStep(report)
	}
	select {
	case t.changed <- struct{}{}:
	default:
	}
}

func (t *Tracker) setActivity(activity inside.Activity) {
	if activity == t.turn.Activity {
		return
	}
	if activity == inside.Working {
		t.toldOfTurn = false
	}
	if t.turn.Activity == inside.Working {
		t.ended = true
	}
	if t.turn.Activity != "" || activity == inside.Working { // An agent that has only started up keeps its last words.
		t.turn.Message = ""
	}
	t.turn.Activity = activity
	t.turn.Since = time.Now()
}

func (t *Tracker) setAnswer(answer string) {
	t.answer = clip(t.config.Mask(answer), inside.MaxReportText)
	t.unsaved = true
	t.turn.Message = t.line(answer)
}

func (t *Tracker) setStep(report inside.Report) {
	if report.Prompt != "" && t.config.Prompt == "" {
		t.turn.Prompt = t.line(report.Prompt)
		t.turn.Message = ""
	}
	step := t.line(report.Message)
	if step == "" {
		return
	}
	t.turn.Message = step
	if t.config.Progress != nil {
		t.config.Progress(step)
	}
}

// Denied tells the user of a turn's first denial, unless they have been told of that host.
// A request that is held waits for them, so they are told of each. It does not block.
func (t *Tracker) Denied(e audit.Entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	isNews := !t.toldOfTurn && !t.deniedHosts[e.Host] && len(t.deniedHosts) < maxDeniedHosts
	if !isNews && !e.Held {
		return
	}
	if isNews {
		t.toldOfTurn = true
		t.deniedHosts[e.Host] = true
	}
	t.config.Notify(Event{Denied, t.line(cmp.Or(e.Host, e.Reason))})
}

// Write takes the standard output of an agent that has a prompt.
func (t *Tracker) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.output.add(p)
	return len(p), nil
}

// SetFiles saves how many files the run had changed when they were last read.
func (t *Tracker) SetFiles(n int, read time.Time) {
	t.saving.Lock()
	defer t.saving.Unlock()
	if !t.saved.FilesRead.Equal(read) {
		t.saved.Files = n
		t.saved.FilesRead = read
		_ = t.config.Store.SaveTurn(t.saved) // The listing is then out of date, and the run goes on.
	}
}

// keepSaving folds the reports into a few writes a second. Whoever learns of a turn's end finds its checkpoint there.
func (t *Tracker) keepSaving(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-t.changed:
		}
		turn, ended := t.take()
		if ended {
			awaitAtMost(ctx, t.checkpoints.ask(), checkpointPatience)
			turn = t.latestSince(turn)
		}
		t.save(turn)
		if ended && turn.Activity == inside.Waiting {
			t.config.Notify(Event{Waiting, turn.Message})
		}
		awaitAtMost(ctx, nil, saveGap)
	}
}

// latestSince returns the present turn, unless a further one has ended, which must first have its own checkpoint.
func (t *Tracker) latestSince(earlier state.Turn) state.Turn {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended {
		return earlier
	}
	return t.turn
}

// take returns the turn, and whether one has ended since the last call.
func (t *Tracker) take() (turn state.Turn, ended bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	ended = t.ended
	t.ended = false
	return t.turn, ended
}

// save writes the answer first, so that it is there for whoever sees the turn. After a failure the listing is out of date.
func (t *Tracker) save(turn state.Turn) {
	t.mu.Lock()
	answer := t.answer
	unsaved := t.unsaved
	t.unsaved = false
	t.mu.Unlock()
	if unsaved {
		_ = t.config.Store.SaveAnswer(answer)
	}
	t.saving.Lock()
	defer t.saving.Unlock()
	turn.Files = t.saved.Files
	turn.FilesRead = t.saved.FilesRead
	if turn != t.saved {
		t.saved = turn
		_ = t.config.Store.SaveTurn(turn)
	}
}
