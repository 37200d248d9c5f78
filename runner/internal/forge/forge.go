// Package forge serves the spec's git: it lets a sandbox fetch and push with the user's credentials, which stay on the host.
//
// The sandbox's git always speaks HTTPS, since [Forge.Environ] rewrites the addresses for SSH. The proxy hands each such request
// to [Forge.Read] and [Forge.Serve]. The forge passes none on. It makes a request of its own, by HTTPS with the
// user's credential helper or by the user's ssh, and returns only a reply that is git's.
package forge

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/git"
)

// A Forge serves the repositories of one phase of a run.
type Forge struct {
	grants plan.GitGrants
	user   git.Repo   // the workspace's repository, whose configuration is the user's
	origin git.Remote // that repository's; zero if it has none

	finding  sync.Mutex // held while git runs on the host to find a way, so that only one does
	ways     sync.Map   // the way that last worked, by wayKey
	tickets  tickets
	sessions chan struct{} // holds a token for each ssh that runs
	held     chan struct{} // holds a token for each push or batch that is in memory
}

// maxHeld bounds the requests that are read into memory at once. Further ones wait.
const maxHeld = 4

// New returns a forge for some grants. user is the repository that the workspace is in.
func New(ctx context.Context, grants plan.GitGrants, user git.Repo) *Forge {
	origin, _ := user.Origin(ctx)
	return &Forge{
		grants: grants, user: user, origin: origin,
		sessions: make(chan struct{}, maxSessions), held: make(chan struct{}, maxHeld),
	}
}

// A Link is the forge's way out.
type Link interface {
	// RoundTrip sends a request over verified TLS, if its host may be reached.
	http.RoundTripper
	// Adopt bounds a connection to the repository's host that the forge has made by itself.
	Adopt(net.Conn) (net.Conn, error)
}

// A Denial says that the grants do not allow a request.
type Denial struct {
	Reason string
	Fix    string                    // the line of a spec that would allow it, if one would
	Tell   func(http.ResponseWriter) // answers in git's own protocol; nil if git shows an error of HTTP
}

func (d *Denial) Error() string { return d.Reason }

// A Server is where the sandbox's git looks for repositories.
type Server struct {
	Host egress.Host
	Port uint16
}

// githubArchives is where npm first asks for a dependency on GitHub. It turns to git only after an answer in HTTP.
var githubArchives = Server{"codeload.github.com", egress.HTTPSPort}

// Servers returns those whose requests the forge must see.
func (f *Forge) Servers() (servers []Server) {
	for _, g := range f.grants {
		host, port := g.Repositories.Server()
		if server := (Server{host, port}); !slices.Contains(servers, server) {
			servers = append(servers, server)
		}
	}
	if slices.Contains(servers, Server{"github.com", egress.HTTPSPort}) {
		servers = append(servers, githubArchives)
	}
	return servers
}

// Serve answers a request that [Forge.Read] took for git's. The error is a [*Denial] if it is not allowed.
// After any other, a part of the reply may have been written.
func (f *Forge) Serve(w http.ResponseWriter, r *http.Request, request Request, link Link) error {
	c := &call{Forge: f, Request: request, ctx: r.Context(), link: link}
	switch {
	case request.kind == absent:
		http.NotFound(w, r)
		return nil
	case !request.Granted:
		return c.notGranted()
	case request.kind == listRefs:
		return c.listRefs(w)
	case request.kind == goImport:
		return c.goImport(w)
	case request.kind == lfsBatch:
		return c.holding(func() error { return c.lfsBatch(w, r) })
	case request.kind == lfsTransfer:
		return c.lfsTransfer(w, r)
	case request.service == receivePack:
		return c.holding(func() error { return c.push(w, r) })
	}
	return c.fetch(w, r)
}

// A call is one request that is being served.
type call struct {
	*Forge
	Request
	ctx  context.Context
	link Link
}

// holding waits for room in memory, and then serves a request that needs it.
func (c *call) holding(serve func() error) error {
	select {
	case c.held <- struct{}{}:
		defer func() { <-c.held }()
		return serve()
	case <-c.ctx.Done():
		return c.ctx.Err()
	}
}

func (c *call) notGranted() *Denial {
	if len(c.grants.For(c.repository)) == 0 {
		return &Denial{Reason: fmt.Sprintf("git does not grant %s", c.repository), Fix: fmt.Sprintf("git: %q: {}", c.repository)}
	}
	return &Denial{
		Reason: fmt.Sprintf("git grants no push to %s", c.repository),
		Fix:    fmt.Sprintf(`git: %q: push: ["agent/*"]`, c.repository),
	}
}
