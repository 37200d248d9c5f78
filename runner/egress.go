package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/auditlog"
	"github.com/agentspec/agentspec/runner/internal/proxy"
)

// A switchboard leads the sandbox's connections to the proxy of whichever command is running: prepare's, or the run's.
type switchboard struct{ current atomic.Pointer[proxy.Proxy] }

func (b *switchboard) ServeProxy(conn net.Conn)    { b.current.Load().ServeProxy(conn) }
func (b *switchboard) Lookup(name string) []uint16 { return b.current.Load().Lookup(name) }
func (b *switchboard) ServeDirect(conn net.Conn, host string, port uint16) {
	b.current.Load().ServeDirect(conn, host, port)
}

// startProxy gives a process its way out, and returns what it needs to use it. stop ends the proxy, and goes back to the one before.
func (s *supervisor) startProxy(rules egress.Rules, vault *secret.Vault, p channel.Process) (start channel.Start, stop func(), err error) {
	log := auditlog.New(s.path(logFile), func(text string) string { return vault.Needles().Folded().MaskString(text) })
	log.Observe = s.wiring.request
	agent := s.job.artifact.Run.Agent
	out, err := proxy.New(proxy.Config{
		Rules: rules, Added: s.addedRules(), Vault: vault, Log: log, Network: proxy.HostNetwork(),
		GuardAgentHosts: agent != nil && len(agent.Credentials) > 0,
	})
	if err != nil {
		return start, nil, err
	}
	before := s.board.current.Swap(out)
	start = channel.Start{Process: p, Roots: slices.Concat(s.roots(), out.Certificate()), Secrets: vault.Files()}
	start.Env = slices.Clone(p.Env)
	if s.gate != nil && before == nil {
		go s.gate.Serve(s.board.ServeProxy)
	}
	if s.gate != nil {
		for i, e := range start.Env {
			start.Env[i] = strings.Replace(e, "=http://"+inside.ProxyAddress, "=http://"+s.gate.Authority(), 1)
		}
	}
	for _, secret := range vault.Env() {
		name, _, _ := strings.Cut(secret, "=")
		start.Env = append(slices.DeleteFunc(start.Env, func(e string) bool { return strings.HasPrefix(e, name+"=") }), secret)
	}
	return start, sync.OnceFunc(func() {
		s.board.current.Store(cmp.Or(before, out))
		out.Close()
		log.Close()
	}), nil
}

// added is the rules that the user has allowed a run since it began.
type added struct {
	Version int          `json:"version"`
	Rules   egress.Rules `json:"rules"`
}

func (run *Run) readAdded() (added, error) {
	a, err := fsutil.ReadJSON[added](run.path(addedFile), recordVersion, 16<<20)
	if errors.Is(err, fs.ErrNotExist) {
		return added{Version: recordVersion}, nil
	}
	return a, err
}

// addedRules returns a function that follows the file which [Runner.Allow] writes.
func (run *Run) addedRules() func() egress.Rules {
	var mu sync.Mutex
	var seen fsutil.Stamp
	var rules egress.Rules
	return func() egress.Rules {
		mu.Lock()
		defer mu.Unlock()
		if info, err := os.Stat(run.path(addedFile)); err == nil && fsutil.StampOf(info) != seen {
			a, _ := run.readAdded() // one that cannot be read adds nothing
			seen = fsutil.StampOf(info)
			rules = a.Rules
		}
		return rules
	}
}

// Allow adds a rule, which the user has approved, to the running sandboxes of the spec at a real path. It returns their names.
func (r *Runner) Allow(ctx context.Context, spec string, rule egress.Rule) (names []string, err error) {
	all, err := r.lockWorkspace(ctx, lockFile, fsutil.Lock)
	if err != nil {
		return nil, err
	}
	defer all.Close()
	runs, err := r.List()
	for _, run := range runs {
		if !run.live() || string(run.record.Spec) != spec {
			continue
		}
		a, err := run.readAdded()
		if err == nil {
			a.Rules = append(a.Rules, rule)
			err = fsutil.WriteJSON(run.path(addedFile), a, 0o600)
		}
		if err != nil {
			return names, fmt.Errorf("cannot tell run %s: %w", run.record.Name, err)
		}
		names = append(names, run.record.Name)
	}
	return names, err
}
