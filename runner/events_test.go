package runner

import "testing"

func TestUnreadEventsAreCountedAndTheEndIsKept(t *testing.T) {
	q := newEventQueue()
	for _, last := range []Event{Started{}, Ended{}} {
		for range 2 * maxUnread {
			q.send(Notice{})
		}
		q.send(last)
	}
	q.close()
	q.send(Notice{})

	var notices, dropped, others int
	for e := range q.events {
		switch e := e.(type) {
		case Notice:
			notices++
		case Dropped:
			dropped += e.Count
		default:
			others++
		}
	}
	if notices != maxUnread || dropped != 3*maxUnread || others != 2 {
		t.Errorf("%d notices came, %d were dropped, and %d of Started and Ended came", notices, dropped, others)
	}
}
