package scaffold

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/internal/draft"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/internal/base/text"
)

// A lock file names the address of each archive, and some clients fetch from there whatever registry they are set to use.

const (
	maxLockFile  = 64 << 20
	maxLockHosts = 16
)

// lockFiles lists, for each preset, those that hold such addresses.
var lockFiles = map[string][]string{
	"npm":      {"yarn.lock", "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml"},
	"pypi":     {"uv.lock", "poetry.lock", "pdm.lock"},
	"rubygems": {"Gemfile.lock"},
}

// addLockedHosts lets prepare download from the hosts that the lock file names. usual is the preset's mirror, or nil.
func (r repository) addLockedHosts(prepare *draft.Field, preset string, usual *url.URL, tell func(string)) {
	address := regexp.MustCompile(`\b(?:resolved"?:?|tarball:|url =|remote:) *"?(https?://[^\s",}]+)`)
	covered := spec.PresetRules()[preset]
	for _, file := range lockFiles[preset] {
		var hosts []string
		for _, m := range address.FindAllStringSubmatch(r.readUpTo(file, maxLockFile), -1) {
			host, port, ok := archiveHost(m[1])
			known := slices.Contains(hosts, string(host))
			rules := prepare.At("egress", "hosts")
			inPreset := usual != nil && string(host) == usual.Hostname() || len(covered.ForHost(host)) > 0
			if !ok || inPreset || !known && !rules.At(string(host)).Empty() {
				continue
			}
			if !known && len(hosts) == maxLockHosts {
				tell(fmt.Sprintf("warning: %s names more than %d hosts, and the rest are left out", file, maxLockHosts))
				break
			}
			rule := rules.At(string(host))
			rule.At("ports").Include(port)
			if !known {
				hosts = append(hosts, string(host))
				rule.Origin = "the host " + string(host) + " of " + file
				rule.Comment = file + " names this host."
				rule.At("requests").Append("GET /**", "HEAD /**")
			}
		}
		if len(hosts) > 0 {
			tell(fmt.Sprintf("found %s in %s; prepare may download from there", text.Some(hosts), file))
		}
	}
}

// archiveHost returns the host and the port of an address, unless that is a git repository's or has no ordinary name or port.
func archiveHost(address string) (_ egress.Host, port string, ok bool) {
	u, err := url.Parse(address)
	if err != nil || path.Ext(u.Path) == ".git" {
		return "", "", false
	}
	host, err := egress.ParseHost(u.Hostname())
	_, isAddress := host.Addr()
	usualPort := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	number, portErr := strconv.ParseUint(cmp.Or(u.Port(), usualPort), 10, 16)
	hasPort := portErr == nil && number != 0
	return host, strconv.FormatUint(number, 10), err == nil && hasPort && !isAddress && !host.IsLocal()
}
