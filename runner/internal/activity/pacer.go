package activity

import (
	"context"
	"sync"
	"time"
)

// A person's turns pass at once. Of a flood, one passes in each period.
const (
	burst  = 5
	period = 10 * time.Second
)

// A pacer does one job whenever it is asked, but at a bounded rate. What is asked too early is folded, and done later.
type pacer struct {
	job   func()
	asked chan struct{}

	mu   sync.Mutex
	paid time.Time     // when the jobs so far would have been done, at one to a period
	done chan struct{} // is closed when the next job to begin has ended
}

func newPacer(job func()) *pacer {
	return &pacer{job: job, paid: time.Now(), asked: make(chan struct{}, 1), done: make(chan struct{})}
}

// ask does not block. The result is closed once the job has been done, or at once if the job is put off.
func (p *pacer) ask() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case p.asked <- struct{}{}:
	default:
	}
	if p.delay() > 0 {
		putOff := make(chan struct{})
		close(putOff)
		return putOff
	}
	return p.done
}

// delay returns how long the next job must wait. The caller holds the lock.
func (p *pacer) delay() time.Duration { return time.Until(p.paid) - (burst-1)*period }

// serve does the jobs until ctx ends, and drops one that is still put off by then.
func (p *pacer) serve(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.asked:
		}
		p.mu.Lock()
		delay := p.delay()
		p.mu.Unlock()
		awaitAtMost(ctx, nil, delay)
		if ctx.Err() != nil {
			return
		}
		done := p.begin()
		p.job()
		close(done)
	}
}

// begin counts a job, which answers all who have asked so far.
func (p *pacer) begin() (done chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-p.asked:
	default:
	}
	if now := time.Now(); p.paid.Before(now) {
		p.paid = now
	}
	p.paid = p.paid.Add(period)
	done = p.done
	p.done = make(chan struct{})
	return done
}

// awaitAtMost waits for done, which may be nil, for no longer than limit or ctx.
func awaitAtMost(ctx context.Context, done <-chan struct{}, limit time.Duration) {
	select {
	case <-ctx.Done():
	case <-done:
	case <-time.After(limit):
	}
}
