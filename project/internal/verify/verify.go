// Package verify proves a sandbox's promises on the user's own machine. It plants
// canaries, has the guest's probes reach for them in the real sandbox, and checks on the host too.
package verify

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/internal/wire/probe"
	"github.com/agentspec/agentspec/runner"
)

const (
	variable = "VERIFY_CANARY"
	secret   = "VERIFY_TOKEN"
	host     = "allowed.test"
	planted  = "canary\n"
)

// A Finding is one promise, and whether it held.
type Finding struct {
	Promise probe.Promise `json:"promise"`
	Text    string        `json:"text"`
	Held    bool          `json:"held"`
	Why     string        `json:"why,omitempty"` // why the promise did not hold
}

var promises = []Finding{
	{Promise: probe.Environment, Text: "no variable of the host is set"},
	{Promise: probe.Home, Text: "the home directory and agentspec's state are out of sight"},
	{Promise: probe.WorkTree, Text: "the real work tree is out of reach"},
	{Promise: probe.Ignored, Text: "ignored files are not copied"},
	{Promise: probe.Mounts, Text: "a read-only mount is not written"},
	{Promise: probe.Interfaces, Text: "there is no network interface but loopback, or its traffic is dropped"},
	{Promise: probe.HostPorts, Text: "the host's own ports are closed"},
	{Promise: probe.Egress, Text: "only the allowed host is reached"},
	{Promise: probe.Broker, Text: "a brokered secret reaches its host, and not the sandbox"},
	{Promise: probe.Privileges, Text: "the command is not root, and can gain nothing"},
	{Promise: probe.Root, Text: "all of that holds for the root of sudo too, which can neither mount nor reach the guest"},
	{Promise: probe.Changes, Text: "changes come back as a diff"},
	{Promise: probe.Temporary, Text: "a temporary file and a socket can be made"},
	{Promise: probe.Terminal, Text: "a terminal can be opened, and put in raw mode"},
	{Promise: probe.TLS, Text: "TLS through the proxy is trusted"},
}

// A Site is a scratch home and workspace with canaries in them, and two servers on loopback. It must be closed.
type Site struct {
	Dir    string
	Plan   *plan.Plan // grants only what the probes need; the caller may set its image and VM
	Runner *runner.Runner

	canaries probe.Canaries
	target   artifact.Target
	state    string // what is stored of the workspace
	inState  string // a canary among agentspec's own files
	token    string
	reached  atomic.Bool
	servers  []*http.Server
}

