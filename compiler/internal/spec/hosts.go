package spec

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/idna"
	"golang.org/x/net/publicsuffix"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
)

const (
	maxHosts = 2000
	maxPorts = 256 // for one rule, since the guest listens on each port
)

// EgressFields is an evaluated #Egress.
type EgressFields struct {
	Presets []string
	Hosts   map[string]hostFields
}

type hostFields struct {
	Ports     []json.Number
	Private   bool
	Address   *string
	Requests  []string
	MaxUpload json.RawMessage
}

func (c *checker) egress(s scope, e EgressFields) {
	hosts := s.base.Key("egress").Key("hosts")
	if c.tooManyHosts(hosts, e.Hosts) {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(e.Hosts)) {
		f := hosts.Key(key)
		pattern, problem, hint := HostPattern(key)
		if problem == "" && slices.ContainsFunc(*s.rules, func(r egress.Rule) bool { return r.Host == pattern }) {
			problem = fmt.Sprintf("there are two rules for %s", pattern)
			hint = "merge them"
		}
		if problem != "" {
			c.report(c.src.AtLabel(f, problem, hint))
		} else if rule, ok := c.rule(f, pattern, e.Hosts[key]); ok {
			*s.rules = append(*s.rules, rule)
		}
	}
	c.expandPresets(s, e.Presets)
	for i, rule := range *s.rules {
		for j, broad := range *s.rules {
			if i != j && rule.Preset == "" && rule.MaxUpload == 0 && !rule.Address.IsValid() && !isClouds(broad) && broad.Covers(rule) {
				d := c.src.AtLabel(rule.Field,
					fmt.Sprintf("the rule for %s has no effect: %s allows all that it does", rule.Host, broad.Name()),
					"rules only add, so remove this one or narrow the other")
				d.Notes = []diag.Note{{Pos: c.src.Place(broad.Field).Label, Message: "the broader rule is here"}}
				c.report(d.AsWarning())
				break
			}
		}
	}
}

func (c *checker) tooManyHosts(f diag.Field, hosts map[string]hostFields) bool {
	if len(hosts) > maxHosts {
		c.report(c.src.AtLabel(f, fmt.Sprintf("there are more than %d hosts", maxHosts),
			`use a wildcard, such as "*.example.org"`))
	}
	return len(hosts) > maxHosts
}

// HostPattern reads a pattern, or says what is wrong with it and how to spell it.
func HostPattern(s string) (p egress.Pattern, problem, hint string) {
	p, err := egress.ParsePattern(s)
	if err != nil {
		return "", err.Error(), hostHint(s)
	}
	domain, wild := strings.CutPrefix(string(p), "*.")
	if egress.Host(domain).IsLocal() {
		return "", fmt.Sprintf("%s is the sandbox's own loopback, which tools reach without the proxy", s),
			`give the host's service a name:  "db.test": {address: "127.0.0.1", ports: [5432]}`
	}
	if suffix, icann := publicsuffix.PublicSuffix(domain); wild && suffix == domain && (icann || !strings.Contains(domain, ".")) {
		return "", fmt.Sprintf("%q covers a whole top-level domain, in which anyone can get a name", s),
			fmt.Sprintf(`name the site, as in "*.example.%s", or write "*" for any public address`, domain)
	}
	return p, "", ""
}

// hostHint returns the hint for a text that is not a host pattern. It guesses the rule that was meant.
func hostHint(s string) string {
	if _, err := netip.ParsePrefix(s); err == nil {
		return "a rule is for one name or address, not a range"
	}
	s = strings.TrimSpace(s)
	if !strings.Contains(s, "://") {
		s = "//" + s
	}
	u, err := url.Parse(s)
	if err != nil {
		u = &url.URL{}
	}
	host := u.Hostname()
	if at := strings.LastIndex(host, "*"); at >= 0 || strings.HasPrefix(host, ".") {
		host = "*." + strings.TrimLeft(host[at+1:], ".-")
	}
	if ascii, err := idna.ToASCII(strings.ToLower(host)); err == nil {
		host = ascii
	}
	p, err := egress.ParsePattern(host)
	if err != nil {
		return `write a name such as "api.example.org", a wildcard such as "*.example.org", or "*"`
	}
	if _, problem, hint := HostPattern(string(p)); problem != "" {
		return hint
	}
	var fields []string
	if u.Port() != "" {
		fields = append(fields, "ports: ["+u.Port()+"]")
	} else if u.Scheme == "http" {
		fields = append(fields, "ports: [80]")
	}
	if path := strings.TrimRight(u.EscapedPath(), "/*"); path != "" {
		fields = append(fields, fmt.Sprintf(`requests: ["GET %s/**"]`, path))
	}
	return fmt.Sprintf("write  %q: {%s}", p, strings.Join(fields, ", "))
}

