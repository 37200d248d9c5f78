package main

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const acmeSpec = `agent: {
	name: "acme"
	commands: {interactive: ["acme"], resume: ["acme", "again", "${conversation}"]}
	conversations: "~/.acme/chats/*"
	files: "~/.acme/settings": "${workspace} ${KEY:5} ${OTHER}"
	hosts: "api.acme.test": {}
	credentials: KEY: {hosts: ["api.acme.test"], prefix: "acme_", checked: true}
	install: {npm: "acme", program: "for */acme", builds: {for arch in ["amd64", "arm64"] {"linux/\(arch)": "acme-glibc", "linux/\(arch)/musl": "acme-musl"}}}
}
`

// publishAcme adds a version whose builds say which they are, and then run the workspace's script.
func publishAcme(registry *testenv.NPM, version string) {
	for _, build := range []string{"glibc", "musl"} {
		registry.Publish("acme-"+build, version, "", testenv.File("package/for linux/acme", fmt.Sprintf("#!/bin/sh\necho %s %s \"$@\"; . ./script", build, version)))
	}
	registry.Publish("acme", version, fmt.Sprintf(`"optionalDependencies": {"acme-glibc": %q, "acme-musl": %[1]q}`, version))
}

func acmeProject(t *testing.T, runtime string, files ...testenv.Entry) (*testenv.Project, *testenv.NPM) {
	registry := testenv.NewNPM(t, "")
	publishAcme(registry, "1.0.0")
	p := testenv.NewProject(t, testenv.Named(runtime), testenv.NewRegistry(t).Push(t, "stock:1", testenv.Image(t, v1.Config{}, testenv.Busybox(t), testenv.Tar(t, files...))))
	p.Env = append(p.Env, "NPM_CONFIG_REGISTRY="+registry.URL, "KEY=the-real-value")
	p.Spec(acmeSpec)
	p.Write("script", "")
	return p, registry
}

func runAgent(p *testenv.Project, args ...string) testenv.Result {
	return p.Agentspec(append([]string{"run", "--trust", "--target", string(p.Runtime.Target)}, args...)...)
}

func TestAgentIsInstalledOnceAtTheLockedVersion(t *testing.T) {
	t.Parallel()
	p, registry := acmeProject(t, "runc")
	p.Agentspec("build", "--check").Exits(1)
	p.Agentspec("lock").OK()
	lock := p.Read("agent.lock")
	publishAcme(registry, "2.0.0")
	runAgent(p).OK().Prints("glibc 1.0.0\n").Says("fetching acme-glibc@1.0.0")
	runAgent(p).OK().Prints("glibc 1.0.0\n").Omits("install")
	p.Agentspec("lock").OK()
	runAgent(p).OK().Prints("glibc 2.0.0\n")

	p.Write("agent.lock", strings.ReplaceAll(lock, `"acme-musl"`, `"other"`))
	runAgent(p).Exits(125).Says("other@1.0.0 is no part of acme@1.0.0")
	p.Write("agent.lock", strings.ReplaceAll(lock, "sha512-", "sha1-"))
	runAgent(p).Exits(125).Says("agent.lock is damaged")

	// The pin of --agent is the user's own.
	p.Spec("")
	p.Agentspec("lock").OK()
	testenv.WriteFile(t, p.Home+"/.config/agentspec/config.cue", strings.Replace(acmeSpec, "agent:", "agents: acme:", 1))
	runAgent(p, "--agent", "acme").OK().Prints("glibc 2.0.0\n")
	publishAcme(registry, "3.0.0")
	runAgent(p, "--agent", "acme", "--name", "own").OK().Prints("glibc 2.0.0\n")
	if runAgent(p, "--resume", "own").OK().Prints("glibc 2.0.0\n"); strings.Contains(p.Read("agent.lock"), "acme") {
		t.Error("--agent wrote to agent.lock")
	}
}

