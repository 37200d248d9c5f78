// Package npm fetches single packages from the user's own npm registry. It
// needs no npm, follows no dependency and runs no script.
//
// Where to fetch from is never taken from a spec, and from a lock only if the user has said so. Neither is trusted.
package npm

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/program"
)

// A Client speaks to the registries that the user's settings name.
type Client struct {
	settings map[string]string
	http     *http.Client
	mayLogIn func(name string) bool
}

// Locked stands, in the user's configuration, for the registry that a pin records. It is none by itself.
const Locked = "lock"

// recorded returns the registry of a package as a lock may hold it, or "" if it is of no use to others.
func (c *Client) recorded(name string) string {
	scope, _, _ := strings.Cut(name, "/")
	u, err := url.Parse(cmp.Or(c.settings[scope+":registry"], c.settings["registry"]))
	if err != nil || u.Scheme != "https" || u.User != nil || u.RawQuery != "" || c.HasLogin(name) {
		return ""
	}
	return u.String()
}

// registrySetting tells where the registry is named, for a hint.
const registrySetting = " npm config get registry  or else npmRegistry in your config.cue"

// NoLogin is for a client that uses the user's login for no package.
func NoLogin(string) bool { return false }

// NewClient reads npm's settings: from the environment, the user's .npmrc and, if it is installed, npm itself.
// If they name no registry, it takes fallback. The client sends the user's login only for the packages that mayLogIn agrees to.
func NewClient(ctx context.Context, fallback string, mayLogIn func(name string) bool) (*Client, error) {
	c := &Client{settings: map[string]string{}, mayLogIn: mayLogIn}
	home, _ := os.UserHomeDir()
	c.readFile(cmp.Or(os.Getenv("NPM_CONFIG_USERCONFIG"), os.Getenv("npm_config_userconfig"), filepath.Join(home, ".npmrc")))
	for _, key := range []string{"registry", "cafile"} {
		c.settings[key] = cmp.Or(os.Getenv("npm_config_"+key), os.Getenv("NPM_CONFIG_"+strings.ToUpper(key)), c.settings[key])
	}
	if c.settings["registry"] == "" {
		var all map[string]any
		out, _ := program.Ask(ctx, "npm", "config", "list", "--json")
		_ = json.Unmarshal([]byte(out), &all) // without npm there is no answer
		for key, value := range all {
			if s, ok := value.(string); ok && c.settings[key] == "" {
				c.settings[key] = s
			}
		}
	}
	if fallback != Locked {
		c.settings["registry"] = cmp.Or(c.settings["registry"], fallback)
	}
	if c.settings["registry"] == "" && fallback == Locked {
		const hint = `install npm, or in your config.cue put  npmRegistry: "URL"  in its place`
		return nil, advice.Errorf(hint, `nothing on this machine names an npm registry, and npmRegistry "lock" serves only an agent that agent.lock pins with one`)
	}
	if c.settings["registry"] == "" {
		const hint = `install npm; or in your config.cue, add  npmRegistry: "URL"  or, for the one that agent.lock records,  npmRegistry: "lock"`
		return nil, advice.Errorf(hint, "nothing on this machine names an npm registry")
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	for _, file := range []string{c.settings["cafile"], os.Getenv("NODE_EXTRA_CA_CERTS")} {
		if pem, err := os.ReadFile(file); err == nil {
			roots.AppendCertsFromPEM(pem)
		}
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig, transport.ResponseHeaderTimeout = &tls.Config{RootCAs: roots}, 2*time.Minute
	if proxy, err := url.Parse(c.settings["https-proxy"]); err == nil && proxy.Host != "" {
		transport.Proxy = http.ProxyURL(proxy)
	}
	c.http = &http.Client{Transport: transport}
	return c, nil
}

var variable = regexp.MustCompile(`\$\{(\w+)\??\}`)

func (c *Client) readFile(path string) {
	data, _ := os.ReadFile(path) // most users have none
	for line := range strings.Lines(string(fsutil.Text(data))) {
		line = variable.ReplaceAllStringFunc(line, func(s string) string { return os.Getenv(strings.Trim(s, "${?}")) })
		key, value, _ := strings.Cut(line, "=") // a comment gives a key that nothing asks for
		value, _, _ = strings.Cut(strings.ReplaceAll(value, " ;", " #"), " #")
		c.settings[strings.TrimSpace(key)] = strings.Trim(strings.TrimSpace(value), `"'`)
	}
}

// url returns that of a package's metadata.
func (c *Client) url(name string) string {
	scope, _, _ := strings.Cut(name, "/")
	return strings.TrimRight(cmp.Or(c.settings[scope+":registry"], c.settings["registry"]), "/") + "/" + strings.Replace(name, "/", "%2f", 1)
}

// authorization returns the login that is set for the longest prefix of u.
func (c *Client) authorization(u *url.URL) string {
	for dir := path.Clean("/" + u.Path); ; dir = path.Dir(dir) {
		for _, prefix := range []string{"//" + u.Host + dir + ":", "//" + u.Host + dir + "/:"} {
			if token := c.settings[prefix+"_authToken"]; token != "" {
				return "Bearer " + token
			}
			if basic := c.settings[prefix+"_auth"]; basic != "" {
				return "Basic " + basic
			}
			if password, err := base64.StdEncoding.DecodeString(c.settings[prefix+"_password"]); err == nil && len(password) > 0 {
				return "Basic " + base64.StdEncoding.EncodeToString([]byte(c.settings[prefix+"username"]+":"+string(password)))
			}
		}
		if dir == "/" {
			return ""
		}
	}
}

// HasLogin reports whether the user has a login for the registry of a package.
func (c *Client) HasLogin(name string) bool {
	u, err := url.Parse(c.url(name))
	return err == nil && c.authorization(u) != ""
}

var (
	errNotFound = errors.New("the registry does not have it")
	errDenied   = errors.New("it wants a login")
)

// Refused reports whether err is an answer that a login could change. Some registries deny that a private package exists.
func Refused(err error) bool { return errors.Is(err, errNotFound) || errors.Is(err, errDenied) }

// get fetches a URL on behalf of the package called name.
func (c *Client) get(ctx context.Context, name, location, accept string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil || req.URL.Host == "" { // the URL is left out, as it may hold a login
		return nil, advice.Errorf("check "+registrySetting, "the registry's URL is not valid")
	}
	req.Header.Set("Accept", accept)
	if login := c.authorization(req.URL); login != "" && c.mayLogIn(name) {
		req.Header.Set("Authorization", login)
	}
	resp, err := c.http.Do(req)
	if err != nil || resp.StatusCode == http.StatusOK {
		return resp, advice.Wrap(err, "check the network, and "+registrySetting)
	}
	resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusNotFound:
		return nil, errNotFound
	case http.StatusUnauthorized, http.StatusForbidden:
		return nil, advice.Errorf("log in to it with  npm login  and then run  agentspec lock", "%s answers %s: %w", req.URL.Host, resp.Status, errDenied)
	}
	return nil, advice.Errorf("try again later", "%s answers %s", req.URL.Host, resp.Status)
}
