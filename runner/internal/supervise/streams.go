package supervise

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// streams are the volumes and mounts of a sandbox that does not see the host's files.
type streams struct {
	root   inside.Root
	mounts []plan.Mount // read-only, with real paths for sources

	mu       sync.Mutex // held while the copies are written or read
	frequent []*workspace.Stream
	caches   []*workspace.Stream // fetched only while nothing runs
	data     []*workspace.Stream // a service's, which is whole only once that has ended
}

// streamMounts gives the box its streams, so far with only its read-only mounts.
func (b *box) streamMounts() {
	b.streams = &streams{root: b.Launch.Root}
	for _, m := range b.Artifact.Run.Mounts {
		if !m.Writable() {
			m.Source = b.Host.Source(m)
			b.streams.mounts = append(b.streams.mounts, m)
		}
	}
}

func (s *streams) add(stream *workspace.Stream, isCache bool) {
	if isCache {
		s.caches = append(s.caches, stream)
	} else {
		s.frequent = append(s.frequent, stream)
	}
}

// Send fills the sandbox, each directory before those that lie in it.
func (s *streams) Send(ctx context.Context, guest workspace.Guest) error {
	sends := map[string]func() error{}
	for _, stream := range slices.Concat(s.frequent, s.caches, s.data) {
		sends[stream.At] = func() error { return stream.Send(ctx, guest) }
	}
	for _, m := range s.mounts {
		sends[s.root.Path(m.Path)] = func() error { return workspace.SendCopy(guest, m.Source, s.root.Path(m.Path), true) }
	}
	for _, at := range slices.Sorted(maps.Keys(sends)) {
		if err := sends[at](); err != nil {
			return err
		}
	}
	return nil
}

// Transfer brings the copies up to date. final says that nothing is running.
func (s *streams) Transfer(ctx context.Context, guest workspace.Guest, final bool) error {
	return s.transferAnd(ctx, guest, final, func() error { return nil })
}

// transferAnd keeps the copies as they are while read runs. If s is nil, it only calls read.
func (s *streams) transferAnd(ctx context.Context, guest workspace.Guest, final bool, read func() error) error {
	if s == nil {
		return read()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var errs []error
	for _, stream := range s.frequent {
		err := stream.Transfer(ctx, guest, final)
		if stream.Baseline.Commit != "" { // The home is not work, so its failure does not count.
			errs = append(errs, err)
		}
	}
	for _, stream := range s.caches {
		if final {
			_ = stream.Transfer(ctx, guest, final) // one that is cut short stays as it was
		}
	}
	for _, stream := range s.data {
		if final {
			errs = append(errs, fetchData(ctx, guest, stream))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return read()
}