func (c *checker) rule(f diag.Field, pattern egress.Pattern, h hostFields) (egress.Rule, bool) {
	before := len(c.diags)
	r := egress.Rule{Host: pattern, Private: h.Private, Field: f}
	for i, number := range h.Ports {
		r.Ports = append(r.Ports, c.port(f.Key("ports").Index(i), number))
	}
	r.Ports = slices.Compact(slices.Sorted(slices.Values(r.Ports)))
	if len(r.Ports) == 0 || len(r.Ports) > maxPorts {
		c.report(c.src.AtValue(f.Key("ports"), fmt.Sprintf("a rule needs from 1 to %d ports", maxPorts),
			"for example:  ports: [80, 443]"))
	}
	if h.Requests != nil && len(h.Requests) == 0 {
		c.report(c.src.AtValue(f.Key("requests"), "an empty list of requests allows nothing",
			`list some, as in  requests: ["GET /**"]  or remove the host`))
	}
	for i, s := range h.Requests {
		request, err := egress.ParseRequest(s)
		if err != nil {
			c.report(c.src.AtValue(f.Key("requests").Index(i), fmt.Sprintf("%q is not a request: %v", s, err), requestHint(s)))
		}
		r.Requests = append(r.Requests, request)
	}
	r.Requests = slices.Compact(slices.Sorted(slices.Values(r.Requests)))
	if h.MaxUpload != nil {
		size, ok := c.size(f.Key("maxUpload"), h.MaxUpload)
		r.MaxUpload = int64(size)
		if ok && size == 0 {
			c.report(c.src.AtValue(f.Key("maxUpload"), "with a maxUpload of zero, not even a request could be sent",
				`give it a size, such as "1MiB"`))
		}
	}
	c.route(&r, h.Address)
	return r, len(c.diags) == before
}

func requestHint(s string) string {
	if len(strings.Fields(s)) > 2 && (strings.Contains(s, "query") || strings.Contains(s, "mutation")) {
		return `write "POST /graphql query", and for each mutation one such as "POST /graphql mutation createIssue"`
	}
	words := append([]string{"GET"}, strings.Fields(s)...)
	method := words[max(0, len(words)-2)]
	target := words[len(words)-1]
	if u, err := url.Parse(target); err == nil && strings.Contains(target, "/") {
		if r, err := egress.ParseRequest(method + " /" + strings.TrimPrefix(u.EscapedPath(), "/")); err == nil {
			return fmt.Sprintf("did you mean %q?", r)
		}
	}
	return `write a method and a path, such as "GET /repos/acme/**"`
}

// route checks where a rule may lead.
func (c *checker) route(r *egress.Rule, address *string) {
	if address != nil {
		addr, err := netip.ParseAddr(*address)
		r.Address = addr.Unmap()
		if err != nil || addr.Zone() != "" || r.Address.IsUnspecified() || addr.IsMulticast() {
			hint := `write one such as "127.0.0.1", which is the host's loopback`
			if host, port, err := net.SplitHostPort(*address); err == nil {
				hint = fmt.Sprintf("write  address: %q, ports: [%s]", host, port)
			}
			c.report(c.src.AtValue(r.Field.Key("address"),
				fmt.Sprintf("%q is not an IP address that can be dialled", *address), hint))
			return
		}
	}
	literal, isLiteral := egress.Host(r.Host).Addr()
	switch {
	case r.Host == egress.Any && (r.Private || address != nil):
		c.report(c.src.AtLabel(r.Field, `"*" is any public address, and takes neither private nor address`,
			"give each private host a rule of its own"))
	case !isLiteral || address != nil || (egress.Route{Private: r.Private}).Permits(egress.Classify(literal)):
	case egress.Classify(literal) == egress.Private:
		c.report(c.src.AtLabel(r.Field, fmt.Sprintf("%v is a private address", literal),
			fmt.Sprintf("say so:  %q: private: true", r.Host)))
	default:
		c.report(c.src.AtLabel(r.Field, fmt.Sprintf("%v is a link-local, metadata or reserved address", literal),
			fmt.Sprintf("if you mean it, say so:  %[1]q: address: %[1]q", r.Host)))
	}
}
