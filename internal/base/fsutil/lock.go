package fsutil

import (
	"context"
	"fmt"
	"time"

	"github.com/gofrs/flock"
)

const (
	lockRetry   = 5 * time.Millisecond
	holderCheck = 2 * time.Second
)

// Lock waits for a lock file, which is released by closing the result. The kernel drops
// the lock when its holder dies, so no process id is stored and none can go stale.
func Lock(ctx context.Context, path string) (*flock.Flock, error) {
	defer watchHolder(ctx, path)()
	l := flock.New(path)
	_, err := l.TryLockContext(ctx, lockRetry)
	return l, err
}

// LockShared is [Lock] for a lock that many may hold at once. It keeps out only callers of Lock.
func LockShared(ctx context.Context, path string) (*flock.Flock, error) {
	defer watchHolder(ctx, path)()
	l := flock.New(path)
	_, err := l.TryRLockContext(ctx, lockRetry)
	return l, err
}

type lockNoticesKey struct{}

// WithLockNotices returns a context in which a wait for a lock tells notify if the holder is suspended. notify may be nil.
func WithLockNotices(ctx context.Context, notify func(message string)) context.Context {
	return context.WithValue(ctx, lockNoticesKey{}, notify)
}

// watchHolder gives that notice, at most once, until the result is called.
func watchHolder(ctx context.Context, path string) (end func()) {
	notify, _ := ctx.Value(lockNoticesKey{}).(func(string))
	if notify == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(holderCheck):
			}
			if pid := suspendedHolder(path); pid != 0 {
				notify(fmt.Sprintf("waiting: process %d holds a lock and is suspended; continue it with  kill -CONT %[1]d  "+
					"or, if it is a run's, end that with  agentspec stop", pid))
				return
			}
		}
	}()
	return cancel
}
