package reach

import (
	"cmp"
	"fmt"
	"iter"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
)

// An Example is traffic that one set of rules allows and the other denies, or sends elsewhere.
type Example struct {
	Host    egress.Host `json:"host"`
	Port    uint16      `json:"port"`
	Method  string      `json:"method"`           // CONNECT for a connection that carries anything
	Path    string      `json:"path,omitempty"`   // empty for CONNECT
	Address netip.Addr  `json:"address,omitzero"` // where it goes, if that is fixed
	Private bool        `json:"private,omitempty"`

	Operation egress.Operation `json:"operation,omitempty"` // what its body asks for, if that is GraphQL
}

func (e Example) String() string {
	authority := net.JoinHostPort(string(e.Host), strconv.Itoa(int(e.Port)))
	s := e.Method + " " + authority
	switch {
	case e.Path == "":
	case e.Port == 80:
		s = e.Method + " http://" + strings.TrimSuffix(authority, ":80") + e.Path
	default:
		s = e.Method + " https://" + strings.TrimSuffix(authority, ":443") + e.Path
	}
	if e.Operation != "" {
		s += " with a " + string(e.Operation)
	}
	if e.Address.IsValid() {
		return fmt.Sprintf("%s at %v", s, e.Address)
	}
	if e.Private {
		return s + " at a private address"
	}
	return s
}

// example looks for traffic that shows a gain, among instances of the patterns that gained.
func (c *comparison) example(before, now egress.Rules, host egress.Host, port uint16, gained []egress.Request) *Example {
	// Traffic that has changed its route may be a small part of a pattern: that which another rule takes too.
	candidates := slices.Clone(gained)
	for _, r := range slices.Concat(before, now) {
		for _, o := range r.Requests {
			if both, ok := c.overlap(gained[0], o); ok {
				candidates = append(candidates, both)
			}
		}
	}
	for _, q := range candidates {
		whole, operation := q.Split()
		for method, path := range instances(whole) {
			for _, r := range slices.Concat(before, now) {
				for _, pattern := range r.Requests {
					if !c.spendWork(pattern, egress.Request(path)) {
						return nil
					}
				}
			}
			was := before.ForOperation(method, path, operation)
			is := now.ForOperation(method, path, operation)
			tried := Example{Host: host, Port: port, Method: method, Path: path, Operation: operation}
			if e := tried.ifGained(was, is); e != nil {
				return e
			}
		}
		connect := Example{Host: host, Port: port, Method: http.MethodConnect}
		if e := connect.ifGained(before.Open(), now.Open()); e != nil && q == anything {
			return e
		}
	}
	return nil
}

// ifGained returns e with its route, if the rules that allow it now go further than those that did.
func (e Example) ifGained(was, is egress.Rules) *Example {
	route := is.Route()
	old := was.Route()
	if len(is) == 0 || len(was) > 0 && route.Address == old.Address && (old.Private || !route.Private) {
		return nil
	}
	e.Address = route.Address
	e.Private = route.Private && len(was) > 0
	return &e
}

// instances yields requests that q matches, the most natural first.
func instances(q egress.Request) iter.Seq2[string, string] {
	method, pattern, _ := strings.Cut(string(cmp.Or(q, "* /**")), " ")
	methods := []string{method}
	if method == "*" {
		methods = []string{http.MethodPost, http.MethodGet, http.MethodDelete, "PROPFIND"}
	}
	return func(yield func(string, string) bool) {
		for _, word := range []string{"example", "0"} {
			for _, segments := range []string{"/*", "/*/*", "", "/", strings.Repeat("/*", 9)} {
				filled := strings.ReplaceAll(strings.ReplaceAll(pattern, "/**", segments), "*", word)
				path, err := egress.CleanPath(cmp.Or(filled, "/"))
				for _, method := range methods {
					if err == nil && !yield(method, path) {
						return
					}
				}
			}
		}
	}
}
