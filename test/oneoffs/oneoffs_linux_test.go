package oneoffs

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// The runner looks up the names that --allow grants, so there must be no resolver to ask.
func TestMain(m *testing.M) { testenv.MainIsolated(m) }

type project struct{ *testenv.Project }

// onEach runs a test on runc and on gVisor. Under make test, root has one of them and the ordinary user the other.
func onEach(t *testing.T, test func(*testing.T, project)) {
	t.Parallel()
	for i, name := range []string{"runc", "gvisor"} {
		if testenv.Dealt(i+len(t.Name()), 2) {
			t.Run(name, func(t *testing.T) { test(t, project{testenv.NewProject(t, testenv.Named(name), "host")}) })
		}
	}
}

// run runs a script with some flags, which are split at spaces. It approves nothing else.
func (p project) run(flags, script string) testenv.Result {
	start := []string{"run", "--target", string(p.Runtime.Target)}
	return p.Agentspec(slices.Concat(start, strings.Fields(flags), []string{"--", "sh", "-ec", script})...)
}

// beside writes a file next to the workspace.
func (p project) beside(name, content string) { testenv.WriteFile(p.T, p.Root+"/"+name, content) }

// leadTo gives the user a company's proxy that joins every tunnel to one port. --allow cannot name the loopback itself.
func (p project) leadTo(port int) (asked *testenv.Buffer) {
	asked = &testenv.Buffer{}
	proxy := testenv.Serve(p.T, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(asked, r.Host)
		server, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
		if err != nil {
			p.T.Error(err)
			return
		}
		defer server.Close()
		client, _, _ := http.NewResponseController(w).Hijack()
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, server) }()
		_, _ = io.Copy(server, client)
	})
	p.beside("company.pem", testenv.Authority())
	p.Env = append(p.Env, fmt.Sprint("HTTPS_PROXY=http://127.0.0.1:", proxy), "SSL_CERT_FILE="+p.Root+"/company.pem")
	return asked
}

func TestAllowOpensOneHostToOneRun(t *testing.T) {
	testenv.Require(t, "curl")
	onEach(t, func(t *testing.T, p project) {
		asked := p.leadTo(testenv.ServeTLS(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, r.Host) }))
		const script = `for to in api.test api.test:8443 other.test; do curl -sf https://$to || echo denied; done`
		p.run("--allow api.test", script).OK().Prints("api.test\ndenied\ndenied\n")
		p.run("--resume 1 --allow api.test:8443", script).OK().Prints("api.test\napi.test:8443\ndenied\n")
		p.run("", script).OK().Prints("denied\ndenied\ndenied\n")
		if got, want := asked.String(), "api.test:443\napi.test:443\napi.test:8443\n"; got != want {
			t.Errorf("the tunnels were to %q, want %q", got, want)
		}
	})
}

func TestVariablesAndMountsLastThroughAResume(t *testing.T) {
	onEach(t, func(_ *testing.T, p project) {
		p.beside("vars", "A=loses\nB=file\n")
		p.beside("data/f", "kept\n")
		p.Env = append(p.Env, "OWN=own")
		const script = `echo $A $B $OWN; cat /data/f; touch /data/g || echo read-only`
		p.run("-e A=typed -e OWN --env-file ../vars --mount ../data:/data", script).OK().Prints("typed file own\nkept\nread-only\n")
		p.Sh(fmt.Sprintf(`test "$(find %q -name oneoff.json -printf %%m)" = 600`, p.State()))
		p.run("--resume 1", script).OK().Prints("typed file own\nkept\nread-only\n")
		p.run("--resume 1 -e B=new --mount ../data:/data:rw", script).OK().Prints("typed new own\nkept\n")
		p.Sh("test -O ../data/g")
	})
}

