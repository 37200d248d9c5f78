package activity

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/test/testenv"
)

// A rig notes all that a tracker does.
type rig struct {
	*Tracker

	mu                  sync.Mutex
	turn                state.Turn
	answer              string
	writes, checkpoints int
	events              []Event
}

func (r *rig) with(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *rig) SaveTurn(turn state.Turn) error {
	r.with(func() {
		r.turn = turn
		r.writes++
	})
	return nil
}

func (r *rig) SaveAnswer(answer string) error {
	r.with(func() { r.answer = answer })
	return nil
}

func newRig(t *testing.T, prompt string) *rig {
	r := &rig{}
	var err error
	r.Tracker, err = Start(Config{
		Store: r, Prompt: prompt,
		Mask:       strings.NewReplacer("hunter2", "[secret]").Replace,
		Checkpoint: func() { r.with(func() { r.checkpoints++ }) },
		Notify:     func(e Event) { r.with(func() { r.events = append(r.events, e) }) },
	})
	testenv.Check(t, err)
	t.Cleanup(func() { r.Stop() })
	return r
}

func TestReportedTextIsSafeToShow(t *testing.T) {
	for reported, want := range map[string]string{
		"two\r\nlines\tand\x1b[2J a \x1b]52;c;eA==\asequence": "two lines and a sequence",
		"it is hunter2":            "it is [secret]",
		"it is hun\x00ter\x1b[m2":  "it is [secret]",
		"\u202eturned \xff\u009b1": `\u202eturned 1`,
	} {
		r := newRig(t, "")
		r.Report(inside.Report{Activity: inside.Working, Prompt: reported, Message: reported})
		r.Stop()
		if r.turn.Prompt != want || r.turn.Message != want {
			t.Errorf("%q gives %+v, want %q", reported, r.turn, want)
		}
	}
	r := newRig(t, "")
	r.Report(inside.Report{Activity: inside.Waiting, Message: "hunter2" + strings.Repeat("é", inside.MaxReportText)})
	r.Stop()
	if len(r.turn.Message) > maxLine+3 || len(r.answer) > inside.MaxReportText || !strings.HasPrefix(r.answer, "[secret]é") {
		t.Errorf("a long answer gives a message of %d bytes, and is kept as %d bytes: %.20q", len(r.turn.Message), len(r.answer), r.answer)
	}
}

func TestAFloodOfTurnsIsFolded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "")
		told := 0
		notifier := NewNotifier(t.Context(), Recipients{Alert: func(string) { told++ }})
		r.config.Notify = notifier.Notify
		for i := range 6000 { // They take a minute.
			r.Report(inside.Report{Activity: inside.Working})
			r.Report(inside.Report{Activity: inside.Waiting, Message: fmt.Sprint(i)})
			time.Sleep(10 * time.Millisecond)
		}
		r.Stop()
		testenv.Check(t, notifier.Close(t.Context()))
		const most = burst + int(time.Minute/period) + 1
		if r.checkpoints < burst || r.checkpoints > most || told < burst || told > most || r.writes > 610 || r.answer != "5999" {
			t.Errorf("there were %d checkpoints, %d notifications and %d writes, and the answer is %q", r.checkpoints, told, r.writes, r.answer)
		}
	})
}

func TestOnlyATurnsFirstDenialIsTold(t *testing.T) {
	r := newRig(t, "")
	for _, hosts := range [][]string{{"a.test", "b.test"}, {"a.test", "c.test", "d.test"}} {
		r.Report(inside.Report{Activity: inside.Working})
		for _, host := range hosts {
			r.Denied(audit.Entry{Host: host})
		}
		r.Report(inside.Report{Activity: inside.Waiting})
	}
	r.Stop()
	var told []string
	for _, e := range r.events {
		if e.Kind == Denied {
			told = append(told, e.Message)
		}
	}
	if fmt.Sprint(told) != "[a.test c.test]" {
		t.Errorf("the user was told of %v", told)
	}
}

func TestEachHeldRequestIsTold(t *testing.T) {
	r := newRig(t, "")
	for _, host := range []string{"a.test", "a.test", "b.test"} {
		r.Denied(audit.Entry{Host: host, Held: true})
	}
	r.Stop()
	if len(r.events) != 3 {
		t.Errorf("the user was told of %v", r.events)
	}
}

func TestAnAgentWithAPromptWorksUntilItsEnd(t *testing.T) {
	r := newRig(t, "the task")
	r.Report(inside.Report{Activity: inside.Waiting})
	fmt.Fprint(r, "\x1b[1mDone\x1b[m\r\nwith hunter2\n")
	r.Stop()
	if r.turn.Activity != inside.Working || r.answer != "Done\nwith [secret]" {
		t.Errorf("the turn is %+v, and the answer %q", r.turn, r.answer)
	}
}