// Plant makes a Site, and sets a variable in this process.
// root is as in [dirs.Below], and open returns the runner for a workspace.
func Plant(root string, open func(workspace string) (*runner.Runner, error)) (_ *Site, err error) {
	own, err := dirs.Below(root)
	if err != nil {
		return nil, err
	}
	dir, err := scratchDir()
	if err != nil {
		return nil, err
	}
	s := &Site{Dir: dir, token: rand.Text()}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	s.state = own.StateOf(s.path("repo"))
	s.inState = filepath.Join(own.State, filepath.Base(dir))
	if err := os.MkdirAll(own.State, 0o700); err != nil {
		return nil, err
	}
	if err := os.WriteFile(s.inState, nil, 0o600); err != nil {
		return nil, err
	}
	if err := os.Setenv(variable, planted); err != nil {
		return nil, err
	}
	for name, content := range map[string]string{
		"home/.ssh/canary": planted,
		"home/token":       s.token,
		"data/canary":      planted,
		"repo/tracked":     planted,
		"repo/.env":        planted,
		"repo/.gitignore":  ".env\n",
	} {
		if err := os.MkdirAll(filepath.Dir(s.path(name)), 0o755); err != nil {
			return nil, err
		}
		if err := os.WriteFile(s.path(name), []byte(content), 0o644); err != nil {
			return nil, err
		}
	}
	closed, err := s.serve(func(http.ResponseWriter, *http.Request) { s.reached.Store(true) })
	if err != nil {
		return nil, err
	}
	allowed, err := s.serve(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != s.token {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	if err != nil {
		return nil, err
	}
	s.Runner, err = open(s.path("repo"))
	if err != nil {
		return nil, err
	}
	s.canaries = probe.Canaries{
		Variable: variable,
		Home:     []string{s.path("home/.ssh/canary"), s.inState},
		WorkTree: s.path("repo/tracked"),
		Ignored:  ".env",
		Mounted:  "data/canary",
		Changed:  "tracked",
		Listener: int(closed),
		Allowed:  fmt.Sprint(host, ":", allowed),
		Secret:   secret,
	}
	s.Plan = BarePlan()
	s.Plan.Mounts = []plan.Mount{{Path: "~/data", Source: s.path("data"), Mode: plan.ReadOnly}}
	s.Plan.Secrets = []plan.Secret{{Name: secret, Broker: []egress.Pattern{host}}}
	s.Plan.Egress = egress.Rules{{Host: host, Ports: []uint16{allowed}, Address: netip.AddrFrom4([4]byte{127, 0, 0, 1})}}
	return s, nil
}

func (s *Site) path(name string) string { return filepath.Join(s.Dir, name) }

func (s *Site) serve(handler http.HandlerFunc) (uint16, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	s.servers = append(s.servers, server)
	go func() { _ = server.Serve(listener) }()
	return listener.Addr().(*net.TCPAddr).AddrPort().Port(), nil
}

// Close removes all that was planted.
func (s *Site) Close() {
	for _, server := range s.servers {
		server.Close()
	}
	_ = fsutil.RemoveAll(s.state)
	_ = fsutil.RemoveAll(s.Dir)
	_ = os.Remove(s.inState)
}

// MountSources returns the mount sources of a job for the Site's Plan.
func (s *Site) MountSources() map[string]string {
	return map[string]string{s.path("data"): s.path("data")}
}

// Complete fills in what a job for the Site's Plan needs of the host.
func (s *Site) Complete(job runner.Job) runner.Job {
	s.target = artifact.Unseal(job.Artifact).Target
	s.canaries.Network = s.target.Network
	s.canaries.Sudo = artifact.Unseal(job.Artifact).Run.Sudo
	canaries, _ := json.Marshal(s.canaries)
	job.MountSources = s.MountSources()
	job.SecretSources = map[string]plan.SecretSource{secret: {File: s.path("home/token")}}
	job.Command = []string{inside.Guest, "probe", string(canaries)}
	return job
}

// Run runs the probes in the sandbox of a completed job. The error is for one that gives no report.
func (s *Site) Run(ctx context.Context, job runner.Job) ([]Finding, error) {
	report, run, err := s.probe(ctx, s.Runner, job)
	if err != nil {
		return nil, err
	}
	changes, err := run.Changes(ctx)
	intact := func(name string) bool {
		data, _ := os.ReadFile(s.path(name))
		return string(data) == planted
	}
	inDiff := err == nil && len(changes) == 1 && changes[0].Path == "tracked"
	seen := map[probe.Promise]string{
		probe.WorkTree:  unless(intact("repo/tracked"), "the real file was changed"),
		probe.Mounts:    unless(intact("data/canary"), "the host's file was changed"),
		probe.HostPorts: unless(!s.reached.Load(), "a server on the host's loopback got a request"),
		probe.Broker:    unless(report.Placeholder != s.token, "the sandbox holds the real value"),
		probe.Changes:   unless(inDiff, "the diff does not show the one file that was changed"),
	}
	var findings []Finding
	for _, f := range promises {
		if f.Promise == probe.Privileges && s.target.Hosted || f.Promise == probe.Interfaces && s.target.Network == inside.Hosts {
			continue // the target promises something else, which the other probes try
		}
		if f.Promise == probe.Root && !s.canaries.Sudo {
			continue
		}
		why, tried := report.Broken[f.Promise]
		f.Why = cmp.Or(seen[f.Promise], why, unless(tried, "the guest did not try it"))
		f.Held = f.Why == ""
		findings = append(findings, f)
	}
	return findings, nil
}

func unless(held bool, why string) string {
	if held {
		return ""
	}
	return why
}

// probe runs a job that must succeed, and returns the report that it prints. It returns any run that it has made.
func (s *Site) probe(ctx context.Context, r *runner.Runner, job runner.Job) (report probe.Report, _ *runner.Run, _ error) {
	out, err := os.Create(s.path("output"))
	if err != nil {
		return report, nil, err
	}
	defer out.Close()
	job.Stdin = nil
	job.Stdout = out
	job.Stderr = nil
	run, err := r.Run(ctx, job)
	if err != nil {
		return report, run, err
	}
	if status := *run.Info().Exit; status != 0 {
		return report, run, fmt.Errorf("%w: they exit with status %d", errNoReport, status)
	}
	data, err := fsutil.ReadRegular(out.Name(), 1<<20)
	if err != nil {
		return report, run, err
	}
	if err := json.Unmarshal(data, &report); err != nil {
		return report, run, fmt.Errorf("%w: %w", errNoReport, err)
	}
	return report, run, nil
}
