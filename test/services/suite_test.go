package services

import (
	"fmt"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A project has a busybox image for its agent.
type project struct {
	*testenv.Project
	registry *testenv.Registry
	busybox  string
}

// onEach runs a test on runc and on gVisor. Under make test, root has one of them and the ordinary user the other.
func onEach(t *testing.T, test func(*testing.T, project)) {
	t.Parallel()
	for i, name := range []string{"runc", "gvisor"} {
		if !testenv.Dealt(i+len(t.Name()), 2) {
			continue
		}
		t.Run(name, func(t *testing.T) { test(t, newProject(t, name)) })
	}
}

// onEachIfLong is onEach under LONG, and otherwise leaves out gVisor, where the test is slow.
func onEachIfLong(t *testing.T, test func(*testing.T, project)) {
	if testenv.Long() {
		onEach(t, test)
		return
	}
	test(t, onRunc(t))
}

// onRunc is for a test to which the runtime makes no difference.
func onRunc(t *testing.T) project {
	t.Parallel()
	testenv.OnceOnly(t)
	return newProject(t, "runc")
}

func newProject(t *testing.T, runtime string) project {
	registry := testenv.NewRegistry(t)
	busybox := registry.Push(t, "busybox:1", testenv.Image(t, v1.Config{}, testenv.Busybox(t)))
	return project{testenv.NewProject(t, testenv.Named(runtime), busybox), registry, busybox}
}

// service returns the lines of a spec for a service that runs a shell script in busybox.
func (p project) service(name, script, fields string) string {
	return fmt.Sprintf("services: %q: {\nimage: %q\ncommand: [\"sh\", \"-c\", %q]\n%s\n}\n", name, p.busybox, script, fields)
}

// web is a script that serves a page with some text on a port.
func web(text string, port int) string {
	return fmt.Sprintf("mkdir -p /www; echo %s >/www/index.html; exec httpd -f -p %d -h /www", text, port)
}

// spec writes a spec of several parts.
func (p project) spec(parts ...string) { p.Spec(strings.Join(parts, "\n")) }

func (p project) run(args ...string) testenv.Result {
	return p.Agentspec(append([]string{"run", "--trust", "--target", string(p.Runtime.Target)}, args...)...)
}

// resume runs a script in run 1.
func (p project) resume(script string) testenv.Result {
	return p.run("--resume", "1", "--", "sh", "-c", script)
}

// live starts a run that lasts until it is stopped.
func (p project) live() *testenv.Process {
	run := p.Start(p.RunCommand("echo begun; exec sleep 600"))
	p.T.Cleanup(func() {
		_ = run.Process.Kill() // It has usually ended.
		p.Agentspec("ls")
	})
	run.Await("begun")
	return run
}

func (p project) output(service string) testenv.Result {
	return p.Agentspec("log", "1", "--service", service).OK()
}
