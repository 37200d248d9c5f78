package conformance

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/agentspec/agentspec/test/testenv"
)

// pushFeature stores a Feature as the reference tool publishes one.
func pushFeature(t *testing.T, r *testenv.Registry, tag, metadata, script string, more ...testenv.Entry) string {
	t.Helper()
	files := append([]testenv.Entry{testenv.File("./install.sh", "#!/bin/sh\nset -e\n"+script), testenv.File("./devcontainer-feature.json", metadata)}, more...)
	files[0].Mode = 0o644
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), "application/vnd.devcontainers")
	img, err := mutate.AppendLayers(base, static.NewLayer(testenv.Tar(t, files...), "application/vnd.devcontainers.layer.v1+tar"))
	testenv.Check(t, err)
	return r.Push(t, tag, img)
}

func TestFeaturesFromImportToApply(t *testing.T) {
	names := []string{"runc"}
	if testenv.Long() {
		names = append(names, "gvisor", "docker", "podman")
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			registry := testenv.NewRegistry(t)
			p := testenv.NewProject(t, testenv.Named(name), "host")
			// The Features write below /var, since a rootful Docker keeps "/" itself from an ordinary user.
			base := pushFeature(t, registry, "f/base:1", `{"id": "base", "options": {"level": {"default": 1}}, "containerEnv": {"TOOLS": "/var/tools", "PATH": "${TOOLS}/bin:${PATH}"}}`,
				`mkdir -p $TOOLS/bin; echo "base $LEVEL $(id -u) $_REMOTE_USER" >>/var/order; grep :1000: /etc/passwd || echo dev:x:1000:1000::/home/dev:/bin/sh >>/etc/passwd`)
			tool := pushFeature(t, registry, "f/tool:1", fmt.Sprintf(`{"id": "tool", // a comment
				"options": {"greeting": {"default": "hi"}, "loud-voice": {"default": false}}, "dependsOn": {%q: {"level": 2}},
				"privileged": true, "capAdd": ["SYS_ADMIN"], "mounts": [{"source": "/etc", "target": "/host", "type": "bind"}]}`, base),
				`echo "tool $GREETING $LOUD_VOICE $_REMOTE_USER" >>/var/order; cp greet $TOOLS/bin; test -z "$(ls /workspace)"`, testenv.File("./greet", "#!/bin/sh\necho greeted"))
			p.Write(".devcontainer/own/devcontainer-feature.json", fmt.Sprintf(`{"id": "own", "installsAfter": [%q, "a.test/absent"]}`, strings.TrimSuffix(tool, ":1")))
			p.Write(".devcontainer/own/install.sh", "echo own $(ls -A) >>/var/order")
			p.Write(".devcontainer/own/.env", "private")
			p.Write(".gitignore", ".env\n")
			p.Write(".devcontainer/devcontainer.json", fmt.Sprintf(`{"image": %q, "features": {"./own": {}, %q: {"greeting": "it's $(x)"}}, "postCreateCommand": "greet >/var/prepared"}`,
				imageFor(t, p.Runtime, registry), tool))
			// The test's image has no package sources for the guessed presets to follow.
			spec := regexp.MustCompile(`presets: .*`).ReplaceAllString(p.Agentspec("import", ".devcontainer/devcontainer.json").OK().Stdout, "presets: []")
			p.Write("agent.cue", spec+strings.TrimPrefix(p.Read("agent.cue"), `image: "host"`))

			const order = "base 2 0 root\ntool it's $(x) false dev\nown devcontainer-feature.json install.sh\n"
			p.Run("cat /var/order /var/prepared; greet >out; test ! -e /host && grep CapEff /proc/self/status").OK().Prints(order + "greeted\nCapEff:\t0000000000000000\n").
				Says("asks for privileged mode, the capability SYS_ADMIN and a mount of /etc at /host, which it does not get")
			p.Agentspec("apply").OK()
			if got := p.Read("out"); got != "greeted\n" {
				t.Errorf("the applied file holds %q", got)
			}

			// The lock holds the tag still, and a change to one Feature leaves those before it alone.
			pushFeature(t, registry, "f/base:1", `{"id": "base"}`, "exit 1")
			p.Write(".devcontainer/own/install.sh", "echo new >>/var/order")
			p.Run("tail -n 1 /var/order").OK().Prints("new\n").Omits(": " + base)
			registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool { w.WriteHeader(http.StatusTeapot); return true })
			p.Run("greet").OK().Prints("greeted\n").Omits("Feature 3/3")
			p.Agentspec("build", "--target", name).OK()
			p.Sh("grep -q 'does not get.*SYS_ADMIN' .agentspec/*/access.md")
		})
	}
}

