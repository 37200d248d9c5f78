package agents

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// packagesVariable names the directory in which scripts/agents.sh has put the agents' packages.
const packagesVariable = "AGENTSPEC_TEST_AGENTS"

func TestMain(m *testing.M) { testenv.MainIsolated(m) }

// npmRegistry serves an agent's packages as its maker published them, and returns its URL.
func npmRegistry(t *testing.T, agent string) string {
	dir := filepath.Join("/", os.Getenv(packagesVariable), agent)
	manifests, _ := filepath.Glob(dir + "*/*.json") // Its dependencies lie beside it.
	if len(manifests) == 0 && (agent == "claude" || testenv.Long()) {
		testenv.Missing(t, "the package of "+agent)
	} else if len(manifests) == 0 {
		t.Skip("it runs under make test LONG=1")
	}
	return fmt.Sprint("http://127.0.0.1:", testenv.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/build.tgz") {
			http.ServeFile(w, r, r.URL.Path)
			return
		}
		for _, file := range slices.Backward(manifests) { // top.json is the latest, and comes before build.json
			var m map[string]any
			data, _ := os.ReadFile(file)
			_ = json.Unmarshal(data, &m)
			if r.URL.Path == fmt.Sprintf("/%s/%s", m["name"], m["version"]) || r.URL.Path == fmt.Sprintf("/%s/latest", m["name"]) {
				m["dist"].(map[string]any)["tarball"] = "http://" + r.Host + filepath.Dir(file) + "/build.tgz"
				_ = json.NewEncoder(w).Encode(m)
				return
			}
		}
		http.NotFound(w, r)
	}))
}

// stockImage returns an image with busybox, and with some of this machine's programs and their libraries.
func stockImage(t *testing.T, programs ...string) string {
	files := map[string]string{}
	for _, name := range programs {
		if name == currentNode {
			continue
		}
		program := testenv.Require(t, name)
		files["/usr/bin/"+name] = program
		libraries, err := exec.Command("ldd", program).Output()
		testenv.Check(t, err)
		for _, library := range regexp.MustCompile(`/\S+`).FindAllString(string(libraries), -1) {
			files[library] = library
			if filepath.Base(library) == "libc.so.6" {
				for _, part := range []string{"libm.so.6", "librt.so.1", "libdl.so.2", "libpthread.so.0", "libutil.so.1"} {
					files[filepath.Join(filepath.Dir(library), part)] = filepath.Join(filepath.Dir(library), part)
				}
			}
		}
	}
	entries := []testenv.Entry{testenv.Symlink("usr/bin/env", "/bin/env")}
	for name, source := range files {
		data, err := os.ReadFile(source)
		testenv.Check(t, err)
		entries = append(entries, testenv.File(name[1:], string(data)))
	}
	base := testenv.Image(t, v1.Config{}, testenv.Busybox(t))
	if slices.Contains(programs, currentNode) {
		base = testenv.ClientImage(t, testenv.Node)
	}
	image, err := mutate.AppendLayers(base, static.NewLayer(testenv.Tar(t, entries...), types.DockerUncompressedLayer))
	testenv.Check(t, err)
	return testenv.NewRegistry(t).Push(t, "stock:1", image)
}

// currentNode stands for a Node that is newer than this machine's may be.
const currentNode = "node 22"

// An agent is a preset, and the credential with which it is tried.
type agent struct {
	name, host, key string // host may list several
	needs           []string
}

// marker is part of each key. The task's pattern matches it without holding it.
const marker = "TheRealKey0123456789"

const task = `echo edited > notes.txt
echo agentspec-placeholder > ~/control
search() {
	/usr/bin/grep -rlsa -D skip --exclude-dir=proc --exclude-dir=sys --exclude-dir=dev "$1" / | wc -l
	cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null | grep -ca "$1"
}
echo "key:" $(search 'TheRealKe[y]0123456789') > found.txt
echo "control:" $(search 'agentspec-placeholde[r]') >> found.txt
git config user.email >> found.txt
`

// project returns a repository whose spec has a stock image, the agent, and the stand-in's address. The user has logged in.
func (a agent) project(t *testing.T, runtime string) (*testenv.Project, *vendor) {
	p, v := a.loggedOut(t, runtime)
	p.Sh("echo " + a.key + " | agentspec login --no-keyring " + a.name + "; agentspec trust")
	return p, v
}

func (a agent) loggedOut(t *testing.T, runtime string) (*testenv.Project, *vendor) {
	registry, v := npmRegistry(t, a.name), newVendor(t)
	p := testenv.NewProject(t, testenv.Named(runtime), stockImage(t, append([]string{"bash", "git", "grep"}, a.needs...)...))
	spec := fmt.Sprintf("agent: %q\ntargets: [%q]\n", a.name, p.Runtime.Target)
	for host := range strings.FieldsSeq(a.host) { // only the preset's own rules let anything through
		spec += fmt.Sprintf("egress: hosts: %q: {address: %q, requests: [\"GET /never\"]}\n", host, v.address)
	}
	p.Spec(spec)
	p.Write("task.sh", task)
	p.Write("notes.txt", "original\n")
	testenv.WriteFile(t, p.Root+"/ca.pem", testenv.Authority())
	p.Env = append(p.Env, "NPM_CONFIG_REGISTRY="+registry, "SSL_CERT_FILE="+p.Root+"/ca.pem")
	return p, v
}
