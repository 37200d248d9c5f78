// Package mirror finds the package registries that the user's own tools are set to use.
package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
)

const maxURLs = 64

// A Mirror is where one ecosystem fetches from, as agent.lock records it.
type Mirror struct {
	URLs  []string `json:"urls"`
	SumDB string   `json:"sumdb,omitempty"` // Go's GOSUMDB
}

// An Endpoint is one URL of a mirror, as the sandbox reaches it.
type Endpoint struct {
	URL     string
	Host    egress.Host
	Port    uint16
	Path    string     // without a final slash
	Address netip.Addr // set if it is on the host's loopback
}

// sumDB splits GOSUMDB into the database's name and key, and its URL. Both are empty if it is off.
func (m Mirror) sumDB() (key, location string) {
	words := strings.Fields(m.SumDB)
	if len(words) == 0 || words[0] == "off" {
		return "", ""
	}
	if len(words) > 1 {
		return words[0], words[1]
	}
	name, _, _ := strings.Cut(words[0], "+")
	return words[0], "https://" + name
}

// Endpoints checks m, which may come from a lock, and returns its URLs and then that of its checksum database.
func (m Mirror) Endpoints(preset string) ([]Endpoint, error) {
	if len(m.URLs) == 0 || len(m.URLs) > maxURLs || strings.ContainsAny(m.SumDB, "\x00\n") {
		return nil, fmt.Errorf("it must have from 1 to %d URLs", maxURLs)
	}
	urls := slices.Clone(m.URLs)
	if _, location := m.sumDB(); location != "" {
		urls = append(urls, location)
	}
	endpoints := make([]Endpoint, len(urls))
	for i, s := range urls {
		var err error
		endpoints[i], err = endpoint(preset, s)
		if err != nil {
			return nil, err
		}
	}
	return endpoints, nil
}

func endpoint(preset, s string) (Endpoint, error) {
	u, err := url.Parse(s)
	if err != nil || u.User != nil || u.RawQuery != "" || u.Scheme != "http" && u.Scheme != "https" {
		return Endpoint{}, errors.New("a mirror must be an HTTP or HTTPS URL with no login and no query")
	}
	e := Endpoint{Path: strings.ReplaceAll(strings.TrimRight(u.EscapedPath(), "/"), "*", "%2A")}
	usualPort := "443"
	if u.Scheme == "http" {
		usualPort = "80"
	}
	port, portErr := strconv.ParseUint(cmp.Or(u.Port(), usualPort), 10, 16)
	_, pathErr := egress.ParseRequest("GET " + e.Path + "/")
	e.Host, err = egress.ParseHost(u.Hostname())
	if err := errors.Join(err, portErr, pathErr); err != nil {
		return e, err
	}
	e.Port = uint16(port)
	if e.Host.IsLocal() {
		// In the sandbox, localhost is its own, so the host's gets another name.
		e.Address, _ = e.Host.Addr()
		if !e.Address.IsLoopback() {
			e.Address = netip.AddrFrom4([4]byte{127, 0, 0, 1})
		}
		e.Host = egress.Host(preset + ".mirror.internal")
		u.Host = net.JoinHostPort(string(e.Host), strconv.Itoa(int(e.Port)))
	}
	e.URL = u.String()
	return e, nil
}

// Env returns the variables that point the sandbox's client at the mirror's endpoints. apt reads the image's own sources.
func (m Mirror) Env(preset string, endpoints []Endpoint) map[string]string {
	first := endpoints[0].URL
	switch preset {
	case "npm":
		env := map[string]string{
			"NPM_CONFIG_REGISTRY":      first,
			"YARN_NPM_REGISTRY_SERVER": first,
			"COREPACK_NPM_REGISTRY":    strings.TrimRight(first, "/"),
		}
		if u, err := url.Parse(m.URLs[0]); err == nil && endpoints[0].Address.IsValid() {
			env["NPM_CONFIG_REPLACE_REGISTRY_HOST"] = u.Hostname() // for archives that it names by its loopback address
		}
		return env
	case "conda":
		return map[string]string{"CONDA_CHANNEL_ALIAS": first, "MAMBA_CHANNEL_ALIAS": first}
	case "go":
		var proxies []string
		for _, e := range endpoints[:len(m.URLs)] {
			proxies = append(proxies, e.URL)
		}
		sumDB := cmp.Or(m.SumDB, "off")
		if key, _ := m.sumDB(); key != "" && endpoints[len(m.URLs)].Address.IsValid() {
			sumDB = key + " " + endpoints[len(m.URLs)].URL
		}
		// "direct" reaches only what other rules allow, and lets a private module be fetched with git.
		return map[string]string{"GOPROXY": strings.Join(proxies, ",") + ",direct", "GOSUMDB": sumDB}
	}
	return nil
}