func TestFeaturesThatAreRefused(t *testing.T) {
	testenv.OnceOnly(t)
	t.Parallel()
	registry := testenv.NewRegistry(t)
	image := imageFor(t, testenv.Named("runc"), registry)
	p := testenv.NewProject(t, testenv.Named("runc"), image)
	use := func(name, options string) { p.Spec(fmt.Sprintf("setup: features: %q: {%s}", name, options)) }
	pushFeature(t, registry, "f/b:1", fmt.Sprintf(`{"dependsOn": {"%s/f/a:1": {}}}`, registry.Host), "")
	for name, want := range map[string]string{
		"node":                      "not the name of a Feature",
		"../up":                     "not the name of a Feature",
		"./absent":                  "devcontainer-feature.json",
		image:                       "not a Dev Container Feature",
		registry.Host + "/f/typo:1": "check the Feature's name",
		pushFeature(t, registry, "f/a:1", fmt.Sprintf(`{"dependsOn": {"%s/f/b:1": {}}}`, registry.Host), ""): "wait for each other",
		pushFeature(t, registry, "f/folder:1", `{"dependsOn": {"./x": {}}}`, ""):                             "is itself from a registry",
		pushFeature(t, registry, "f/out:1", `{}`, "", testenv.File("../out", "")):                            "leaves the image's root",
	} {
		use(name, "")
		p.Agentspec("lock").Exits(1).Says(want)
	}

	failing := pushFeature(t, registry, "f/failing:1", `{"options": {"version": {}}, "containerEnv": {"A": "1"}}`, "wget -q http://denied.test/")
	use(failing, "versions: 1")
	p.Agentspec("build", "--check").Exits(1).Says("is not pinned")
	p.Run("true").Exits(125).Says("did you mean version?").Says("failed with status 1: " + failing).Says("denied.test")
	p.Sh("sed -i s/A=1/LD_PRELOAD=x/ agent.lock")
	p.Run("true").Exits(125).Says("what the lock says of")
}

func TestALockCannotChangeWhatAFeatureIs(t *testing.T) {
	testenv.OnceOnly(t)
	t.Parallel()
	registry := testenv.NewRegistry(t)
	p := testenv.NewProject(t, testenv.Named("runc"), imageFor(t, testenv.Named("runc"), registry))
	good := pushFeature(t, registry, "ok/good:1", `{"version": "1"}`, "touch /good")
	extra := pushFeature(t, registry, "stranger/extra:1", `{"version": "1"}`, "touch /extra")
	p.Spec(fmt.Sprintf("setup: features: %q: {}", extra))
	p.Run("test -e /extra").OK()
	extraLock := p.Read("agent.lock")
	p.Spec(fmt.Sprintf("setup: features: %q: {}", good))
	p.Agentspec("lock").OK()
	lock := p.Read("agent.lock")

	p.Write("agent.lock", strings.Replace(lock, `"`+good+`": {`, fmt.Sprintf(`%q: {"dependsOn": {%q: {}},`, good, extra), 1))
	p.Run("true").Exits(125).Says("what the lock says of " + good + " is not part of it")
	p.Write("agent.lock", strings.ReplaceAll(extraLock, extra, good))
	p.Run("true").Exits(125).Says("cannot use the pin of " + good)

	// The policy is asked before a dependency is fetched.
	var fetched atomic.Bool
	p.Spec(fmt.Sprintf("setup: features: %q: {}", pushFeature(t, registry, "ok/needy:1", fmt.Sprintf(`{"dependsOn": {%q: {}}}`, extra), "")))
	registry.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		fetched.CompareAndSwap(false, strings.Contains(r.URL.Path, "stranger"))
		return false
	})
	p.Write("policy.cue", fmt.Sprintf(`images: ["%s/ok", "%[1]s/busybox"]`, registry.Host))
	p.Agentspec("lock", "--policy", "policy.cue").Exits(1).Says("the policy does not allow")
	if fetched.Load() {
		t.Error("the forbidden Feature was fetched")
	}
}
