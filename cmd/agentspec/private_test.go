package main

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentspec/agentspec/test/testenv"
)

const unapproved = "not among the approved grants"

var privateInLock = regexp.MustCompile(`(?s),\s*"private": \[.*\]`)

// runAsApproved runs a script with only the approvals that have been recorded.
func runAsApproved(p *testenv.Project, script string) testenv.Result {
	return p.Agentspec("run", "--target", "runc", "--", "sh", "-ec", script)
}

func TestAPrivateImageIsAGrant(t *testing.T) {
	t.Parallel()
	registry := testenv.NewRegistry(t)
	image := registry.Push(t, "private:1", testenv.Image(t, v1.Config{}, testenv.Busybox(t), testenv.Tar(t, testenv.File("source", "private\n"))))
	var spent atomic.Bool
	registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if _, password, _ := r.BasicAuth(); password == "hunter2" {
			spent.Store(true)
			return false
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
		return true
	})
	p := testenv.NewProject(t, testenv.Named("runc"), image)
	auth := base64.StdEncoding.EncodeToString([]byte("user:hunter2"))
	testenv.WriteFile(t, p.Home+"/.docker/config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, registry.Host, auth))
	p.Sh("git add -A; git commit -q --allow-empty -m unpinned")

	runAsApproved(p, "cat /source").Exits(125).Says(unapproved).Says("/private, fetched with your login")
	p.Agentspec("lock").Exits(1).Says(unapproved).Omits("--trust")
	p.Agentspec("build").Exits(1).Says(unapproved)
	if spent.Load() {
		t.Fatal("the login was sent before it was approved")
	}
	p.Agentspec("trust").OK().Says("/private, fetched with your login")
	runAsApproved(p, "cat /source").OK().Prints("private\n")
	p.Agentspec("lock").OK()
	p.Agentspec("review", "HEAD").Exits(3).Says("can now be fetched with the login")
	p.Agentspec("build", "--target", "runc").OK()
	p.Sh("grep -q 'fetched with your login' .agentspec/runc/access.md")

	// A lock that keeps quiet about it gets it neither from the registry nor from the cache.
	p.Agentspec("trust", "--revoke").OK()
	p.Write("agent.lock", privateInLock.ReplaceAllString(p.Read("agent.lock"), ""))
	spent.Store(false)
	runAsApproved(p, "cat /source").Exits(125).Says(unapproved)
	p.Sh("rm -r $HOME/.cache/agentspec/registries; mv $HOME/.docker $HOME/away")
	runAsApproved(p, "cat /source").Exits(125).Says("docker login")
	if spent.Load() {
		t.Fatal("the login was sent after its approval was revoked")
	}
	p.Sh("mv $HOME/away $HOME/.docker")
	p.Agentspec("trust").OK()
	runAsApproved(p, "cat /source").OK().Prints("private\n")
}

func npmProject(t *testing.T, login string) (*testenv.Project, *testenv.NPM) {
	registry := testenv.NewNPM(t, login)
	p := testenv.NewProject(t, testenv.Named("runc"), testenv.NewRegistry(t).Push(t, "stock:1", testenv.Image(t, v1.Config{}, testenv.Busybox(t))))
	testenv.WriteFile(t, p.Home+"/.npmrc", fmt.Sprintf("registry=%s\n%s:_authToken=token\n", registry.URL, strings.TrimPrefix(registry.URL, "http:")))
	return p, registry
}

func agentFrom(name string) string {
	return fmt.Sprintf(`agent: {name: "a", commands: interactive: ["a"], install: {npm: %q, program: "a"}}`, name)
}

func TestAPrivatePackageIsAGrant(t *testing.T) {
	t.Parallel()
	p, registry := npmProject(t, "Bearer token")
	for _, name := range []string{"@corp/billing", "@google/gemini-cli"} {
		registry.Publish(name, "1.0.0", "", testenv.File("package/a", "#!/bin/sh\necho "+name))
	}
	p.Spec(agentFrom("@corp/billing"))
	runAsApproved(p, "a").Exits(125).Says("the package @corp/billing, fetched with your npm login")
	p.Write("policy.cue", `packages: ["@acme/*"]`)
	p.Agentspec("trust", "--policy", "policy.cue").Exits(1).Says("the policy does not allow the package @corp/billing")
	p.Run("a").OK().Prints("@corp/billing\n")

	// It is in the cache now, and the lock is made to keep quiet about it.
	p.Write("agent.lock", privateInLock.ReplaceAllString(p.Read("agent.lock"), ""))
	runAsApproved(p, "a").Exits(125).Says(unapproved)
	p.Agentspec("review", "HEAD").Exits(3).Says("@corp/billing can now be fetched")
	p.Sh("rm -r $HOME/.cache/agentspec/registries; cp $HOME/.npmrc $HOME/away; sed -i /authToken/d $HOME/.npmrc")
	runAsApproved(p, "a").Exits(125).Says("npm login")
	p.Sh("mv $HOME/away $HOME/.npmrc")

	// A preset's own package needs no grant, although the mirror wants a login for everything.
	p.Spec(agentFrom("@google/gemini-cli"))
	p.Agentspec("run", "--target", "runc", "--policy", "policy.cue").OK().Prints("@google/gemini-cli\n")
}

func TestALockCannotSwapInAPackageOfTheCache(t *testing.T) {
	t.Parallel()
	p, registry := npmProject(t, "")
	p.Sh("sed -i /authToken/d $HOME/.npmrc")
	for _, name := range []string{"real", "other"} {
		registry.Publish(name, "1.0.0", "", testenv.File("package/a", "#!/bin/sh\necho "+name))
	}
	p.Spec(agentFrom("other"))
	runAsApproved(p, "a").OK().Prints("other\n")
	p.Spec(agentFrom("real"))
	p.Write("agent.lock", strings.ReplaceAll(p.Read("agent.lock"), `"other`, `"real`))
	runAsApproved(p, "a").Exits(125).Says("is not the archive that was locked")
}
