package conformance

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// TestRealClients runs this machine's own tools, unmodified, against servers whose authority only the host has been told of.
func TestRealClients(t *testing.T) {
	for place, rt := range testenv.Direct() {
		if rt.Target == "crun" || *only != "" && *only != string(rt.Target) {
			continue
		}
		for i, client := range []promise{curlPythonAndNode, java, gitWithABrokeredToken, npmInstall, goModDownload, psql} {
			if !testenv.Dealt(i+place, 4) {
				continue
			}
			t.Run(rt.Name+"/"+nameOf(client), func(t *testing.T) {
				t.Parallel()
				s := sandbox{Project: testenv.NewProject(t, rt, "host")}
				testenv.WriteFile(t, s.Root+"/company.pem", testenv.Authority())
				s.Env = append(s.Env, "SSL_CERT_FILE="+s.Root+"/company.pem", "TOKEN="+value)
				client(t, s)
			})
		}
	}
}

func curlPythonAndNode(t *testing.T, s sandbox) {
	for _, program := range []string{"curl", "python3", "node"} {
		testenv.Require(t, program)
	}
	port := testenv.ServeTLS(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, r.Proto, r.Header.Get("X-Api-Key") == value)
	})
	s.Spec(pinned("api.test", port, "") + pinned("tunnel.test", port, "") + `secrets: TOKEN: broker: hosts: ["api.test"]`)
	s.Write("strict.py", `import os, ssl, sys, urllib.request as u
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
print(u.urlopen(u.Request(sys.argv[1], headers={"x-api-key": os.environ["TOKEN"]}), context=context).read().decode(), end="")`)
	s.Write("fetch.mjs", `process.stdout.write(await (await fetch(process.argv[2], {headers: {"x-api-key": process.env.TOKEN}})).text())`)
	s.Run(fmt.Sprintf(`set -e; api=https://api.test:%[1]d/; get() { curl -sS -H "x-api-key: $TOKEN" "$@"; }
		get $api; get --http1.1 $api; get --noproxy '*' $api; get https://tunnel.test:%[1]d/; python3 strict.py $api; node fetch.mjs $api`, port),
	).OK().Prints("HTTP/2.0 true\nHTTP/1.1 true\nHTTP/2.0 true\nHTTP/2.0 false\nHTTP/1.1 true\nHTTP/1.1 true\n")
}

func java(t *testing.T, s sandbox) {
	testenv.Require(t, "keytool")
	s.Run(`keytool -list -v -cacerts -storepass changeit | grep -c -e '^Owner: CN=agentspec run' -e '^Owner: CN=test authority'`).OK().Prints("2\n")
}

