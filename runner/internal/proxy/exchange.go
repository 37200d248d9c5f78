package proxy

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner/audit"
)

// openAfter is when an exchange that has not ended is logged for a first time.
const openAfter = time.Second

// defaultRule is the log's word for what denies all that no rule allows.
const defaultRule = "default"

// An exchange is one request or tunnel, from its judgement to its entry in the log.
type exchange struct {
	p     *Proxy
	host  egress.Host
	port  uint16
	rules egress.Rules // those that still allow it

	secure bool // it is a request within TLS

	followed pass // set if only a redirect allows it

	signing *signing     // set if the proxy is to sign the request for AWS
	held    atomic.Int64 // the room that its body has in the proxy's memory

	sent, received atomic.Int64
	timer          *time.Timer

	mu    sync.Mutex
	entry audit.Entry
	ended bool
}

// A refusal is a denial. Any other error is a failure to do what was allowed.
type refusal struct {
	rule, reason string
	fix          string // the line of a spec that would allow it
	command      string // or the command
	grant        string // the least that the user could allow to this run alone
	passing      bool   // no rule would help, and the same request may succeed later
	specific     bool   // see [audit.Entry]
	pastBudget   bool   // it is a call of a model, and no tokens are left
}

func (r *refusal) Error() string { return r.reason }

func (p *Proxy) begin(method, host string, port uint16) *exchange {
	x := &exchange{p: p, port: port, entry: audit.Entry{ID: p.Log.NextID(), Time: time.Now().UTC(), Method: method, Host: host, Port: port}}
	x.entry.Phase = p.Phase
	x.entry.Service = p.Service
	x.entry.Container = p.Container
	x.mu.Lock()
	defer x.mu.Unlock()
	x.timer = time.AfterFunc(openAfter, func() { x.log(true) })
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.active != nil {
		p.active[x] = true
	}
	return x
}

func (x *exchange) note(change func(*audit.Entry)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	change(&x.entry)
}

func (x *exchange) log(open bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.ended && x.entry.Verdict != "" {
		x.entry.Open, x.entry.Sent, x.entry.Received = open, x.sent.Load(), x.received.Load()
		x.p.Log.Write(x.entry)
	}
	if !open {
		x.ended = true
		x.timer.Stop()
	}
}

func (x *exchange) end() {
	x.log(false)
	x.releaseBody()
	x.p.mu.Lock()
	defer x.p.mu.Unlock()
	delete(x.p.active, x)
}

// forget ends an exchange that decided nothing.
func (x *exchange) forget() {
	x.note(func(e *audit.Entry) { e.Verdict = "" })
	x.end()
}

func (x *exchange) allow(rules egress.Rules) {
	x.rules = rules
	x.note(func(e *audit.Entry) { e.Verdict, e.Rule = audit.Allow, rules[0].Name() })
}

// refuse logs a denial or a failure, and returns the status and the text that tell the sandbox of it.
// The log comes first: a command that ends on being told has its denials looked up at once.
func (x *exchange) refuse(err error) (status int, message string) {
	defer x.log(false)
	x.mu.Lock()
	defer x.mu.Unlock()
	e := &x.entry
	where := e.Host
	if e.Port != 0 {
		where = fmt.Sprintf("%s:%d", e.Host, e.Port)
	}
	r, denied := errors.AsType[*refusal](x.explainOwn(err))
	if !denied {
		e.Reason = err.Error()
		e.Status = http.StatusBadGateway
		message = fmt.Sprintf("agentspec: %s is allowed, but the request failed: %v\n", where, err)
		return e.Status, x.p.Vault.NeedlesOf(x.host).MaskString(message)
	}
	passing := r.passing
	pastBudget := r.pastBudget
	e.Specific = r.specific
	r = x.p.forOwner(r)
	e.Verdict = audit.Deny
	e.Rule = r.rule
	e.Reason = r.reason
	e.Fix = r.fix
	e.Command = r.command
	e.Grant = r.grant
	e.Status = http.StatusForbidden
	message = fmt.Sprintf("agentspec: this sandbox may not make this request to %s: %s.\nRetrying will not help.", where, r.reason)
	switch {
	case pastBudget:
		e.Status = spentStatus
	case passing:
		message = fmt.Sprintf("agentspec: cannot reach %s: %s.", where, r.reason)
	case r.rule == deniedRule:
	case r.grant != "":
		message += fmt.Sprintf(" The user can allow it for this run by running, outside the sandbox:\n  agentspec allow --run %s %s",
			x.p.Run, text.Shell(r.grant))
		if r.command != "" {
			message += "\nor allow the whole host in agent.cue, with:\n  " + r.command
		}
	case r.command != "":
		message += " The user can allow it by running, outside the sandbox:\n  " + r.command
	case r.fix != "":
		message += " The user can allow it, for the next run, with this in agent.cue:\n  " + r.fix
	default:
		message += " Only the user can allow it, in agent.cue."
	}
	if e.Method == audit.DNS || e.Method == audit.TCP {
		e.Status = 0
	}
	return http.StatusForbidden, message + "\n"
}

