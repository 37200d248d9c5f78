package proxy

import (
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/runner/internal/answers"
)

// maxGrantedPath is the longest path that is offered as a grant. The log would cut a much longer one.
const maxGrantedPath = 512

// narrowestGrant returns the least that "agentspec allow" takes and that would pass the exchange: a URL to read, or else its host.
// It is empty if there is none, as for an address that only a rule of the spec can open.
func (x *exchange) narrowestGrant() string {
	addr, isAddr := x.host.Addr()
	if x.p.Run == "" || isAddr && egress.Classify(addr) != egress.Public || x.port == 0 && x.entry.Method != audit.DNS {
		return ""
	}
	port := x.port
	if port == 0 {
		port = egress.HTTPSPort
	}
	authority := net.JoinHostPort(string(x.host), strconv.Itoa(int(port)))
	if path, ok := x.pathToRead(); ok {
		if x.secure {
			return "https://" + strings.TrimSuffix(authority, ":443") + path
		}
		return "http://" + strings.TrimSuffix(authority, ":80") + path
	}
	if !strings.Contains(string(x.host), ".") { // A bare word could be taken for a preset.
		return authority
	}
	return strings.TrimSuffix(authority, ":443")
}

// pathToRead returns the pattern for exactly the path of a request that only reads.
func (x *exchange) pathToRead() (string, bool) {
	if x.entry.Method != http.MethodGet && x.entry.Method != http.MethodHead {
		return "", false
	}
	path, err := egress.CleanPath(x.entry.Path)
	return strings.ReplaceAll(path, "*", "%2A"), err == nil && len(path) <= maxGrantedPath
}

// orHold returns what judge does. If that is a denial which the user could lift, and they want to be asked, it first waits for them.
func (x *exchange) orHold(judge func() *refusal) *refusal {
	r := judge()
	if r == nil || r.grant == "" || x.p.Desk == nil {
		return r
	}
	x.timer.Stop()
	x.note(func(e *audit.Entry) { e.Verdict = "" }) // Nothing is decided while it waits.
	request := answers.Held{Method: x.entry.Method, Host: string(x.host), Port: x.port, Path: x.entry.Path, Grant: r.grant}
	x.p.Desk.Hold(x.p.ctx, request, func() { x.logHeld(r) }, func() bool {
		rules, denied := x.p.rulesFor(x.host)
		return denied && len(rules.ForPort(x.port)) == 0 || answers.Pass(rules, request.Port, request.Method, request.Path)
	})
	x.timer.Reset(openAfter)
	return judge()
}

// logHeld writes the entry that says that the exchange waits. A later entry with its ID says what came of it.
func (x *exchange) logHeld(r *refusal) {
	x.mu.Lock()
	defer x.mu.Unlock()
	e := x.entry
	e.Verdict = audit.Deny
	e.Rule = r.rule
	e.Reason = r.reason
	e.Grant = r.grant
	e.Open = true
	e.Held = true
	x.p.Log.Write(e)
}

// portsToHold returns the ports on which a name that was refused is given an address all the same. A resolver gives up on
// a look-up within seconds, so it is the connection that is held.
func (x *exchange) portsToHold(r *refusal) []uint16 {
	if r.grant == "" || x.p.Desk == nil {
		return nil
	}
	ports := slices.DeleteFunc([]uint16{80, egress.HTTPSPort}, func(port uint16) bool {
		connection := &exchange{p: x.p, host: x.host, port: port}
		return !x.p.Desk.WouldHold(connection.narrowestGrant())
	})
	if len(ports) == 0 {
		return nil
	}
	return ports
}
