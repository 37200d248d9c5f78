package spec

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/plan"
)

// withServices starts a spec in which each service has an image.
const withServices = "image: \"host\", services: [string]: image: *\"r.test/a:1\" | _\n"

func TestMistakesInServicesArePointedAt(t *testing.T) {
	for _, c := range []struct{ fields, at, want string }{
		{`services: "a/b": {}`, `"a/b"`, "cannot name a service"},
		{`services: "..": {}`, `".."`, "cannot name a service"},
		{`services: "10.0.0.1": {}`, `"10.0.0.1"`, "would not take it for a host's name"},
		{`services: "0x7f": {}`, `"0x7f"`, "would not take it for a host's name"},
		{`services: LocalHost: {}`, `LocalHost`, "the sandbox's own"},
		{`services: db: aliases: ["sandbox"]`, `"sandbox"`, "the sandbox's own"},
		{`services: {DB: {}, db: {}}`, `db`, "db is already a name of service DB"},
		{`services: {a: aliases: ["x", "B"], b: {}}`, `"B"`, "B is already a name of service b"},
		{`services: "API.test": {}, egress: hosts: "api.test": {}`, `"API.test"`, "error: API.test is the name of a service, and so hides"},
		{`services: {a: egress: hosts: "b.test": {}, b: aliases: ["b.test"]}`, `aliases`, "error: b.test is the name of a service"},
		{`services: "a.corp.test": {}, egress: hosts: "*.corp.test": {}`, `"a.corp.test"`, "warning: a.corp.test is the name"},
		{
			`services: "a.corp.test": {}, egress: hosts: "*.corp.test": {}, secrets: K: broker: hosts: ["*.corp.test"]`,
			`"a.corp.test"`, "error: a.corp.test is the name of a service, and of a host that K is brokered to",
		},
		{`services: {db: {}, web: after: ["bd"]}`, `"bd"`, `there is no service "bd"`},
		{`services: a: after: ["a"]`, `"a"`, "wait for itself: a after a"},
		{`services: {a: after: ["b"], b: after: ["c"], c: after: ["b"]}`, `"b"`, "wait for itself: b after c after b"},
		{`services: {a: {localhost: true, ports: [80]}, b: {localhost: true, ports: [81, 80]}}`, `localhost`, "a and b would both be at localhost:80"},
		{`services: {a: {localhost: true, ports: [80]}, b: {localhostPorts: "80": 81, ports: [81]}}`, `"80"`, "a and b would both be at localhost:80"},
		{`services: a: {localhost: true, localhostPorts: "80": 81, ports: [80, 81]}`, `"80"`, "a is at localhost:80 already"},
		{`services: a: localhostPorts: "80": 81`, `81`, "not among the service's ports"},
		{`services: a: {localhostPorts: "080": 81, ports: [81]}`, `"080"`, "is not a port"},
		{`services: a: {localhostPorts: "": 81, ports: [81]}`, `""`, "is not a port"},
		{`services: a: {localhostPorts: "3128": 81, ports: [81]}`, `"3128"`, "the sandbox's proxy"},
		{`services: a: ports: [3128]`, `3128`, "the sandbox's proxy"},
		{`services: a: files: "/x": "../y"`, `"../y"`, "not a path inside the workspace"},
		{`services: a: files: "/x": "/etc"`, `"/etc"`, "not a path inside the workspace"},
		{`services: a: files: "/x": ".git/config"`, `".git/config"`, "git's own"},
		{`services: a: files: "/x": "./db/init", workspace: exclude: ["db/"]`, `"./db/init"`, "kept out of the workspace's copy"},
		{`services: a: files: "x": "y"`, `"x"`, `must start with "/"`},
		{`services: a: files: "/.agentspec/guest": "y"`, `"/.agentspec/guest"`, "belongs to the sandbox"},
		{`services: a: {files: "/m/x": "y", mounts: "/m": source: "~/m"}`, `"/m/x"`, "a mount is there"},
		{`services: a: {files: "/f": "y", mounts: "/f/m": source: "~/m"}`, `"/f"`, "a mount is there"},
		{`services: a: data: ["/d", "/d/e"]`, `"/d/e"`, "overlaps other data"},
		{`services: a: data: ["/run"]`, `"/run"`, "agentspec sets it up"},
		{`services: a: {data: ["/d"], secrets: K: file: "/d/k"}`, `"/d/k"`, "data or files are there"},
		{`services: a: {env: K: "x", secrets: K: env: true}`, `K`, "K is also a secret"},
		{`services: a: secrets: K: broker: hosts: ["b.test"], egress: hosts: "b.test": {}`, `"b.test"`, "no egress rule allows"},
		{`services: a: mounts: "/m": {source: "~/m", mode: "copy"}`, `"copy"`, "cannot be a copy"},
		{`services: a: mounts: "/m": source: "~"`, `"~"`, "cannot mount"},
		{`services: a: limits: memory: "1k"`, `"1k"`, "services.a.limits.memory is 1KiB"},
		{`services: a: readyWithin: "soon"`, `"soon"`, "not a duration"},
		{`services: a: {once: true, ready: ["x"]}`, `ready`, "ready when it has exited"},
		{`services: a: ready: []`, `[`, "ready names no program"},
		{`services: a: command: []`, `[`, "leave the image's CMD"},
		{`services: a: user: "a b"`, `"a b"`, "is not a user"},
		{`services: a: dir: "srv"`, `"srv"`, "not an absolute path"},
		{`services: a: image: "host"`, `a`, "has nothing to run"},
	} {
		_, diags := load(t, withServices+c.fields)
		if len(diags) != 1 || !strings.Contains(diags[0].String(), c.want) {
			t.Errorf("%s: got %v, want only %q", c.fields, []any{diags}, c.want)
		} else if d := diags[0]; !strings.HasPrefix(d.Source[d.Column-1:], c.at) {
			t.Errorf("%s: it points at %s, not at %s", c.fields, d.Source[d.Column-1:], c.at)
		}
	}
}