func TestRemoveTakesCopiesAndLeavesSources(t *testing.T) {
	onEach(t, func(_ *testing.T, p project) {
		p.beside("copied/f", "mine\n")
		p.beside("shared/f", "mine\n")
		const flags = "--rm --mount ../copied:/copied:copy --mount ../shared:/shared:rw"
		p.run(flags, `echo agent | tee made /copied/f /copied/added /shared/added; exit 3`).Exits(3).Says("A made").Says("A added")
		p.Sh(`test "$(cat ../copied/* ../shared/*)" = "$(printf 'mine\nagent\nmine')"; test ! -e made`)
		p.hasNoRun()
	})
}

func TestStopRemovesADetachedRunAndClosesItsPort(t *testing.T) {
	testenv.Require(t, "busybox")
	onEach(t, func(t *testing.T, p project) {
		p.beside("copied/f", "mine\n")
		p.run("-d --rm --port 3000 --mount ../copied:/copied:copy", `echo served | tee index.html /copied/added; exec busybox httpd -f -p 3000`).OK()
		t.Cleanup(func() { p.Agentspec("stop", "1") })
		url := "http://127.0.0.1:" + regexp.MustCompile(`"3000": (\d+)`).FindStringSubmatch(p.Agentspec("ls", "--json").Says(`"3000": `).Stdout)[1]
		serves := func() bool { return p.Start(p.Command("curl", "-sf", url)).Wait().Stdout == "served\n" }
		if !testenv.Eventually(serves) {
			t.Fatal("nothing is served at", url)
		}
		p.Agentspec("stop", "1").OK().Says("A index.html").Says("A added")
		p.Agentspec("wait", "1").Exits(143).Says("A index.html")
		p.Sh("test ! -e ../copied/added")
		p.hasNoRun()
	})
}

func TestStopRemovesARunInTheForeground(t *testing.T) {
	onEach(t, func(_ *testing.T, p project) {
		run := p.Start(p.Command("agentspec", "run", "--rm", "--target", string(p.Runtime.Target), "--", "sh", "-c", "echo begun | tee made; exec sleep 600"))
		run.Await("begun")
		p.Agentspec("stop", "1").OK()
		run.Wait().Exits(143).Says("A made")
		p.hasNoRun()
	})
}

func (p project) hasNoRun() {
	p.T.Helper()
	p.Agentspec("ls", "--json").OK().Prints("[]\n")
	if left := p.Sh(fmt.Sprintf("find %q -name added -o -name made -o -name oneoff.json", p.Home)); left != "" {
		p.T.Errorf("the state still has %s", left)
	}
}

func TestBadFlagsAreRefusedBeforeAnyRun(t *testing.T) {
	t.Parallel()
	testenv.OnceOnly(t)
	p := project{testenv.NewProject(t, testenv.Named("runc"), "host")}
	p.beside("data/f", "")
	p.beside("huge", strings.Repeat("#\n", 1<<19+1))
	testenv.Check(t, os.Mkdir(p.Root+"/\xff", 0o755))
	for flags, want := range map[string]string{
		"--image=":                              "--image is empty",
		"--mount ../data":                       "takes SRC:DST[:MODE]",
		"--mount ../data:/d:wo":                 "is not the mode of a mount",
		"--mount ../data:d":                     "a path in the sandbox starts with",
		"--mount ../data:/d --mount ../data:/d": "two mounts at /d",
		"--mount ../\xff:/d":                    "its paths are not UTF-8",
		"--port 0":                              "--port cannot be",
		"--allow api.test:hunter":               "--allow: error",
		"-e ABSENT":                             "-e ABSENT has no value",
		"-e hunter2":                            "-e number 1 has no value",
		"-e A=hunter2\xff":                      "the value of A is not UTF-8",
		"--env-file ../huge":                    "up to 1024 KiB",
	} {
		p.run(flags, "echo began").Prints("").Says(want).Omits("hunter2")
	}
	p.Spec(`egress: hosts: "api.test": {}, secrets: KEY: broker: hosts: ["api.test"]`)
	p.run("-e KEY=hunter2", "echo began").Exits(125).Says("KEY is no longer brokered").Omits("hunter2")
	p.hasNoRun()
}