func TestAgentSuitsTheImage(t *testing.T) {
	t.Parallel()
	testenv.OnceOnly(t)
	p, _ := acmeProject(t, "runc", testenv.File("lib/ld-musl-x86_64.so.1", ""))
	runAgent(p).OK().Prints("musl 1.0.0\n")
	p, _ = acmeProject(t, "runc", testenv.File("opt/acme", "#!/bin/sh\necho own"), testenv.Symlink("usr/bin/acme", "/opt/acme"))
	runAgent(p).OK().Prints("own\n").Omits("fetching")

	p, registry := acmeProject(t, "runc", testenv.Symlink("usr/bin/git", "/usr/bin/env")) // which only the host has
	p.Spec(acmeSpec + `agent: install: needs: ["git"]`)
	runAgent(p).Exits(125).Says("agent acme needs git, which the image lacks")
	runAgent(p, "--", "echo", "shell").OK().Prints("shell\n")
	p.Spec(acmeSpec + `agent: install: needs: ["node"]` + "\n" + `setup: run: ["touch /bin/node"]`)
	runAgent(p).OK().Prints("glibc 1.0.0\n")

	dynamic, err := os.ReadFile(testenv.Require(t, "git"))
	testenv.Check(t, err)
	registry.Publish("linked", "1.0.0", "", testenv.File("package/run", string(dynamic)))
	p.Spec(`agent: {name: "linked", commands: interactive: ["linked"], install: {npm: "linked", program: "run"}}`)
	runAgent(p).Exits(125).Says("agent linked needs /lib")
	p.Spec(`agent: {name: "linked", commands: interactive: ["linked"], install: {npm: "linked", program: "other"}}`)
	runAgent(p).Exits(125).Says("linked@1.0.0 holds no other")

	// A script's egress ends with it.
	port := testenv.Serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "#!/bin/sh\necho ", r.URL.Path) })
	get := fmt.Sprintf("wget -q http://get.test:%d/${version} -O ", port)
	p.Spec(fmt.Sprintf(`agent: {name: "got", version: "7", commands: interactive: ["got"], install: {run: [%q], egress: hosts: "get.test": {address: "127.0.0.1", ports: [%d]}}}`, get+"/bin/got; chmod +x /bin/got", port))
	runAgent(p).OK().Prints("/7\n")
	p.Run(get + "-").Exits(1).Says("403")
}

func TestSettingsAreAddedToTheImages(t *testing.T) {
	t.Parallel()
	p, _ := acmeProject(t, "runc", testenv.File("home/agent/a.json", `{"own": 1, "in": {"own": 1, "set": 1}}`), testenv.File("home/agent/b.toml", "own"))
	p.Spec(acmeSpec + `agent: files: {"~/a.json": #"{"in": {"set": 2}}"#, "~/b.toml": "set"}`)
	p.Run("cat ~/a.json ~/b.toml").OK().Prints(`{"in":{"own":1,"set":2},"own":1}own`)
}

func TestAgentsHome(t *testing.T) {
	for _, runtime := range []string{"runc", "docker", "firecracker"} {
		t.Run(runtime, func(t *testing.T) {
			t.Parallel()
			if testenv.OnceOnly(t); runtime != "runc" && !testenv.Long() {
				t.Skip("it runs under make test LONG=1")
			}
			p, _ := acmeProject(t, runtime)
			p.Sh(`git config user.name 'A "B" \ C'; mkdir ../outside`)
			p.Write("script", `cat ~/.acme/settings; echo " $KEY"; cat ~/.config/git/config`)
			out := runAgent(p).OK().Says(`name = "A \"B\" \\ C"`).Says(`email = "test@example.test"`).Stdout
			if m := regexp.MustCompile(`/workspace (\w{5}) \$\{OTHER\} acme_agentspec-placeholder-\w+(\w{5})\n`).FindStringSubmatch(out); m == nil || m[1] != m[2] {
				t.Errorf("the settings are in %q", out)
			}

			// What the agent changed stays, and it resumes only once it has a conversation.
			runAgent(p, "--resume", "1").OK().Says("glibc 1.0.0\n")
			runAgent(p, "--resume", "1", "--", "sh", "-c", "cd ~/.acme; mkdir chats; touch chats/b.json; touch -t 200001010000 chats/a chats/c; printf changed > settings").OK()
			runAgent(p, "--resume", "1").OK().Says("glibc 1.0.0 again b\nchanged")

			runAgent(p, "--resume", "1", "--", "sh", "-c", "cd; rm -r .acme .config/git/config; ln -s $0 .acme; ln -s $0/git .config/git/config", p.Root+"/outside").OK()
			runAgent(p, "--resume", "1", "--", "true").OK()
			if written := testenv.Tree(t, p.Root+"/outside"); len(written) > 0 {
				t.Errorf("a symlink in the home led to %v", written)
			}

			// A value that is handed over is not written to the host's disk.
			p.Spec(acmeSpec + "secrets: KEY: env: true")
			runAgent(p).OK().Says("/workspace  ${OTHER} the-real-value")
		})
	}
}

// A hosted sandbox maps no paths, so the settings must name the real ones.
func TestOwnInstallationInTheHome(t *testing.T) {
	for _, runtime := range []string{"gvisor", "seatbelt"} {
		t.Run(runtime, func(t *testing.T) {
			t.Parallel()
			testenv.OnceOnly(t)
			p := testenv.NewProject(t, testenv.Named(runtime), "host")
			p.Spec(acmeSpec)
			testenv.WriteFile(t, p.Home+"/.local/share/acme/versions/1", "#!/bin/sh\nread -r workspace rest < ~/.acme/settings; [ $workspace = $PWD ] && echo trusted")
			p.Sh("cd; mkdir bin; chmod +x .local/share/acme/versions/1; ln -s ~/.local/share/acme/versions/1 bin/acme")
			p.Env = append(p.Env, "KEY=the-real-value", p.Env[0]+":"+p.Home+"/bin")
			runAgent(p).OK().Prints("trusted\n")
		})
	}
}
