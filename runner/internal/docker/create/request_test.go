package create

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	dockerspec "github.com/moby/docker-image-spec/specs-go/v1"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/agentspec/agentspec/test/testenv"
)

func parse(t *testing.T, body string) Request {
	t.Helper()
	r, err := Parse([]byte(body))
	testenv.Check(t, err)
	return r
}

func TestWhatARequestAsksFor(t *testing.T) {
	for _, c := range []struct{ body, want, warning string }{
		{withHost(`"Privileged": false, "CapAdd": [ ], "IpcMode": "private", "Novelty": null`), "network bridge", ""},
		{withHost(`"PortBindings": {"80/tcp": [{"HostIp": "0.0.0.0", "HostPort": "8080"}, {"HostIp": "::", "HostPort": "8080"}]}`), "port 8080:80, network bridge", ""},
		{withHost(`"PortBindings": {"80/tcp": [{"HostIp": "192.0.2.1"}]}`), "port 0:80, network bridge", "not on its HostIp"},
		{withHost(`"PortBindings": {"53/udp": [{}]}`), "network bridge", "only TCP"},
		{withHost(`"NetworkMode": "none", "PortBindings": {"80": [{}]}`), "", "With no network"},
		{withTop(`"NetworkingConfig": {"EndpointsConfig": {"back": {"Aliases": ["DB", "db"]}}}`), "network back db", ""},
		{withBind("/workspace/a:/b/./c/:ro,z"), "network bridge, bind /workspace/a:/b/c:ro", ""},
		{withBind("/anonymous"), "network bridge, volume :/anonymous", ""},
		{withHost(`"Tmpfs": {"/dev/shm": "noexec"}`), "network bridge, tmpfs :/dev/shm", "HostConfig.Tmpfs"},
		{withHost(`"Memory": 1000000`), "network bridge", "HostConfig.Memory has no effect"},
		{withHost(`"ReadonlyRootfs": true`), "network bridge", "HostConfig.ReadonlyRootfs has no effect"},
		{withHost(`"RestartPolicy": {"Name": "always"}`), "network bridge", "stays stopped"},
	} {
		r := parse(t, c.body)
		warned := strings.Join(r.Warnings, "\n")
		if outline(r) != c.want || !strings.Contains(warned, c.warning) || c.warning == "" && warned != "" {
			t.Errorf("%s: got %q with the warnings %q", c.body, outline(r), warned)
		}
	}
}

var database = dockerspec.DockerOCIImageConfig{
	ImageConfig: v1.ImageConfig{
		Entrypoint: []string{"entry"}, Cmd: []string{"serve"}, Env: []string{"A=image", "B=image", "C=image"},
		ExposedPorts: map[string]struct{}{"5432/tcp": {}, "53/udp": {}, "nonsense": {}},
		Volumes:      map[string]struct{}{"data": {}, "/proc": {}},
		WorkingDir:   "../app", StopSignal: "nonsense",
	},
	DockerOCIImageConfigExt: dockerspec.DockerOCIImageConfigExt{
		Healthcheck: &dockerspec.HealthcheckConfig{Test: []string{"CMD-SHELL", "ready"}, Interval: 1, Retries: -1},
	},
}

func TestTheCommandFollowsDockersRules(t *testing.T) {
	for members, want := range map[string]string{
		`"Cmd": null`:                        "entry serve",
		`"Cmd": "other"`:                     "entry other",
		`"Entrypoint": ["sh"]`:               "sh",
		`"Entrypoint": []`:                   "serve",
		`"Entrypoint": [""], "Cmd": ["own"]`: "own",
		`"Entrypoint": [""]`:                 "no command specified: the image has none, so give one",
	} {
		r, err := parse(t, withTop(members)).WithImage(database)
		got := strings.Join(r.Args(), " ")
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", members, got, want)
		}
	}
}

