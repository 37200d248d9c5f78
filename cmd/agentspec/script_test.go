package main

import (
	"errors"
	"flag"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/agentspec/agentspec/test/testenv"
)

var update = flag.Bool("update", false, "rewrite the expected files in the scripts")

func TestMain(m *testing.M) { testenv.Main(m) }

// TestScripts runs each scenario in $WORK/repo, through the built programs.
func TestScripts(t *testing.T) {
	for _, program := range []string{"git", "runsc", "runc", "crun"} {
		testenv.Require(t, program)
	}
	image := func(version string) v1.Image {
		return testenv.Image(t, v1.Config{Env: []string{"VERSION=" + version}}, testenv.Busybox(t), testenv.Tar(t,
			testenv.File("bin/npm", "#!/bin/sh\necho https://npm.image.test/"),
			testenv.File("etc/apt/sources.list", "deb [arch=amd64] http://apt.image.test/debian stable main\n# deb http://commented.test/ x y\n"),
			testenv.File("etc/apt/sources.list.d/more.sources", "Types: deb\nURIs: http://apt2.image.test/security\n")))
	}
	all, err := filepath.Glob("../../testdata/script/*.txtar")
	testenv.Check(t, err)
	var scripts []string
	for i, script := range all {
		if testenv.Dealt(i, 2) || filepath.Base(script) == "targets.txtar" { // which differs for root
			scripts = append(scripts, script)
		}
	}
	testscript.Run(t, testscript.Params{
		Files:               scripts,
		UpdateScripts:       *update,
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			registry := testenv.NewRegistry(t)
			env.Values["registry"] = registry
			env.Cd = filepath.Join(env.WorkDir, "repo")
			docs, err := filepath.Abs("../../docs")
			home := filepath.Join(env.WorkDir, "home")
			env.Vars = append(env.Vars, "PATH="+testenv.Path(), testenv.RaceSetting(), "HOME="+home, "BIN="+testenv.Bin(), "DOCS="+docs,
				"STATE="+home+"/.local/state/agentspec", "REGISTRY="+registry.Host, "GIT_CONFIG_NOSYSTEM=1",
				"GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.test", "GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.test")
			return errors.Join(err, os.MkdirAll(env.Cd, 0o755), os.MkdirAll(home, 0o755))
		},
		Condition: func(name string) (bool, error) {
			if name != "root" {
				return false, errors.New("unknown condition")
			}
			return os.Geteuid() == 0, nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// exits STATUS PROGRAM ARG...
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				status := 0
				err := ts.Exec(args[1], args[2:]...)
				if exit, ok := errors.AsType[*exec.ExitError](err); ok {
					status = exit.ExitCode()
				} else {
					ts.Check(err)
				}
				if strconv.Itoa(status) != args[0] {
					ts.Fatalf("status %d, want %s", status, args[0])
				}
			},
			// sh SCRIPT runs on the host, and sandbox SCRIPT in a sandbox.
			"sh": func(ts *testscript.TestScript, _ bool, args []string) { ts.Check(ts.Exec("sh", "-ec", args[0])) },
			"sandbox": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(ts.Exec("agentspec", "run", "--target", "runc", "--", "sh", "-ec", args[0]))
			},
			// push TAG VERSION puts a busybox image in $REGISTRY.
			"push": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Value("registry").(*testenv.Registry).Push(t, args[0], image(args[1]))
			},
			// login USER:PASSWORD closes $REGISTRY to all others.
			"login": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Value("registry").(*testenv.Registry).Intercept(func(w http.ResponseWriter, r *http.Request) bool {
					if user, password, _ := r.BasicAuth(); user+":"+password == args[0] {
						return false
					}
					w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
					w.WriteHeader(http.StatusUnauthorized)
					return true
				})
			},
			// layout DIR TAG... writes an OCI layout.
			"layout": func(ts *testscript.TestScript, _ bool, args []string) {
				dir, err := layout.Write(ts.MkAbs(args[0]), empty.Index)
				ts.Check(err)
				for _, tag := range args[1:] {
					ts.Check(dir.AppendImage(image(tag), layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": tag})))
				}
			},
			// serve VARIABLE [tls] starts a web server that echoes the Authorization header, and puts its port there.
			"serve": func(ts *testscript.TestScript, _ bool, args []string) {
				serve := testenv.Serve
				if len(args) > 1 {
					serve = testenv.ServeTLS
					ts.Setenv("SSL_CERT_FILE", ts.Getenv("WORK")+"/ca.pem")
					testenv.WriteFile(t, ts.Getenv("SSL_CERT_FILE"), testenv.Authority())
				}
				ts.Setenv(args[0], strconv.Itoa(serve(t, func(w http.ResponseWriter, r *http.Request) {
					_, _ = w.Write([]byte(strings.ToUpper(r.Header.Get("Authorization")) + "\n"))
				})))
			},
			// spec LINE... writes agent.cue.
			"spec": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(os.WriteFile(ts.MkAbs("agent.cue"), []byte(strings.Join(args, "\n")+"\n"), 0o644))
			},
		},
	})
}
