package secret

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/agentspec/agentspec/compiler/plan"
)

type sharedKey struct{}

// shared holds what commands have printed.
type shared struct {
	mu      sync.Mutex
	answers map[string]answer
}

type answer struct {
	value Value
	err   error
	at    time.Time
}

// Share returns a context in which vaults run a source's command once between them, or once for each
// refresh. A password manager would otherwise ask its user once for each run of a batch.
func Share(ctx context.Context) context.Context {
	if ctx.Value(sharedKey{}) != nil {
		return ctx
	}
	return context.WithValue(ctx, sharedKey{}, &shared{answers: map[string]answer{}})
}

// readShared is read, and also returns when the value was read. It returns none that was read at or before stale.
func readShared(ctx context.Context, source plan.SecretSource, dir string, stale time.Time) (reading, time.Time, error) {
	s, ok := ctx.Value(sharedKey{}).(*shared)
	if !ok || len(source.Command) == 0 && source.Keyring == "" {
		found, err := read(ctx, source, dir)
		return found, time.Now(), err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	key := fmt.Sprintf("%q %q", source.Command, source.Keyring)
	a, known := s.answers[key]
	if !known || a.err != nil || !a.at.After(stale) || source.Refresh > 0 && time.Since(a.at) >= source.Refresh.Duration() {
		value, err := readText(ctx, source, dir)
		a = answer{valueOf(value), err, time.Now()}
		s.answers[key] = a
	}
	return reading{value: a.value()}, a.at, a.err
}
