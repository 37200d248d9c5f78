package conformance

import (
	"fmt"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestAUserWithNoNPMGetsAnAgent(t *testing.T) {
	testenv.OnceOnly(t)
	t.Parallel()
	packages := testenv.NewNPM(t, "")
	packages.Publish("acme", "1.0.0", "", testenv.File("package/acme", "#!/bin/sh\necho acme is here\n"))
	plain, err := url.Parse(strings.TrimSuffix(packages.URL, "/npm/"))
	testenv.Check(t, err)
	registry := fmt.Sprintf("https://localhost:%d/npm/", testenv.ServeTLS(t, httputil.NewSingleHostReverseProxy(plain).ServeHTTP))

	rt, images := testenv.Named("runc"), testenv.NewRegistry(t)
	image := imageFor(t, rt, images)
	newUser := func() *testenv.Project {
		p := testenv.NewProject(t, rt, image)
		testenv.WriteFile(t, p.Root+"/bin/ca.pem", testenv.Authority())
		for _, program := range []string{"git", "runc", "sh"} {
			testenv.Check(t, os.Symlink(testenv.Require(t, program), filepath.Join(p.Root, "bin", program)))
		}
		p.Env = append(p.Env, "PATH="+testenv.Bin()+":"+p.Root+"/bin", "NODE_EXTRA_CA_CERTS="+p.Root+"/bin/ca.pem")
		p.Spec(`agent: {name: "acme", commands: interactive: ["acme"], install: {npm: "acme", program: "acme"}}`)
		return p
	}
	configure := func(p *testenv.Project, value string) {
		testenv.WriteFile(t, p.Home+"/.config/agentspec/config.cue", fmt.Sprintf("npmRegistry: %q\n", value))
	}

	first := newUser()
	first.Agentspec("init", "-f", "other.cue", "--agent", "claude", "--image", image).OK().Says("warning: no agent can be added")
	first.Agentspec("doctor", "runc").OK().Says(`npmRegistry: "URL"`)
	first.Run("acme").Exits(125).Says("nothing on this machine names an npm registry")
	configure(first, "lock")
	first.Agentspec("doctor", "runc").OK().Says("no new agent can be pinned")
	first.Run("acme").Exits(125).Says("only an agent that agent.lock pins")
	configure(first, registry)
	first.Agentspec("doctor", "runc").OK().Omits("npm")
	first.Run("acme").OK().Prints("acme is here\n")

	second := newUser()
	second.Write("agent.lock", first.Read("agent.lock"))
	second.Run("acme").Exits(125).Says("nothing on this machine names an npm registry")
	configure(second, "lock")
	second.Run("acme").OK().Prints("acme is here\n")
}
