package library

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// buildClient builds testdata/client as a module of its own, which can import nothing internal. It has this module's versions, and so needs no network.
func buildClient(t *testing.T) string {
	if testenv.SecondHalf() {
		t.Skip("the ordinary user has no cache of modules to build with")
	}
	dir := testenv.TempDir(t)
	testenv.Check(t, os.CopyFS(dir, os.DirFS("testdata/client")))
	read := func(name string) string {
		data, err := os.ReadFile(filepath.Join(testenv.Top(), name))
		testenv.Check(t, err)
		return string(data)
	}
	const own = "github.com/agentspec/agentspec"
	goMod := regexp.MustCompile(`(?m)^module .*`).ReplaceAllString(read("go.mod"), "module client.test")
	testenv.WriteFile(t, dir+"/go.mod", fmt.Sprintf("%s\nrequire %s v0.0.0\nreplace %[2]s => %q\n", goMod, own, testenv.Top()))
	testenv.WriteFile(t, dir+"/go.sum", read("go.sum"))
	build := exec.Command("go", "build", "-o", "client", ".")
	build.Dir = dir
	build.Env = append(os.Environ(), "GOPROXY=off")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return dir + "/client"
}

func TestAProgramDoesTheWholeJob(t *testing.T) {
	client := buildClient(t)
	const token = "a-real-token-123456"
	port := testenv.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "authorized:", r.Header.Get("Authorization") == token)
	})
	image := testenv.NewRegistry(t).Push(t, "app:1", testenv.Image(t, v1.Config{}, testenv.Busybox(t)))
	p := testenv.NewProject(t, testenv.Named("runc"), image)
	p.Env = append(p.Env, "TOKEN="+token, "CLIENT_STATE="+p.Root+"/own")
	testenv.WriteFile(t, p.Home+"/data/file", "mounted\n")
	run := func(answer, spec, policy, script string) testenv.Result {
		return p.Start(p.Command(client, answer, spec, policy, script)).Wait()
	}
	grants := fmt.Sprintf(`mounts: "/data": source: "~/data"
		secrets: TOKEN: broker: hosts: ["api.test"]
		egress: hosts: "api.test": {address: "127.0.0.1", ports: [%d]}`, port)
	p.Spec(grants)
	script := fmt.Sprintf(`cat /data/file >out; wget -qO- --header "Authorization: $TOKEN" http://api.test:%d/ >>out
		! wget -qO- http://denied.test/ 2>/dev/null; env >>out`, port)

	run("nobody", "agent.cue", "", script).Exits(1).Says("refused: not approved").Says("hint: approve it")
	run("yes", "agent.cue", "", script).OK().Says("asked: mount\nasked: secret\nasked: egress\n").
		Says("event: allow api.test\nevent: deny denied.test\nevent: ended with 0\n").Says("+mounted\n+authorized: true\n").Omits(token)
	p.Sh("grep -q 'authorized: true' out; grep -q sha256 agent.lock; test -d ../own/state/approvals; test ! -e " + p.State() + "/approvals")
	run("nobody", "agent.cue", "", "true").OK().Omits("asked")

	// It is refused wherever the command is, and in the same words.
	p.Write("policy.cue", "mounts: {}")
	for _, c := range []struct{ spec, policy, why string }{
		{fmt.Sprintf(`mounts: "/m": source: %q`, p.Home), "", "it holds your home directory"},
		{`mounts: "/m": source: ".git"`, "", "a .git directory"},
		{`mounts: "/m": source: "~/absent"`, "", "does not exist"},
		{`secrets: S: from: file: ".git/config"`, "", "no spec may read there"},
		{grants, "policy.cue", "the policy does not allow a sandbox to read"},
	} {
		p.Spec(c.spec)
		run("yes", "agent.cue", c.policy, "true").Exits(1).Says("refused: the spec").Says(c.why)
		args := []string{"run", "--trust", "--target", "runc"}
		if c.policy != "" {
			args = append(args, "--policy", c.policy)
		}
		p.Agentspec(append(args, "--", "true")...).Exits(125).Says(c.why)
	}
	p.Spec(grants + "\nports: [18099]")
	run("nobody", "agent.cue", "", "true").Exits(1).Says("refused: not approved")
	p.Write("box.cue", `image: "host"`)
	run("yes", "box.cue", "", "echo >>box.cue").Exits(1).Says("refused: marked")
}
