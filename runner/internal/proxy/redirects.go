package proxy

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/base/lazy"
	"github.com/agentspec/agentspec/runner/audit"
)

// A package preset's hosts send large files' downloads to other hosts. Each such redirect lets the sandbox
// make that one request, with nothing of its own in it.

const (
	maxRedirects     = 1024 // that wait to be followed
	maxRedirectChain = 5
	redirectPatience = 5 * time.Minute
)

var redirectStatuses = []int{
	http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect,
}

// A download is a request that a redirect names.
type download struct {
	method string
	secure bool
	host   egress.Host
	port   uint16
	uri    string // the path and the query
}

// A pass allows a download as many times as a redirect has named it.
type pass struct {
	url     *url.URL
	preset  string
	hops    int
	left    int
	expires time.Time
}

type redirects struct {
	mu     sync.Mutex
	passes map[download]pass
}

// hold locks the passes, and drops those that have expired.
func (r *redirects) hold() (release func()) {
	r.mu.Lock()
	if r.passes == nil {
		r.passes = map[download]pass{}
	}
	maps.DeleteFunc(r.passes, func(_ download, p pass) bool { return time.Now().After(p.expires) })
	return r.mu.Unlock
}

func (r *redirects) add(d download, to *url.URL, preset string, hops int) {
	defer r.hold()()
	if _, known := r.passes[d]; !known && len(r.passes) == maxRedirects {
		// A pass is never used if a rule allows its download anyway. Such passes must not keep out a new one.
		byAge := func(a, b download) int { return r.passes[a].expires.Compare(r.passes[b].expires) }
		delete(r.passes, slices.MinFunc(slices.Collect(maps.Keys(r.passes)), byAge))
	}
	r.passes[d] = pass{to, preset, hops, r.passes[d].left + 1, time.Now().Add(redirectPatience)}
}

func (r *redirects) take(d download) (pass, bool) {
	defer r.hold()()
	p, found := r.passes[d]
	if p.left--; p.left > 0 {
		r.passes[d] = p
	} else {
		delete(r.passes, d)
	}
	return p, found
}

// rulesFor returns rules by which a host's name resolves and its TLS is opened, so that a request can be judged.
func (r *redirects) rulesFor(host egress.Host) (rules egress.Rules) {
	defer r.hold()()
	for d, p := range r.passes {
		if d.host == host {
			rules = append(rules, redirectRule(d, p))
		}
	}
	return rules
}

func redirectRule(d download, p pass) egress.Rule {
	return egress.Rule{
		Host: egress.Pattern(d.host), Ports: []uint16{d.port}, Requests: []egress.Request{"GET /"}, Preset: egress.RedirectPreset + p.preset,
	}
}

// downloadAt spells a URL as every client would: some decode or encode what others leave.
func downloadAt(method string, u *url.URL) (download, bool) {
	name, port := splitAuthority(u.Host, schemePort(u))
	host, err := egress.ParseHost(name)
	query, queryErr := url.PathUnescape(u.RawQuery)
	d := download{method, u.Scheme == "https", host, port, u.Path + "\x00" + query}
	return d, err == nil && queryErr == nil
}

// noteRedirect gives a pass for the place to which a reply sends a preset's download.
func (x *exchange) noteRedirect(request *http.Request, reply *http.Response) {
	preset, hops := x.followed.preset, x.followed.hops
	if i := slices.IndexFunc(x.rules, egress.Rule.FollowsRedirects); i >= 0 {
		preset = x.rules[i].Preset
	}
	isFetch := request.Method == http.MethodGet || request.Method == http.MethodHead
	isRedirect := slices.Contains(redirectStatuses, reply.StatusCode) && reply.Header.Get("Location") != ""
	if preset == "" || !isFetch || !isRedirect || hops >= maxRedirectChain {
		return
	}
	from := *request.URL
	from.Host = request.Host // It has no port that the client left out.
	to, err := from.Parse(reply.Header.Get("Location"))
	if err != nil || to.User != nil || to.Scheme != "https" && (to.Scheme != "http" || x.secure) {
		return
	}
	d, ok := downloadAt(request.Method, to)
	forbidden := slices.ContainsFunc(x.p.DeniedHosts, func(p egress.Pattern) bool { return p.Matches(d.host) })
	if !ok || forbidden || d.host.IsLocal() {
		return
	}
	x.p.redirects.add(d, to, preset, hops+1)
	x.note(func(e *audit.Entry) { e.SentOn = string(d.host) })
}

// judgeHostOrRedirect is [exchange.judgeHost] for a look-up or a connection, which may be on the way to a download.
func (x *exchange) judgeHostOrRedirect() *refusal {
	refused := x.judgeHost()
	if refused == nil || !x.mayRedirectHelp() {
		return refused
	}
	rules := x.p.redirects.rulesFor(x.host)
	if x.entry.Method != audit.DNS {
		rules = rules.ForPort(x.port)
	}
	if len(rules) == 0 {
		return refused
	}
	x.allow(rules)
	return nil
}

// mayRedirectHelp is false while nothing can be logged, and for a host that the user has taken back, even if they have since
// allowed a part of it. It is also false for an agent's host, where a URL could hold a stranger's key.
func (x *exchange) mayRedirectHelp() bool {
	_, takenBack := x.p.rulesFor(x.host)
	_, isAgents := x.agentRule()
	return !takenBack && !isAgents && x.p.Log.Err() == nil
}

var oneRange = lazy.Regexp(`^bytes=\d{1,15}-\d{0,15}$`)

// followRedirect uses up the pass for a request that no rule allows, if there is one. It then makes
// the request the very one that the redirect named, and returns its path.
func (x *exchange) followRedirect(r *http.Request) (path string, allowed bool) {
	asked := url.URL{Scheme: "http", Host: destination{host: x.host, port: x.port}.authority(), Path: r.URL.Path, RawQuery: r.URL.RawQuery}
	if x.secure {
		asked.Scheme = "https"
	}
	d, ok := downloadAt(r.Method, &asked)
	if !ok || r.ContentLength != 0 || !x.mayRedirectHelp() {
		return "", false
	}
	if x.followed, ok = x.p.redirects.take(d); !ok {
		return "", false
	}
	x.allow(egress.Rules{redirectRule(d, x.followed)})
	x.signing = nil
	wanted := r.Header.Get("Range")
	r.Header = http.Header{"User-Agent": {"agentspec"}}
	if oneRange().MatchString(wanted) {
		r.Header.Set("Range", wanted)
	}
	to := x.followed.url
	r.Host, r.Trailer, r.URL.RawQuery, r.URL.ForceQuery = to.Host, nil, to.RawQuery, to.ForceQuery
	return cmp.Or(to.EscapedPath(), "/"), true
}
