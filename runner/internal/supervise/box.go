package supervise

import (
	"cmp"
	"net"
	"net/netip"
	"path"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/control"
	"github.com/agentspec/agentspec/runner/internal/deliver"
	"github.com/agentspec/agentspec/runner/internal/proxy"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
)

// A box is one of a run's sandboxes.
type box struct {
	deliver.Site

	process channel.Process // its command, without any secret
	start   channel.Start   // the same with its secrets and its proxy, once that has started
	board   switchboard
	gate    *proxy.Gate // for a sandbox that shares the host's loopback
	streams *streams    // for a sandbox that does not see the host's files

	container string // the name of the container whose sandbox it is, if it is one's

	guest atomic.Pointer[sandbox.Guest] // set while its command runs
	early atomic.Pointer[sandbox.Guest] // set before that, since a command can connect before it is known to have started
}

func (b *box) target() artifact.Target { return b.Artifact.Target }

func (b *box) timeLimit() time.Duration { return b.Artifact.Run.Limits.Time.Duration() }

// job returns as much of what starts the sandbox as the box knows by itself.
func (b *box) job() sandbox.Job {
	job := sandbox.Job{Dir: b.Dir, Launch: b.Launch, Notify: b.Notify, Limit: b.timeLimit(), Egress: &b.board, Start: b.start}
	if b.streams != nil {
		job.Files = b.streams
	}
	return job
}

// dial connects to a port of the sandbox's loopback.
func (b *box) dial(port uint16) (net.Conn, error) {
	g := b.guest.Load()
	if g == nil {
		return nil, control.ErrNotRunning
	}
	return g.Dial(port)
}

// dialOwn connects to a port of one of the sandbox's own addresses, or of either loopback if addr is zero.
func (b *box) dialOwn(addr netip.Addr, port uint16) (net.Conn, error) {
	g := cmp.Or(b.guest.Load(), b.early.Load())
	if g == nil {
		return nil, control.ErrNotRunning
	}
	return g.DialAt(addr, port)
}

// exec starts a command beside the sandbox's own. hasTerm says that the environment of that one has TERM.
func (b *box) exec(e control.Exec, hasTerm bool) (ssh.Channel, <-chan *ssh.Request, error) {
	g := b.guest.Load()
	if g == nil {
		return nil, nil, control.ErrNotRunning
	}
	p := b.start.Process
	p.Command = e.Command
	p.Terminal = e.Terminal
	p.AsRoot = e.Root
	p.Abilities = abilities(b.Artifact.Run, e.Abilities)
	p.Dir = b.Launch.Root.Path(path.Join(inside.Workspace, e.Dir))
	p.Beside = true
	p.Again = true
	if p.Terminal != nil && !hasTerm {
		p.Env = append(slices.Clone(p.Env), "TERM="+usualTerm)
	}
	return g.Open(channel.Start{Process: p})
}

// home returns the directory of the host that gets what is written in the sandbox's home. On a
// resumed run it is hostile. It is empty if the spec has put the home in the workspace or a mount.
func (b *box) home() string {
	for _, v := range b.Artifact.Run.Volumes {
		if v.Kind == artifact.HomeVolume {
			return b.VolumeDir(v).Top()
		}
	}
	return ""
}