// judgeHost finds the rules for the exchange's host and, unless it is a look-up, its port. It resolves nothing.
func (x *exchange) judgeHost() *refusal {
	var err error
	if x.host, err = egress.ParseHost(x.entry.Host); err != nil {
		return &refusal{rule: defaultRule, reason: err.Error()}
	}
	x.note(func(e *audit.Entry) { e.Host = string(x.host) })
	if err := x.p.Log.Err(); err != nil {
		return &refusal{rule: defaultRule, reason: "it could not be logged: " + err.Error()}
	}
	named, denied := x.p.rulesFor(x.host)
	rules := named.ForPort(x.port)
	if x.entry.Method == audit.DNS {
		rules = named
	}
	if x.host.IsLocal() {
		return &refusal{rule: defaultRule, reason: "the host's loopback is reached only by a name with an address", fix: fmt.Sprintf(`egress: hosts: "service.test": {address: "127.0.0.1", ports: [%d]}`, x.port)}
	}
	if len(rules) > 0 {
		x.allow(rules)
		return nil
	}
	if denied {
		return takenBack()
	}

	r := &refusal{rule: defaultRule, reason: "no egress rule allows this host", command: "agentspec allow " + string(x.host)}
	r.grant = x.narrowestGrant()
	wanted, exists := ownRule(named, x.host)
	if len(named) > 0 {
		r.rule, r.reason = named[0].Name(), fmt.Sprintf("no egress rule allows port %d", x.port)
	}
	if x.port != 0 {
		wanted.Ports = slices.Sorted(slices.Values(append(slices.Clone(wanted.Ports), x.port)))
	}
	if r.fix = fixLine(x.host, "{}"); x.port != 0 && !slices.Equal(wanted.Ports, []uint16{egress.HTTPSPort}) {
		r.fix, r.command = fixLine(x.host, "ports: ["+wanted.PortList()+"]"), fmt.Sprintf("%s:%d", r.command, x.port)
	}
	if exists {
		r.fix += " // in place of the ports that it has"
	} else if x.port == 0 {
		r.fix += " // for port 443; list any other in ports"
	}
	if addr, ok := x.host.Addr(); ok && (addr.Is6() || egress.Classify(addr) != egress.Public) || !wanted.Open() {
		r.command = ""
		if ok && egress.Classify(addr) == egress.Special {
			r.fix = "" // nothing suggests opening a metadata service
		}
	}
	return r
}

// ownRule returns the rule of egress.hosts for exactly this host, to which a fix must add.
func ownRule(rules egress.Rules, host egress.Host) (egress.Rule, bool) {
	for _, r := range rules {
		if r.Preset == "" && r.Host == egress.Pattern(host) {
			return r, true
		}
	}
	return egress.Rule{}, false
}

func fixLine(host egress.Host, fields string) string {
	return fmt.Sprintf("egress: hosts: %q: %s", host, fields)
}

// overrides are headers by which some servers let one method stand for another, as [squeezed] spells them.
var overrides = []string{"xhttpmethodoverride", "xhttpmethod", "xmethodoverride"}

// judgeRequest narrows the rules to those that allow a request, and returns the path to send.
func (x *exchange) judgeRequest(request *http.Request) (string, *refusal) {
	method := request.Method
	path := rawPath(request)
	if !x.rules.NeedsRequests() {
		x.allow(x.rules.Open())
		return egress.EscapePath(path), nil
	}
	path, err := egress.CleanPath(path)
	if err != nil {
		return "", &refusal{rule: x.rules[0].Name(), reason: err.Error()}
	}
	x.note(func(e *audit.Entry) { e.Path = path })
	methods := []string{method}
	for name, values := range request.Header {
		if slices.Contains(overrides, squeezed(name)) {
			methods = append(methods, values...)
		}
	}
	if len(methods) == 1 && x.rules.JudgesGraphQL(method, path) {
		return path, x.judgeGraphQL(request, path)
	}
	rules := x.rules
	for _, method := range methods {
		if rules = rules.ForRequest(method, path); len(rules) > 0 {
			continue
		}
		r := &refusal{rule: x.rules[0].Name(), reason: fmt.Sprintf("no egress rule allows %s %s", method, path)}
		if method == methods[0] {
			r.grant = x.narrowestGrant()
		}
		if request, err := egress.ParseRequest(method + " " + strings.ReplaceAll(path, "*", "%2A")); err == nil {
			r.fix = x.fixFor(request)
		}
		return "", r
	}
	x.allow(rules)
	return path, nil
}

// fixFor returns the line of a spec that would add a request to those of the exchange's host.
func (x *exchange) fixFor(request egress.Request) string {
	wanted, exists := ownRule(x.rules, x.host)
	var quoted []string
	for _, q := range append(slices.Clone(wanted.Requests), request) {
		quoted = append(quoted, fmt.Sprintf("%q", q))
	}
	fields := "requests: [" + strings.Join(quoted, ", ") + "]"
	switch route := x.rules.Route(); {
	case exists:
		fields += " // in place of the requests that it has"
	case route.Address.IsValid():
		fields = fmt.Sprintf("{address: \"%v\", ports: [%d], %s}", route.Address, x.port, fields)
	case route.Private:
		fields = fmt.Sprintf("{private: true, ports: [%d], %s}", x.port, fields)
	case x.port != egress.HTTPSPort:
		fields = fmt.Sprintf("{ports: [%d], %s}", x.port, fields)
	}
	return fixLine(x.host, fields)
}
