package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/runner/internal/forge"
)

// gitRule is the log's word for what the field git decides.
const gitRule = "git"

// serveGit hands a request for a repository to the forge. If that has no grant for it and an egress rule allows it,
// it is left to be passed on, without the user's credentials.
func (x *exchange) serveGit(w http.ResponseWriter, r *http.Request, c *client) (answered bool, err error) {
	request, isGit := x.p.Git.Read(forge.Server{Host: x.host, Port: x.port}, r)
	if !isGit {
		return false, nil
	}
	if !request.Granted && len(x.rules.ForRequest(request.Method, request.Path)) > 0 {
		return false, nil
	}
	x.note(func(e *audit.Entry) { e.Rule = gitRule })
	reply := &loggedReply{ResponseWriter: w, x: x}
	r.Body = io.NopCloser(io.TeeReader(r.Body, tally{&x.sent}))
	err = x.p.Git.Serve(reply, r, request, gitLink{x, c})
	if denial, denied := errors.AsType[*forge.Denial](err); denied {
		err = &refusal{rule: gitRule, reason: denial.Reason, fix: denial.Fix, specific: true}
		if denial.Tell != nil { // The log comes first, and then an answer that git shows.
			x.refuse(err)
			denial.Tell(w)
			return true, nil
		}
	}
	if err != nil && reply.begun {
		x.refuse(err)
		panic(http.ErrAbortHandler) // so that the client does not take a cut reply for a whole one
	}
	return true, err
}

// A loggedReply notes its status and its size in the exchange's entry.
type loggedReply struct {
	http.ResponseWriter
	x     *exchange
	begun bool
}

func (l *loggedReply) WriteHeader(status int) {
	l.begun = true
	l.x.note(func(e *audit.Entry) { e.Status = status })
	l.ResponseWriter.WriteHeader(status)
}

func (l *loggedReply) Write(p []byte) (int, error) {
	if !l.begun {
		l.WriteHeader(http.StatusOK)
	}
	l.x.received.Add(int64(len(p)))
	return flushing{l.ResponseWriter}.Write(p)
}

func (l *loggedReply) Unwrap() http.ResponseWriter { return l.ResponseWriter }

// A gitLink is the forge's way out for one exchange. Addresses are judged, uploads counted and hosts taken back as for any other.
type gitLink struct {
	x *exchange
	c *client
}

// RoundTrip sends a request of the forge's own: to the git server, or to where that says that a large file is.
func (l gitLink) RoundTrip(r *http.Request) (*http.Response, error) {
	x := l.x
	name, port := splitAuthority(r.URL.Host, schemePort(r.URL))
	host, err := egress.ParseHost(name)
	if err != nil {
		return nil, err
	}
	rules, takenFromRun := x.p.rulesFor(host)
	switch {
	case r.URL.Scheme != "https":
		return nil, &refusal{rule: gitRule, reason: fmt.Sprintf("the server sends it on to %s without TLS", host)}
	case takenFromRun:
		return nil, takenBack()
	case slices.ContainsFunc(x.p.DeniedHosts, func(denied egress.Pattern) bool { return denied.Matches(host) }):
		return nil, &refusal{rule: gitRule, reason: fmt.Sprintf("the server sends it on to %s, which the policy denies", host)}
	}
	// The rule by which the proxy serves a host has no address, and would hide that of a wildcard.
	rules = slices.DeleteFunc(slices.Clone(rules), isServed)
	d := destination{host: host, port: port, route: rules.ForPort(port).Route(), rule: gitRule, secret: true}
	if host == x.host { // A company's own server is usually at a private address, and its certificate proves its name.
		d.route.Private = true
	} else {
		x.note(func(e *audit.Entry) { e.SentOn = string(host) })
	}
	r = r.WithContext(context.WithValue(r.Context(), requestKey{}, r.Context()))
	if r.Body != nil {
		// A large file counts for the repository's host, wherever that stores it. The connection counts for the limits of its own host.
		limits := slices.DeleteFunc(x.p.limitsFor(x.host), func(rule egress.Rule) bool { return rule.Host.Matches(host) })
		if refused := x.p.uploads.check(limits, r.ContentLength); refused != nil {
			return nil, refused
		}
		r.Body = meteredBody{r.Body, &x.p.uploads, limits}
	}
	return x.p.transport(l.c, d).RoundTrip(r)
}

// Adopt makes a connection that ssh carries one of the proxy's own.
func (l gitLink) Adopt(conn net.Conn) (net.Conn, error) { return l.x.p.adopt(conn, l.x.destination()) }
