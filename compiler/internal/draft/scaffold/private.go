package scaffold

import (
	"context"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/internal/draft"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/text"
)

// A private registry needs three things in prepare: a rule, a brokered token, and a line that tells the client to send that.
// The line holds only the placeholder, so it does no harm where it stays.

// A registry is a server of packages that wants a login.
type registry struct {
	url    *url.URL // without a login, and with a path that ends in a slash
	secret string   // the name of the token's variable
	steps  []string // lines for sh that tell the client of it
	origin string

	usual    bool // It is the one that the preset has.
	optional bool // Nothing shows that it wants a login. Many indexes are public.
}

// addPrivatePackages lets prepare fetch the project's private packages, if the draft has a prepare.
func (r repository) addPrivatePackages(ctx context.Context, d *draft.Draft, l language, home string, tell func(string)) {
	prepare := d.At("prepare")
	if prepare.Empty() {
		return
	}
	var registries []registry
	var usual *url.URL
	switch l.preset {
	case "npm":
		usual = usualRegistry(ctx)
		registries = r.npmRegistries(home, usual, tell)
		addGitDependencies(prepare, r.npmGitDependencies(), tell)
	case "pypi":
		sources := r.pythonSources(tell)
		registries = r.pythonIndexes(sources.indexes, tell)
		addGitDependencies(prepare, sources.repositories, tell)
	case "go":
		r.addPrivateModules(ctx, prepare, tell)
	}
	for _, registry := range registries {
		registry.addTo(prepare)
		tell(registry.notice())
	}
	r.addLockedHosts(prepare, l.preset, usual, tell)
}

// openRegistries are well known, and want no login. They must not be sent a token that the user has set for another.
var openRegistries = []string{"npm.jsr.io", "download.pytorch.org", "pypi.nvidia.com", "test.pypi.org", "www.piwheels.org"}

// hostedRegistries want a login for some packages, and are known to be at public addresses.
var hostedRegistries = []string{"npm.pkg.github.com", "gitlab.com", "pkgs.dev.azure.com"}

func (g registry) isOpen() bool { return slices.Contains(openRegistries, g.url.Host) }

func (g registry) notice() string {
	found := fmt.Sprintf("found the registry %s in %s", g.url.Host, g.origin)
	switch {
	case g.isOpen():
		return found
	case g.optional:
		return fmt.Sprintf("%s; if it wants a login, set %s to its token, which only prepare can use", found, g.secret)
	}
	return fmt.Sprintf("%s; set %s to its token, which only prepare can use", found, g.secret)
}

// addGitDependencies lets prepare fetch the repositories at some addresses. Public ones need that too, since no preset has them.
func addGitDependencies(prepare *draft.Field, addresses []string, tell func(string)) {
	var found []string
	for _, address := range addresses {
		remote, ok := git.ParseRemote(address)
		if !ok || strings.Contains(remote.Path, "*") || slices.Contains(found, remote.Name()) { // A star would be read as a pattern.
			continue
		}
		prepare.At("git", remote.Name()).SetCUE("{}").Origin = "the dependency " + remote.Name()
		found = append(found, remote.Name())
	}
	if len(found) > 0 {
		prepare.At("git").Comment = "The dependencies that git fetches, with your own credentials."
		tell("found the git dependencies " + text.Some(found))
	}
}

// githubDownloads is where GitHub's npm registry sends a download.
var githubDownloads = map[string]string{"npm.pkg.github.com": "pkg-npm.githubusercontent.com"}

func (g registry) addTo(prepare *draft.Field) {
	host := g.url.Hostname()
	rule := prepare.At("egress", "hosts", host)
	rule.Origin = "the registry " + host
	for _, method := range []string{"GET", "HEAD"} {
		rule.At("requests").Include(draft.Quote(method + " " + g.fetchRoot() + "**"))
	}
	if port := g.url.Port(); port != "" {
		rule.At("ports").Include(port)
	}
	prepare.At("run").Prepend(g.steps...)
	if g.isOpen() {
		return
	}
	if downloads, found := githubDownloads[host]; found {
		prepare.At("egress", "hosts", downloads, "requests").Include(draft.Quote("GET /**"))
	}
	if !g.usual && !slices.Contains(hostedRegistries, host) {
		rule.At("private").SetCUE("true").Remark = "remove this if its address is public"
	}
	secret := prepare.At("secrets", g.secret)
	secret.Origin = rule.Origin
	if g.optional {
		secret.At("optional").SetCUE("true")
	}
	secret.At("broker", "hosts").Include(draft.Quote(host))
}

// fetchRoot returns the path below which a registry has its files. A Python index has them beside its pages, and GitLab by project.
func (g registry) fetchRoot() string {
	root := g.url.Path
	if before, _, isGitLab := strings.Cut(root, "/api/v4/"); isGitLab {
		kind := "npm"
		if strings.Contains(root, "/pypi") {
			kind = "pypi"
		}
		return before + "/api/v4/**/packages/" + kind + "/"
	}
	if before, isDevpi := strings.CutSuffix(root, "/+simple/"); isDevpi { // It serves a file from the index that this one inherits it from.
		return strings.TrimSuffix(path.Join("/", before, "../.."), "/") + "/"
	}
	if before, isSimple := strings.CutSuffix(root, "/simple/"); isSimple {
		return before + "/"
	}
	if g.url.Host == "download.pytorch.org" { // The pages of each variant link to files that all share.
		return "/whl/"
	}
	return root
}

var (
	plainPath = regexp.MustCompile(`^[\w./@~+%-]*$`)
	plainUser = regexp.MustCompile(`^[\w.@+-]+$`)
	reference = regexp.MustCompile(`^\$\{(\w+)\??\}$`)
)

// registryURL reads an address that is safe to put in a line for sh, as long as its path stays escaped. A token goes only over TLS.
func registryURL(address string) (*url.URL, bool) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "https" || !plainPath.MatchString(u.EscapedPath()) {
		return nil, false
	}
	host, err := egress.ParseHost(u.Hostname())
	if _, isAddress := host.Addr(); err != nil || isAddress || host.IsLocal() {
		return nil, false
	}
	server := strings.TrimSuffix(strings.ToLower(u.Host), ":443")
	dir := strings.TrimSuffix(path.Clean("/"+u.EscapedPath()), "/") + "/"
	u, err = url.Parse("https://" + server + dir)
	return u, err == nil
}

// freeName returns a name for a token's variable that is not taken, so that no token goes to a second registry.
func freeName(name string, taken []string) string {
	free := name
	for n := 2; slices.Contains(taken, free); n++ {
		free = name + "_" + strconv.Itoa(n)
	}
	return free
}