func TestASpecHasAtMost32Services(t *testing.T) {
	text := withServices
	for i := range plan.MaxServices {
		text += fmt.Sprintf("services: s%d: {}\n", i)
	}
	if _, diags := load(t, text); len(diags) > 0 {
		t.Errorf("32 are refused: %v", diags)
	}
	if _, diags := load(t, text+"services: more: {}"); !strings.Contains(diags.Error(), "there are 33 services, and a run can have 32") {
		t.Errorf("33 give %v", diags)
	}
}

func TestAServiceIsReadAsComposeWouldHaveIt(t *testing.T) {
	spec, diags := load(t, withServices+`egress: hosts: "*": {}, limits: {memory: "1g", pids: 100, time: "1h"}
		services: "My_db.local": {
			entrypoint: [], command: ["--flag"], aliases: ["pg", "my_db.local", "pg"], limits: pids: 50
			files: "/init/": "./db/init/", data: ["/b/", "/a"]
		}`)
	if diags.Err() != nil {
		t.Fatal(diags)
	}
	got := spec.Plan.Services[0]
	want := plan.Role{
		Name: "My_db.local", Aliases: []string{"pg"}, Entrypoint: []string{}, Command: []string{"--flag"},
		Files: map[string]string{"/init": "db/init"}, Data: []string{"/a", "/b"}, ReadyWithin: 120,
	}
	if !reflect.DeepEqual(got.Role, want) {
		t.Errorf("got %#v", got.Role)
	}
	if got.Limits != (plan.Limits{Memory: 1 << 30, Pids: 50}) || len(got.Egress) > 0 {
		t.Errorf("it has the limits %+v and the rules %v", got.Limits, got.Egress)
	}
}

func TestFilesAreRefusedOnlyIfEvidentlyExcluded(t *testing.T) {
	for patterns, want := range map[string]bool{
		"db": true, "/db/": true, "init": true, "db/**": true, "db/init/*": true, "**/init": true, "!x db": true,
		"/init": false, "*.sql": false, "db/init/private": false, "other/db": false, "db/* !db/init": false, "[": false,
	} {
		if got := excluded("db/init", strings.Fields(patterns)); got != want {
			t.Errorf("%s: got %v", patterns, got)
		}
	}
}
