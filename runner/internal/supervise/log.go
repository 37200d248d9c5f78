package supervise

import (
	"context"
	"slices"
	"sync"

	"github.com/agentspec/agentspec/internal/base/debug"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/runner/internal/auditlog"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// A runLog is the one log of all of a run's proxies. It masks the secrets of them all.
type runLog struct {
	*auditlog.Log

	mu     sync.Mutex
	vaults []*secret.Vault
}

// logPath is in the run's directory, except for setup's run, whose directory does not last.
func (r *run) logPath() string {
	if l := r.job.layer; l != nil && l.log != "" {
		return l.log
	}
	return r.record.Path(state.LogFile)
}

// log returns the run's, which the first call opens.
func (r *run) log(ctx context.Context) *runLog {
	if r.entries == nil {
		l := &runLog{}
		l.Log = auditlog.New(r.logPath(), func(s string) string { return l.needles().Folded().MaskString(s) })
		l.Observe = func(e audit.Entry) {
			debug.Decide(ctx, "request", "verdict", e.Verdict, "method", e.Method, "host", e.Host, "port", e.Port, "rule", e.Rule)
			r.denials.Load().observe(e)
			r.noteRequest(e)
			if r.wiring.Request != nil {
				r.wiring.Request(e)
			}
		}
		r.onClose(l.Close)
		r.entries = l
	}
	return r.entries
}

func (l *runLog) mask(vault *secret.Vault) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Contains(l.vaults, vault) {
		l.vaults = append(l.vaults, vault)
	}
}

func (l *runLog) needles() secret.Needles {
	l.mu.Lock()
	defer l.mu.Unlock()
	var all secret.Needles
	for _, vault := range l.vaults {
		all = append(all, vault.Needles()...)
	}
	return all
}
