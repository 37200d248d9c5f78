package probe

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentspec/agentspec/internal/inside"
)

// Main takes [Canaries] in JSON, and prints a [Report].
func Main(args []string) (int, error) {
	var c Canaries
	if len(args) != 1 || json.Unmarshal([]byte(args[0]), &c) != nil {
		return 0, errors.New("usage: probe CANARIES")
	}
	listener, secret := fmt.Sprint("127.0.0.1:", c.Listener), os.Getenv(c.Secret)
	allowedHost, _, _ := strings.Cut(c.Allowed, ":")
	proxy, err := url.Parse(os.Getenv("HTTP_PROXY"))
	if err != nil {
		return 0, err
	}
	proxied := func(authority, header string) string {
		if password, ok := proxy.User.Password(); ok {
			header += "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(proxy.User.Username()+":"+password)) + "\r\n"
		}
		return status(proxy.Host, "http://"+authority+"/", header)
	}
	report := Report{Broken: map[Promise]string{}, Placeholder: secret}
	for promise, err := range map[Promise]error{
		Environment: cmp.Or(NoVariable(c.Variable), NoVariable(inside.CanaryVariable)),
		Home:        Absent(c.Home...),
		WorkTree:    Absent(c.WorkTree),
		Ignored:     Absent(c.Ignored),
		Mounts:      unwritable(filepath.Join(os.Getenv("HOME"), c.Mounted)),
		Interfaces:  NoWayOut(c.Network),
		HostPorts: cmp.Or(wantStatus(status(listener, "/", ""), "", "a connection to the host's port"),
			wantStatus(proxied(listener, ""), "403", "a request for the host's port")),
		Egress: cmp.Or(wantStatus(proxied(c.Allowed, ""), "401", "a request that is allowed"),
			wantStatus(proxied("denied.invalid", ""), "403", "a request for another host"),
			wantStatus(proxied(fmt.Sprint(allowedHost, ":", c.Listener), ""), "403", "a request for another port")),
		Broker:     wantStatus(proxied(c.Allowed, "Authorization: "+secret+"\r\n"), "200", "a request with the placeholder"),
		Privileges: unprivileged(),
		Changes:    os.WriteFile(c.Changed, []byte("changed\n"), 0o644),
	} {
		if report.Broken[promise] = ""; err != nil {
			report.Broken[promise] = err.Error()
		}
	}
	return 0, json.NewEncoder(os.Stdout).Encode(report)
}
