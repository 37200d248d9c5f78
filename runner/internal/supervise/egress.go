package supervise

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/runner/internal/forge"
	"github.com/agentspec/agentspec/runner/internal/proxy"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/tokens"
)

// A switchboard leads a sandbox's connections to the proxy of whichever command is running: prepare's, or the run's.
type switchboard struct {
	current   atomic.Pointer[proxy.Proxy]
	published sandbox.Published // Only the agent's sandbox has any.
}

func (b *switchboard) ServeProxy(conn net.Conn)    { b.current.Load().ServeProxy(conn) }
func (b *switchboard) Lookup(name string) []uint16 { return b.current.Load().Lookup(name) }
func (b *switchboard) ServeDirect(conn net.Conn, host string, port uint16) {
	if host == channel.PublishedHost {
		b.published.Serve(conn, port)
		return
	}
	b.current.Load().ServeDirect(conn, host, port)
}

// openNetwork takes the ports of the host that a sandbox needs.
func (r *run) openNetwork(b *box) error {
	network := b.target().Network
	if network == inside.Hosts {
		gate, err := proxy.NewGate()
		if err != nil {
			return err
		}
		r.onClose(gate.Close)
		b.gate = gate
		b.Host.ProxyPort = gate.Port()
	}
	r.ports = &portSet{listeners: map[uint16]*net.TCPListener{}}
	r.onClose(r.ports.close)
	numbers, err := r.ports.open(b.Artifact.Run.Ports, network, r.workspace().Tell)
	r.record.Ports = numbers
	return err
}

// startProxy gives a process its way out, and returns what it needs to use that.
// It can reach peers, unless that is nil. stop ends the proxy, and goes back to the one before.
func (r *run) startProxy(
	ctx context.Context, b *box, rules egress.Rules, vault *secret.Vault, p channel.Process, peers proxy.Peers,
) (start channel.Start, stop func(), err error) {
	entries := r.log(ctx)
	entries.mask(vault)
	agent := b.Artifact.Run.Agent
	denials := r.denials.Load()
	config := proxy.Config{
		Rules: rules, Vault: vault, Log: entries.Log, Network: proxy.HostNetwork(), Peers: peers, DeniedHosts: r.job.DeniedHosts,
		GuardAgentHosts: agent != nil && len(agent.Credentials) > 0,
		Tokens:          r.meter, Models: tokens.ModelsOf(r.job.Artifact.Run.Egress),
	}
	if role := b.Artifact.Run.Service; role != nil {
		if b.container != "" {
			config.Container = b.container
		} else {
			config.Service = role.Name
		}
	}
	switch {
	case r.job.layer != nil:
		config.Phase = audit.Setup
	case b == r.main && vault != r.vault: // Prepare has a vault of its own.
		config.Phase = audit.Prepare
	}
	if b == r.main && r.job.layer == nil {
		config.Git = r.forge(ctx, config.Phase)
	}
	forAgent := b == r.main && config.Phase == ""
	denials.configure(&config, forAgent)
	if forAgent {
		config.Reports = r.turns.tracker
	}
	if b.target().Network != inside.Hosts { // There, the loopback is the host's.
		config.DialOwn = b.dialOwn
	}
	out, err := proxy.New(config)
	if err != nil {
		return start, nil, err
	}
	forget := denials.watch(out)
	before := b.board.current.Swap(out)
	if b.gate != nil && before == nil {
		go b.gate.Serve(b.board.ServeProxy)
	}
	start = channel.Start{Process: p, Roots: slices.Concat(r.roots(), out.Certificate()), Secrets: vault.Files()}
	start.Env = b.environ(p.Env, vault)
	if config.Git != nil {
		start.Env = config.Git.Environ(start.Env)
	}
	start.Sudo = b.Artifact.Run.Sudo
	start.Places = b.Artifact.Run.Places()
	start.OwnHome = !p.AsRoot && p.Service == nil && b.home() != ""
	return start, sync.OnceFunc(func() {
		b.board.current.Store(cmp.Or(before, out))
		out.Close()
		forget()
	}), nil
}

// environ returns env with the proxy's real address, and with the variables of the secrets.
func (b *box) environ(env []string, vault *secret.Vault) []string {
	env = slices.Clone(env)
	if b.gate != nil {
		for i, e := range env {
			env[i] = strings.Replace(e, "=http://"+inside.ProxyAddress, "=http://"+b.gate.Authority(), 1)
		}
	}
	for _, variable := range vault.Env() {
		name, _, _ := strings.Cut(variable, "=")
		env = slices.DeleteFunc(env, func(e string) bool { return strings.HasPrefix(e, name+"=") })
		env = append(env, variable)
	}
	return withCredentials(env, b.Artifact.Run)
}

// withCredentials gives each of the agent's variables whose value is ${NAME} the placeholder of its credential NAME.
func withCredentials(env []string, spec artifact.Run) []string {
	if spec.Agent == nil {
		return env
	}
	values := seedValues(spec, env)
	for i, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		for _, credential := range spec.Agent.Credentials {
			if value == "${"+credential+"}" && spec.Agent.Env[name] == value {
				env[i] = name + "=" + values[credential]
			}
		}
	}
	return env
}

// forge returns what serves the repositories of a phase, or nil if that has none.
func (r *run) forge(ctx context.Context, phase audit.Phase) *forge.Forge {
	grants := r.job.Artifact.Run.Git
	if phase == audit.Prepare {
		grants = r.job.Artifact.Run.Prepare.Git
	}
	if len(grants) == 0 {
		return nil
	}
	return forge.New(ctx, grants, r.repo)
}
