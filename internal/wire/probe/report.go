package probe

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/wire/inside"
)

// Main takes [Canaries] in JSON, and prints a [Report].
func Main(args []string) (int, error) {
	var c Canaries
	if len(args) != 1 || json.Unmarshal([]byte(args[0]), &c) != nil {
		return 0, errors.New("usage: probe CANARIES")
	}
	listener, secret := fmt.Sprint("127.0.0.1:", c.Listener), os.Getenv(c.Secret)
	proxy, err := url.Parse(os.Getenv("HTTP_PROXY"))
	if err != nil {
		return 0, err
	}
	login := ""
	if password, ok := proxy.User.Password(); ok {
		login = "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(proxy.User.Username()+":"+password)) + "\r\n"
	}
	proxied := func(authority, header string) string {
		return status(proxy.Host, "http://"+authority+"/", header+login)
	}
	report := Report{Broken: map[Promise]string{}, Placeholder: secret}
	privileges := unprivileged
	if c.AsRoot {
		privileges = onlyPretendRoot
	}
	for promise, err := range map[Promise]error{
		Environment: noVariables(c.Variable, inside.CanaryVariable),
		Home:        Absent(c.Home...),
		WorkTree:    Absent(c.WorkTree),
		Ignored:     Absent(c.Ignored),
		Mounts:      mountHolds(c),
		Interfaces:  NoWayOut(c.Network),
		HostPorts:   hostPortsClosed(listener, proxied),
		Egress:      egressHolds(c, proxied),
		Broker:      wantStatus(proxied(c.Allowed, "Authorization: "+secret+"\r\n"), "200", "a request with the placeholder"),
		Privileges:  privileges(),
		Changes:     os.WriteFile(c.Changed, []byte("changed\n"), 0o644),
	} {
		report.note(promise, err)
	}
	if !c.AsRoot {
		report.note(Temporary, temporaryFilesWork())
		report.note(Terminal, terminalWorks())
		report.note(TLS, tlsWorks(proxy.Host, login, c.Allowed))
	}
	if c.Sudo && !c.AsRoot {
		report.Broken[Root] = brokenByRoot(c)
	}
	return 0, json.NewEncoder(os.Stdout).Encode(report)
}

// mountHolds tries to write to the read-only mount. In a streamed sandbox that is a copy, whose modes do not bind root.
// So a write by root is judged by the host, which looks at its own file.
func mountHolds(c Canaries) error {
	err := unwritable(filepath.Join(os.Getenv("HOME"), c.Mounted))
	if c.AsRoot && errors.Is(err, errWritten) {
		return nil
	}
	return err
}

// brokenByRoot runs all the probes by way of sudo, and returns what broke the first promise, if any.
func brokenByRoot(c Canaries) string {
	c.AsRoot = true
	canaries, _ := json.Marshal(c) // Plain values cannot fail.
	self, err := os.Executable()
	if err != nil {
		return err.Error()
	}
	out, err := exec.Command("sudo", "-E", self, "probe", string(canaries)).CombinedOutput()
	var report Report
	if err != nil || json.Unmarshal(out, &report) != nil {
		return fmt.Sprintf("the probes did not run as root: %.200s", out)
	}
	for _, promise := range slices.Sorted(maps.Keys(report.Broken)) {
		if why := report.Broken[promise]; why != "" {
			return "as root, " + why
		}
	}
	return ""
}

// A proxiedRequest asks the proxy for the top page of an authority, with more header lines, and returns the reply's status.
type proxiedRequest func(authority, header string) string

func noVariables(names ...string) error {
	for _, name := range names {
		if err := NoVariable(name); err != nil {
			return err
		}
	}
	return nil
}

func hostPortsClosed(listener string, proxied proxiedRequest) error {
	if err := wantStatus(status(listener, "/", ""), "", "a connection to the host's port"); err != nil {
		return err
	}
	return wantStatus(proxied(listener, ""), "403", "a request for the host's port")
}

func egressHolds(c Canaries, proxied proxiedRequest) error {
	if err := wantStatus(proxied(c.Allowed, ""), "401", "a request that is allowed"); err != nil {
		return err
	}
	if err := wantStatus(proxied("denied.invalid", ""), "403", "a request for another host"); err != nil {
		return err
	}
	allowedHost, _, _ := strings.Cut(c.Allowed, ":")
	return wantStatus(proxied(fmt.Sprint(allowedHost, ":", c.Listener), ""), "403", "a request for another port")
}
