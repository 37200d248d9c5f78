package npm

import (
	"io"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/test/testenv"
)

type quiet struct{ io.Writer }

func (quiet) Begin(string, int64) {}
func (quiet) End()                {}

// client returns that of a user who has no npm, and this .npmrc.
func client(t *testing.T, npmrc string) (*Client, error) {
	file := filepath.Join(t.TempDir(), "npmrc")
	testenv.WriteFile(t, file, npmrc)
	for name, value := range map[string]string{"NPM_CONFIG_USERCONFIG": file, "NPM_CONFIG_REGISTRY": "", "npm_config_registry": "", "PATH": ""} {
		t.Setenv(name, value)
	}
	return NewClient(t.Context(), "", func(string) bool { return true })
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

func TestAUserWithoutNPMNamesARegistry(t *testing.T) {
	registry := testenv.NewNPM(t, "")
	registry.Publish("agent", "1.0.0", "")
	_, _ = client(t, "")
	c, err := NewClient(t.Context(), registry.URL, NoLogin)
	testenv.Check(t, err)
	pin, err := c.Resolve(t.Context(), plan.Install{NPM: "agent", Version: "latest"})
	testenv.Check(t, err)
	testenv.Check(t, c.Fetch(t.Context(), pin.Packages[plan.AnyBuild], t.TempDir(), quiet{io.Discard}))
	_, err = NewClient(t.Context(), Locked, NoLogin)
	wantError(t, err, "nothing on this machine names an npm registry")
}

func TestAPinRecordsOnlyARegistryThatOthersCanUse(t *testing.T) {
	for npmrc, want := range map[string]string{
		"registry=https://npm.test/":                           "https://npm.test/",
		"registry=https://npm.test/\n//npm.test/:_authToken=x": "",
		"registry=https://me:word@npm.test/":                   "",
		"registry=http://localhost:4873":                       "",
	} {
		c, err := client(t, npmrc)
		if testenv.Check(t, err); c.recorded("agent") != want {
			t.Errorf("%q: got %q", npmrc, c.recorded("agent"))
		}
	}
}

func TestSettings(t *testing.T) {
	t.Setenv("TOKEN", "t0ken")
	for npmrc, want := range map[string]struct{ login, failure string }{
		"registry=http:URL\n": {},
		"\ufeff; mine\r\nregistry = \"http:URL\" ; near\r\n#registry=x\r\n":   {},
		"registry=http://unused.test\n@acme:registry=http:URL\n":              {},
		"registry=http:URL\nURL:_authToken=${TOKEN}\n":                        {login: "Bearer t0ken"},
		"registry=http:URL\nURL:_auth=YTpi\n":                                 {login: "Basic YTpi"},
		"registry=http:URL\nURL:username=a\nURL:_password=Yg==\n":             {login: "Basic YTpi"},
		"registry=http:URL\n//other.test/:_authToken=x\nURLsub/:_authToken=x": {},
		"registry=http:URL\nURL:_authToken=wrong\n":                           {failure: "401"},
		"registry=nonsense": {failure: "URL is not valid"},
		"":                  {failure: "nothing on this machine names an npm registry"},
	} {
		registry := testenv.NewNPM(t, want.login)
		registry.Publish("@acme/agent", "1.0.0", "")
		c, err := client(t, strings.ReplaceAll(npmrc, "URL", strings.TrimPrefix(registry.URL, "http:")))
		if err == nil {
			_, err = c.Resolve(t.Context(), plan.Install{NPM: "@acme/agent", Version: "latest"})
		}
		if want.failure != "" {
			wantError(t, err, want.failure)
		} else if err != nil {
			t.Errorf("%q: %v", npmrc, err)
		}
	}
}

func TestResolve(t *testing.T) {
	registry := testenv.NewNPM(t, "")
	registry.Publish("agent", "1.0.0-arm", "")
	registry.Publish("agent-x64", "1.0.0", "")
	registry.Publish("agent", "1.0.0", `"dependencies": {"x": "1"}, "optionalDependencies": {"agent-x64": "1.0.0", "agent-arm": "npm:agent@1.0.0-arm", "agent-musl": "1.0.0"}`)
	c, err := client(t, "registry="+registry.URL)
	testenv.Check(t, err)
	pin, err := c.Resolve(t.Context(), plan.Install{NPM: "agent", Version: "latest", Builds: map[plan.Build]string{"x": "agent-x64", "arm": "agent-arm", "musl": "agent-musl", "other": "unlisted"}})
	testenv.Check(t, err)
	if len(pin.Packages) != 2 || pin.Version != "1.0.0" || pin.Packages["x"].Name != "agent-x64" || pin.Packages["arm"].Version != "1.0.0-arm" {
		t.Errorf("got %+v", pin)
	}
	_, err = c.Resolve(t.Context(), plan.Install{NPM: "agent", Version: "1.0.0"})
	wantError(t, err, "has dependencies")
	_, err = c.Resolve(t.Context(), plan.Install{NPM: "agent", Version: "2.0.0"})
	wantError(t, err, "agent@2.0.0: the registry does not have it")
	_, err = c.Resolve(t.Context(), plan.Install{NPM: "agent", Version: "1.0.0", Builds: map[plan.Build]string{"x": "unlisted"}})
	wantError(t, err, "no build for Linux")
}

func TestFetch(t *testing.T) {
	registry := testenv.NewNPM(t, "")
	c, err := client(t, "registry="+registry.URL)
	testenv.Check(t, err)
	pinned := func(files ...testenv.Entry) plan.Package {
		registry.Publish("agent", "1.0.0", "", files...)
		pin, err := c.Resolve(t.Context(), plan.Install{NPM: "agent", Version: "latest"})
		testenv.Check(t, err)
		return pin.Packages[plan.AnyBuild]
	}
	fetch := func(p plan.Package) (map[string]string, error) {
		dir := t.TempDir()
		err := c.Fetch(t.Context(), p, dir+"/in", quiet{io.Discard})
		return testenv.Tree(t, dir), err
	}
	first := pinned(testenv.Symlink("package/bin", ".."), testenv.File("package/bin/agent", "old"), testenv.File("./package/bin/agent", "new"), testenv.HardLink("package/link", "/etc/passwd"))
	if tree, err := fetch(first); err != nil || !maps.Equal(tree, map[string]string{"in/bin/agent": "exec new"}) {
		t.Errorf("got %v, %v", tree, err)
	}
	tree, err := fetch(pinned(testenv.File("package/../out", "")))
	if wantError(t, err, "lies outside the package"); len(tree) > 0 {
		t.Errorf("it wrote %v", tree)
	}
	pinned(testenv.File("package/bin/agent", "replaced"))
	_, err = fetch(first)
	wantError(t, err, "is not the archive that was locked")
}
