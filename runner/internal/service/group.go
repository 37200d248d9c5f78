package service

import (
	"context"
	"slices"
	"sync"
)

// A Group is services that start in the order of their After, which must have no cycle, and stop in the reverse.
type Group struct {
	all   []*Service
	ready map[string]chan struct{}

	ctx  context.Context // ends with the first failure, which is its cause
	fail context.CancelCauseFunc
}

// StartGroup starts all the sandboxes at once, and each command when those that it comes after are ready.
// ctx can cancel that. The group must be stopped.
func StartGroup(ctx context.Context, all []*Service) *Group {
	g := &Group{all: all, ready: map[string]chan struct{}{}}
	g.ctx, g.fail = context.WithCancelCause(ctx)
	for _, s := range all {
		g.ready[s.Role.Name] = make(chan struct{})
	}
	for _, s := range all {
		s.Start(g.ctx, func(ctx context.Context) error { return g.await(ctx, s.Role.After) })
		go g.watch(s)
	}
	return g
}

func (g *Group) watch(s *Service) {
	if err := s.AwaitReady(g.ctx); err != nil {
		g.fail(err)
		return
	}
	close(g.ready[s.Role.Name])
	if end := s.Wait(); !end.Asked && !s.Role.Once {
		g.fail(s.endedEarly())
	}
}

func (g *Group) await(ctx context.Context, names []string) error {
	for _, name := range names {
		select {
		case <-g.ready[name]:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// Unready returns the names of the services that are not ready yet.
func (g *Group) Unready() []string {
	var names []string
	for _, s := range g.all {
		if !isClosed(g.ready[s.Role.Name]) {
			names = append(names, s.Role.Name)
		}
	}
	return names
}

// AwaitReady returns once all are ready, or else with the first [*Failure]. To end before that is a failure too.
func (g *Group) AwaitReady() error { return g.await(g.ctx, g.Unready()) }

// Stop stops each service once those that come after it are gone, and returns when all are.
// When hurry ends, the rest are killed.
func (g *Group) Stop(hurry context.Context) {
	g.fail(context.Canceled)
	gone := map[*Service]chan struct{}{}
	for _, s := range g.all {
		gone[s] = make(chan struct{})
	}
	var stopping sync.WaitGroup
	for _, s := range g.all {
		stopping.Go(func() {
			defer context.AfterFunc(hurry, s.Kill)()
			defer close(gone[s])
			// A task that has ended still stands between those that come before and after it.
			for _, other := range g.all {
				if slices.Contains(other.Role.After, s.Role.Name) {
					<-gone[other]
				}
			}
			s.Stop()
			s.Wait()
		})
	}
	stopping.Wait()
}
