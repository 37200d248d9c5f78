package fsutil

import (
	"context"
	"time"

	"github.com/gofrs/flock"
)

const lockRetry = 5 * time.Millisecond

// Lock waits for a lock file, which is released by closing the result. The kernel drops
// the lock when its holder dies, so no process id is stored and none can go stale.
func Lock(ctx context.Context, path string) (*flock.Flock, error) {
	l := flock.New(path)
	_, err := l.TryLockContext(ctx, lockRetry)
	return l, err
}

// LockShared is [Lock] for a lock that many may hold at once. It keeps out only callers of Lock.
func LockShared(ctx context.Context, path string) (*flock.Flock, error) {
	l := flock.New(path)
	_, err := l.TryRLockContext(ctx, lockRetry)
	return l, err
}
