package guest

import (
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// backgroundGrace is how long background processes have to end. It is less than the runner gives the whole sandbox.
const backgroundGrace = 2 * time.Second

// background holds the process groups of the spec's start. A group can outlast its leader, as a daemon does.
type background struct {
	mu       sync.Mutex
	groups   []int
	deadline time.Time // It is zero until they have been asked to end.
}

func (b *background) add(c *child) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.groups = append(b.groups, c.pid)
}

// terminate sends SIGTERM to each group, unless it has done so before.
func (b *background) terminate() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.groups) == 0 || !b.deadline.IsZero() {
		return
	}
	b.deadline = time.Now().Add(backgroundGrace)
	for _, group := range b.groups {
		_ = unix.Kill(-group, unix.SIGTERM) // It may have ended.
	}
}

// terminated reports whether they have been asked to end, after which no end is a failure.
func (b *background) terminated() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return !b.deadline.IsZero()
}

// stop terminates the groups, and returns once they are empty or their time is up.
func (b *background) stop() {
	b.terminate()
	for b.lingers() {
		time.Sleep(5 * time.Millisecond)
	}
}

func (b *background) lingers() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	hasMembers := func(group int) bool { return unix.Kill(-group, 0) == nil }
	return time.Now().Before(b.deadline) && slices.ContainsFunc(b.groups, hasMembers)
}