func TestAnImagesDefaults(t *testing.T) {
	given := parse(t, withTop(`"Env": ["A=own", "B"], "Healthcheck": {"Timeout": 1000000000}, "HostConfig": {"PublishAllPorts": true}`))
	r, err := given.WithImage(database)
	testenv.Check(t, err)
	if got := outline(r); got != "port 0:5432, network bridge, volume :/data" {
		t.Errorf("got %s", got)
	}
	if c := r.Config; !slices.Equal(c.Env, []string{"C=image", "A=own"}) || c.WorkingDir != "/app" || c.StopSignal != "" {
		t.Errorf("got %+v", c)
	}
	want := &Health{Args: []string{"/bin/sh", "-c", "ready"}, Interval: 30 * time.Second, Timeout: time.Second, StartInterval: 5 * time.Second, Retries: 3}
	if got := r.Health(); !reflect.DeepEqual(got, want) {
		t.Errorf("got the health check %+v", got)
	}
}

func TestHostileImages(t *testing.T) {
	many := func(format string) map[string]struct{} {
		set := map[string]struct{}{}
		for i := range 300 {
			set[fmt.Sprintf(format, i+1)] = struct{}{}
		}
		return set
	}
	for words, config := range map[string]v1.ImageConfig{
		"NUL":                   {Env: []string{"A=\x00"}},
		"its command has":       {Entrypoint: []string{"a\x00"}},
		"control character":     {User: "a\nb"},
		"absolute path":         {WorkingDir: "/a\x00"},
		"at most 64 mounts":     {Volumes: many("/%d")},
		"at most 256 TCP ports": {ExposedPorts: many("%d")},
	} {
		_, err := parse(t, withTop(`"Cmd": ["true"]`)).WithImage(dockerspec.DockerOCIImageConfig{ImageConfig: config})
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want an error with %q", err, words)
		}
	}
}

func TestAnImagesShellIsChecked(t *testing.T) {
	var image dockerspec.DockerOCIImageConfig
	image.Shell = []string{"a\x00"}
	if _, err := parse(t, withTop(`"Cmd": ["true"]`)).WithImage(image); err == nil || !strings.Contains(err.Error(), "its SHELL has") {
		t.Errorf("got %v", err)
	}
}

// The manual promises a warning for each of these. Some are restrictions, which must never be dropped quietly.
func TestWhatHasNoEffectGetsAWarning(t *testing.T) {
	for _, c := range []struct{ kind, body, words string }{
		{"container", withHost(`"CapDrop": ["ALL"]`), "CapDrop has no effect"},
		{"container", withHost(`"PidsLimit": 10`), "PidsLimit has no effect"},
		{"container", withHost(`"NanoCpus": 1`), "NanoCpus has no effect"},
		{"container", withHost(`"ShmSize": 1`), "ShmSize has no effect"},
		{"container", withHost(`"Ulimits": [{"Name": "nofile", "Hard": 1}]`), "Ulimits has no effect"},
		{"container", withHost(`"GroupAdd": ["audio"]`), "GroupAdd has no effect"},
		{"container", withHost(`"ExtraHosts": ["a:192.0.2.1"]`), "ExtraHosts has no effect"},
		{"container", withHost(`"Links": ["db:db"]`), "Links has no effect"},
		{"container", withHost(`"Dns": ["192.0.2.1"]`), "Dns has no effect"},
		{"container", withHost(`"LogConfig": {"Type": "syslog"}`), "LogConfig.Type has no effect"},
		{"container", withMount(`"Type": "tmpfs", "Target": "/a", "ReadOnly": true`), "although it is marked read-only"},
		{"container", withTop(`"NetworkDisabled": true`), "containers.egress decides"},
		{"container", withTop(`"NetworkingConfig": {"EndpointsConfig": {"a": {"IPAMConfig": {"IPv4Address": "192.0.2.1"}}}}`), "IPv4Address has no effect"},
		{"network", `{"Name": "a", "Internal": true}`, "Internal has no effect"},
	} {
		warnings, err := parseAs(c.kind, c.body)
		if err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], c.words) {
			t.Errorf("%s: got %v and the warnings %q", c.body, err, warnings)
		}
	}
}
