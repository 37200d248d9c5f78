package credentials

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// initOnHost has init write the spec, and then puts this machine's programs in the place of its image, and its hosts at an address.
func initOnHost(p *testenv.Project, address string, hosts ...string) testenv.Result {
	p.Sh("rm agent.cue")
	result := p.Agentspec("init", "--agent", "none").OK()
	spec := regexp.MustCompile(`(?m)^image: .*`).ReplaceAllString(p.Read("agent.cue"), `image: "host"`)
	for _, host := range hosts {
		spec += fmt.Sprintf("\nprepare: egress: hosts: %q: address: %q\n", host, address)
	}
	p.Write("agent.cue", spec)
	return result
}

func TestInitSetsUpAPrivateNPMScope(t *testing.T) {
	testenv.OnceOnly(t)
	t.Parallel()
	var archive bytes.Buffer
	z := gzip.NewWriter(&archive)
	_, err := z.Write(testenv.Tar(t, testenv.File("package/package.json", `{"name": "@acme/lib", "version": "1.0.0"}`)))
	testenv.Check(t, err)
	testenv.Check(t, z.Close())
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer npm-"+marker:
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasSuffix(r.URL.Path, ".tgz"):
			_, _ = w.Write(archive.Bytes())
		default:
			fmt.Fprint(w, `{"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "@acme/lib", "version": "1.0.0",
				"dist": {"tarball": "https://npm.acme.test/private/lib.tgz"}}}}`)
		}
	})
	const scope = "@acme:registry=https://npm.acme.test/private\n"
	const login = "//npm.acme.test/private/:_authToken="
	for name, c := range map[string]struct{ own, users, ignored, variable string }{
		"a scope alone":    {own: "\ufeff" + strings.ReplaceAll(scope, "\n", "\r\n"), variable: "NPM_TOKEN"},
		"a variable":       {own: scope + login + "${ACME_NPM}\n", variable: "ACME_NPM"},
		"an ignored token": {own: scope + login + "npm-" + marker, ignored: ".npmrc", variable: "NPM_TOKEN"},
		"the user's own":   {users: scope + login + "npm-" + marker + "\n@unused:registry=https://unused.test\n", variable: "NPM_TOKEN"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, "runc")
			p.Write(".gitignore", "node_modules\n"+c.ignored)
			p.Write(".npmrc", c.own)
			testenv.WriteFile(t, p.Home+"/.npmrc", c.users)
			p.Write("package.json", `{"dependencies": {"@acme/lib": "1"}}`)
			p.Env = append(p.Env, c.variable+"=npm-"+marker, "NPM_CONFIG_REGISTRY="+testenv.NewNPM(t, "").URL)
			initOnHost(p, address, "npm.acme.test").Says("set " + c.variable).Omits("unused.test")
			run(p, `ls node_modules/@acme; test -z "$`+c.variable+`"`).Prints("lib\n")
		})
	}
}

func TestInitSetsUpAPrivatePythonIndex(t *testing.T) {
	testenv.OnceOnly(t)
	t.Parallel()
	var wheel bytes.Buffer
	z := zip.NewWriter(&wheel)
	for name, content := range map[string]string{
		"acme.py": "print('private')", "acme-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: acme\nVersion: 1\n",
		"acme-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n", "acme-1.dist-info/RECORD": "",
	} {
		file, err := z.Create(name)
		testenv.Check(t, err)
		_, err = io.WriteString(file, content)
		testenv.Check(t, err)
	}
	testenv.Check(t, z.Close())
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case password != "pypi-"+marker:
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasSuffix(r.URL.Path, ".whl"):
			_, _ = w.Write(wheel.Bytes())
		default:
			w.Header().Set("Content-Type", "text/html")
			fmt.Fprint(w, `<a href="/team/packages/acme-1-py3-none-any.whl">acme</a>`)
		}
	})
	p := newProject(t, "runc")
	p.Write("requirements.txt", "--index-url https://pypi.acme.test/team/simple\nacme\n")
	p.Env = append(p.Env, "PYTHON_INDEX_TOKEN=pypi-"+marker)
	initOnHost(p, address, "pypi.acme.test").Says("set PYTHON_INDEX_TOKEN")
	run(p, "python3 -m acme").Prints("private\n")
}

func TestInitGrantsPrepareThePrivateModules(t *testing.T) {
	t.Parallel()
	p := newProject(t, "runc")
	p.Write("go.mod", "module app\ngo 1.21\nrequire (\n\tgithub.com/acme/lib/sub/v2 v2.0.0\n\tgit.acme.test/a/b/c v1.0.0\n\tgithub.com/public/x v1.0.0\n)\n")
	p.Env = append(p.Env, "GOPRIVATE=github.com/acme,*.acme.test")
	initOnHost(p, "").Says("found the private modules")
	granted := regexp.MustCompile(`"([^"]+)": +\{\}`).FindAllStringSubmatch(p.Read("agent.cue"), 3)
	if got := fmt.Sprint(granted[0][1], " ", granted[1][1], " ", granted[2][1]); got != "github.com/acme/lib git.acme.test/a/b git.acme.test/a/b/c" {
		t.Errorf("it grants %s", got)
	}
}
