// Package containerbox gives the Docker API its hold on sandboxes: a [Sandbox] for each container, and the [Agent] that
// the requests come from. It speaks only to their guests, and all that those say is hostile.
package containerbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/docker"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
)

// maxListening bounds the ports that a sandbox can claim to listen on, since its peers' guests listen on each.
const maxListening = 256

var errEnded = errors.New("the container's sandbox has ended")

// A Sandbox is that of one container.
type Sandbox struct {
	files

	held  *sandbox.Held
	base  channel.Start
	close func()

	mu    sync.Mutex
	names []string // as of the last start
}

// New takes over a sandbox. Each command gets the certificates, limits and variables of base, and can be root only if
// base is. release is called once, when Close has ended the sandbox.
func New(held *sandbox.Held, base channel.Start, release func()) *Sandbox {
	s := &Sandbox{files: files{held.Guest, "/"}, held: held, base: base}
	s.close = sync.OnceFunc(func() {
		held.Close()
		release()
	})
	return s
}

// Start is as in [docker.Sandbox].
func (s *Sandbox) Start(command docker.Command, names []string) (docker.Process, error) {
	s.mu.Lock()
	s.names = slices.Clone(names)
	s.mu.Unlock()
	start := s.base
	start.Process = s.process(command)
	return startProcess(s.held, start, command)
}

// Exec is as in [docker.Sandbox].
func (s *Sandbox) Exec(command docker.Command) (docker.Process, error) {
	p := s.process(command)
	p.Beside = true
	p.Again = true
	return startProcess(s.held, channel.Start{Process: p}, command)
}

// process returns what the guest is to run for a command.
func (s *Sandbox) process(command docker.Command) channel.Process {
	p := s.base.Process
	s.mu.Lock()
	p.Service = append(slices.Clone(s.names), inside.Hostname)
	s.mu.Unlock()
	p.Command = command.Args
	p.Dir = path.Join("/", command.Dir)
	p.User = command.User
	p.AsRoot = p.AsRoot && isRoot(command.User)
	p.Terminal = command.Terminal
	p.Places = slices.Concat(p.Places, command.Mounts)
	defaults := append(slices.Clone(p.Env), "HOSTNAME="+p.Service[0])
	if p.Terminal != nil {
		defaults = append(defaults, "TERM=xterm")
	}
	p.Env = withDefaults(command.Env, defaults)
	return p
}

func isRoot(user string) bool {
	name, _, _ := strings.Cut(user, ":")
	return name == "" || name == "root" || name == "0"
}

// withDefaults returns env and each of the defaults whose variable it lacks.
func withDefaults(env, defaults []string) []string {
	all := slices.Clone(env)
	for _, variable := range defaults {
		name, _, _ := strings.Cut(variable, "=")
		if !slices.ContainsFunc(env, func(e string) bool { return strings.HasPrefix(e, name+"=") }) {
			all = append(all, variable)
		}
	}
	return all
}

// Dial is as in [docker.Sandbox].
func (s *Sandbox) Dial(port uint16) (net.Conn, error) {
	stream, err := s.held.Dial(port)
	if _, refused := errors.AsType[*ssh.OpenChannelError](err); refused {
		return nil, fmt.Errorf("nothing listens on port %d of the container", port)
	}
	if err != nil {
		return nil, errEnded
	}
	return stream, nil
}

// Listening is as in [docker.Sandbox].
func (s *Sandbox) Listening(ctx context.Context) ([]uint16, error) {
	ports, err := ask[[]uint16](ctx, s.held.Guest, channel.Query{Verb: channel.ListeningVerb})
	return ports[:min(len(ports), maxListening)], err
}

// Gone is as in [docker.Sandbox].
func (s *Sandbox) Gone() <-chan struct{} { return s.held.Gone() }

// Close is as in [docker.Sandbox].
func (s *Sandbox) Close() { s.close() }