func gitWithABrokeredToken(t *testing.T, s sandbox) {
	s.Sh(`cd ..; git init -q --bare -b main remote.git; git clone -q remote.git seed; cd seed; git commit -q --allow-empty -m first; git push -q origin HEAD:main`)
	backend := &cgi.Handler{Path: testenv.Require(t, "git"), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + s.Root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=agent"}}
	port := testenv.ServeTLS(t, func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != value {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		body, _ := io.ReadAll(r.Body) // CGI takes no chunks
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		backend.ServeHTTP(w, r)
	})
	script := fmt.Sprintf(`set -e; cd /tmp; git clone -q https://x:$TOKEN@git.test:%d/remote.git; cd remote; echo cloned
		head -c 3000000 /dev/urandom >big; git add .; git -c user.name=a -c user.email=a@example.test commit -qm pushed; git push -q`, port)
	const broker = `secrets: TOKEN: broker: hosts: ["git.test"]`
	s.Spec(pinned("git.test", port, `requests: ["GET /**", "POST /*/git-upload-pack"]`) + broker)
	s.Run(script).Prints("cloned\n").Says("denied POST git.test")
	s.Spec(pinned("git.test", port, "") + broker)
	s.Run(script).OK()
	if got := s.Sh("git -C ../remote.git log --format=%s"); got != "pushed\nfirst\n" {
		t.Errorf("the remote has %q", got)
	}
}

// mirror pins a preset's host to a test's server, and allows nothing by itself.
func mirror(preset, host string, port int) string {
	return fmt.Sprintf("egress: presets: [%q]\n", preset) + pinned(host, port, `requests: ["OPTIONS /"]`)
}

func npmInstall(t *testing.T, s sandbox) {
	testenv.Require(t, "npm")
	var tarball bytes.Buffer
	z := gzip.NewWriter(&tarball)
	_, _ = z.Write(testenv.Tar(t, testenv.File("package/package.json", `{"name": "@acme/lib", "version": "1.0.0"}`), testenv.File("package/index.js", "// installed\n")))
	z.Close()
	port := testenv.ServeTLS(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.Method + " " + r.RequestURI {
		case "GET /npm/@acme%2flib":
			fmt.Fprintf(w, `{"name": "@acme/lib", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "@acme/lib", "version": "1.0.0", "dist": {"tarball": "https://%s/npm/lib.tgz"}}}}`, r.Host)
		case "GET /npm/lib.tgz":
			_, _ = w.Write(tarball.Bytes())
		case "POST /npm/-/npm/v1/security/advisories/bulk":
			fmt.Fprint(w, "{}")
		default:
			t.Errorf("the registry got %s %s", r.Method, r.RequestURI)
		}
	})
	testenv.WriteFile(t, s.Home+"/.npmrc", fmt.Sprintf("registry=https://npm.test:%d/npm/\n", port))
	s.Spec(mirror("npm", "npm.test", port))
	s.Run(`cd /tmp; echo {} >package.json; npm install --no-update-notifier @acme/lib >&2; cat node_modules/@acme/lib/index.js
		curl -s -o /dev/null -w '%{http_code}\n' -X PUT ${NPM_CONFIG_REGISTRY}mine`).OK().Prints("// installed\n403\n")
}

func goModDownload(t *testing.T, s sandbox) {
	testenv.Require(t, "go")
	var archive bytes.Buffer
	z := zip.NewWriter(&archive)
	f, _ := z.Create("example.test/lib@v1.0.0/lib.go")
	fmt.Fprintln(f, "package lib")
	z.Close()
	port := testenv.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, map[string]string{".info": `{"Version": "v1.0.0"}`, ".mod": "module example.test/lib\n", ".zip": archive.String()}[filepath.Ext(r.URL.Path)])
	})
	// The mirror is on the host's loopback, which the sandbox knows by another name.
	s.Env = append(s.Env, fmt.Sprintf("GOPROXY=http://127.0.0.1:%d/go", port), "GOSUMDB=off")
	s.Spec(fmt.Sprintf("egress: presets: [\"go\"]\nmounts: \"/goroot\": source: %q", strings.TrimSpace(s.Sh("go env GOROOT"))))
	s.Run(`cd; /goroot/bin/go mod download example.test/lib@v1.0.0 && cat go/pkg/mod/example.test/lib@v1.0.0/lib.go`).OK().Prints("package lib\n")
}

func psql(t *testing.T, s sandbox) {
	testenv.Require(t, "psql")
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	if len(servers) == 0 {
		testenv.Missing(t, "postgresql")
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Check(t, err)
	port := free.Addr().(*net.TCPAddr).Port
	free.Close()
	// PostgreSQL wants a user who has an account and is not root.
	server := s.Start(s.Command("unshare", "--map-user=65534", "--map-group=65534", "sh", "-ec", fmt.Sprintf(
		`%[1]s/initdb -N -A trust -U test ../db; exec %[1]s/postgres -D ../db -p %d -h 127.0.0.1 -k '' -c shared_memory_type=mmap -c fsync=off 2>&1`, servers[0], port)))
	defer func() {
		_ = server.Process.Signal(syscall.SIGINT)
		server.Wait()
	}()
	server.Await("ready to accept connections")
	s.Spec(pinned("db.test", port, ""))
	s.Run(fmt.Sprintf(`psql -h db.test -p %d -U test -Atc 'select 6 * 7' postgres`, port)).OK().Prints("42\n")
}
