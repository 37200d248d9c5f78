package proxy

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/semaphore"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/internal/access/reach"
	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/runner/internal/auditlog"
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func randomPath(r *rand.Rand, segments ...string) (path string) {
	for range 1 + r.IntN(3) {
		path += "/" + pick(r, segments...)
	}
	return path
}

func randomOperation(r *rand.Rand) egress.Operation {
	return pick(r, "", egress.Query, egress.Mutation("a"), egress.Mutation("b"))
}

// randomRule draws from few enough hosts and paths that rules often overlap.
func randomRule(r *rand.Rand) egress.Rule {
	rule := egress.Rule{
		Host:  pick[egress.Pattern](r, "*", "*.a.test", "*.a.test", "*.b.a.test", "a.test", "b.a.test", "b.a.test", "c.b.a.test", "any.a.test"),
		Ports: pick(r, []uint16{443}, []uint16{443}, []uint16{80}, []uint16{80, 443}),
	}
	if rule.Host != egress.Any {
		rule.Private = r.IntN(5) == 0
		rule.Address, _ = netip.ParseAddr(pick(r, "", "", "", "", "127.0.0.1", "10.0.0.1"))
	}
	for range r.IntN(3) {
		rule.Requests = append(rule.Requests, egress.Request(pick(r, "GET", "GET", "POST", "*")+" "+randomPath(r, "x", "y", "%78", "*", "x*", "*y", "x*y", "**", "**", "")))
	}
	for i, q := range rule.Requests {
		if strings.HasPrefix(string(q), "POST") {
			rule.Requests[i] = q.For(randomOperation(r))
		}
	}
	slices.Sort(rule.Requests)
	rule.MaxUpload = pick[int64](r, 0, 0, 0, 0, 1, 2)
	return rule
}

// randomEdit changes a little, as a pull request does.
func randomEdit(r *rand.Rand, rules egress.Rules) egress.Rules {
	rules, other, i := slices.Clone(rules), randomRule(r), r.IntN(len(rules))
	switch r.IntN(7) {
	case 0:
		return append(rules, other)
	case 1:
		return slices.Delete(rules, i, i+1)
	case 2:
		rules[i].Ports, rules[i].MaxUpload = other.Ports, other.MaxUpload
	case 3:
		other.Host, other.Ports, other.Requests = rules[i].Host, rules[i].Ports, rules[i].Requests
		rules[i] = other
	case 4:
		rules[i].Host = other.Host
	default:
		rules[i].Requests = other.Requests
	}
	return rules
}

// An outcome is what the proxy decides about some traffic.
type outcome struct {
	allowed bool
	egress.Route
}

func (o outcome) exceeds(was outcome) bool {
	return o.allowed && (!was.allowed || o.Address != was.Address || o.Private && !was.Private)
}

// decide takes traffic through the proxy's own judgement, and dials nothing.
func decide(rules egress.Rules, e reach.Example) (outcome, egress.Rules) {
	p := &Proxy{Config: Config{Rules: rules, Added: func() egress.Rules { return nil }, Log: auditlog.New("", nil)}}
	p.bodies = semaphore.NewWeighted(maxHeldBodies)
	x := &exchange{p: p, port: e.Port, entry: audit.Entry{Host: string(e.Host)}}
	if x.judgeHost() != nil {
		return outcome{}, nil
	}
	if e.Method == http.MethodConnect {
		x.rules = x.rules.Open()
	} else if _, refused := x.judgeRequest(requestFor(e)); refused != nil {
		return outcome{}, nil
	}
	return outcome{len(x.rules) > 0, x.rules.Route()}, p.limitsFor(x.host)
}

// requestFor returns a request that has the example's operation, if there is one, in its body.
func requestFor(e reach.Example) *http.Request {
	document := strings.Replace(string(e.Operation), "mutation ", "mutation {", 1) + "}"
	if e.Operation == egress.Query {
		document = "{a}"
	}
	r := httptest.NewRequest(e.Method, "/", strings.NewReader(fmt.Sprintf(`{"query": %q}`, document)))
	r.RequestURI = e.Path
	r.Header.Set("Content-Type", "application/json")
	return r
}

func mostUpload(limits egress.Rules) int64 {
	most := int64(math.MaxInt64)
	for _, r := range limits {
		most = min(most, r.MaxUpload)
	}
	return most
}

func TestReviewSaysWidenedWheneverTheProxyAllowsMore(t *testing.T) {
	const pairs, requests = 5000, 60
	r := rand.New(rand.NewPCG(1, 2))
	summary := func(rules egress.Rules) access.Summary { return access.Summary{Run: access.Scope{Egress: rules}} }
	var quiet, wider, shown int
	for range pairs {
		var before egress.Rules
		for range 1 + r.IntN(4) {
			before = append(before, randomRule(r))
		}
		now := randomEdit(r, before)
		widened := access.Compare(summary(before), summary(now)).Only(access.Widened)
		for _, f := range widened {
			if strings.Contains(f.Text.String(), "more than") {
				continue
			}
			if wider++; f.Example == nil {
				continue
			}
			shown++
			was, _ := decide(before, *f.Example)
			if is, _ := decide(now, *f.Example); !is.exceeds(was) {
				t.Fatalf("%v is no example of %v\nbefore: %v\nnow: %v", f.Example, f.Text, before, now)
			}
		}
		if len(widened) > 0 {
			continue
		}
		quiet++
		for range requests {
			e := reach.Example{
				Host: pick[egress.Host](r, "other.test", "a.test", "b.a.test", "z.a.test", "any.a.test", "c.b.a.test", "z.b.a.test"), Port: pick[uint16](r, 80, 443),
				Method: pick(r, "GET", "GET", "POST", "PUT", "CONNECT"), Path: randomPath(r, "x", "y", "xy", "xzy", "%79", "z", ""),
				Operation: randomOperation(r),
			}
			was, oldLimits := decide(before, e)
			if is, limits := decide(now, e); is.exceeds(was) || is.allowed && mostUpload(limits) > mostUpload(oldLimits) {
				t.Fatalf("%v gains, and nothing is said to widen\nbefore: %v\nnow: %v", e, before, now)
			}
		}
	}
	// A comparison that called everything wider would be sound too.
	t.Logf("%d pairs did not widen; %d of %d findings have an example", quiet, shown, wider)
	if quiet < pairs/4 || shown < wider*99/100 {
		t.Error("too much is called wider without proof")
	}
}
