package credentials

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"os"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

const (
	gitHost     = "git.acme.test"
	storageHost = "storage.acme.test"
	gitToken    = "glpat-" + marker
	lfsToken    = "Bearer lfs-" + marker
)

// A gitServer has repositories, which real git serves by HTTPS or by SSH. Its LFS server is a stand-in.
type gitServer struct {
	*testenv.Project
	dir, address string

	mu      sync.Mutex
	objects map[string][]byte
	pushes  int // requests with a pack, by HTTPS
}

// newGitServer makes acme/app, acme/lib, acme/group/tool and other/secret. The project's spec is to start with its lines.
func newGitServer(p *testenv.Project) *gitServer {
	s := &gitServer{Project: p, dir: p.Root + "/server", objects: map[string][]byte{}}
	s.address = serve(p.T.(*testing.T), s.serve)
	for _, name := range []string{"acme/app", "acme/lib", "acme/group/tool", "other/secret"} {
		p.Sh(fmt.Sprintf(`git init -q --bare -b main %[1]s/%[2]s.git; git init -q -b main %[1]s/work/%[2]s; cd %[1]s/work/%[2]s
			echo %[2]s >name; printf 'module %[3]s/%[2]s\ngo 1.21\n' >go.mod; mkdir sub; echo 'package sub; const Name = "%[2]s"' >sub/sub.go
			echo '{"name": "'$(basename %[2]s)'", "version": "1.0.0"}' >package.json
			git add .; git commit -qm first; git tag v1.0.0; git push -q --tags %[1]s/%[2]s.git main`, s.dir, name, gitHost))
	}
	return s
}

func (s *gitServer) lines() string { return locate(s.address, gitHost, storageHost) }

// commit runs a script in the server's own clone of a repository, and pushes the result.
func (s *gitServer) commit(name, script string) {
	s.Sh(fmt.Sprintf("cd %[1]s/work/%[2]s\n%[3]s\ngit commit -q --allow-empty -m next; git push -q --no-verify %[1]s/%[2]s.git main", s.dir, name, script))
}

func (s *gitServer) refs(name string) string {
	return s.Sh(fmt.Sprintf("git -C %s/%s.git for-each-ref --format='%%(refname)'", s.dir, name))
}

func (s *gitServer) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, password, _ := r.BasicAuth()
	switch {
	case r.Host == storageHost && r.Header.Get("Authorization") == lfsToken:
		s.serveObject(w, r, body)
	case password != gitToken && r.Header.Get("Authorization") != lfsToken:
		http.Error(w, "no access for "+r.Header.Get("Authorization"), http.StatusUnauthorized)
	case strings.HasSuffix(r.URL.Path, "/info/lfs/objects/batch"):
		serveBatch(w, body)
	default:
		if strings.HasSuffix(r.URL.Path, "/git-receive-pack") {
			s.mu.Lock()
			s.pushes++
			s.mu.Unlock()
		}
		r.Body = io.NopCloser(bytes.NewReader(body)) // As a web server does before CGI.
		r.ContentLength = int64(len(body))
		r.TransferEncoding = nil
		backend := cgi.Handler{
			Path: testenv.Require(s.T, "git"), Args: []string{"http-backend"}, Stderr: io.Discard,
			Env: []string{"GIT_PROJECT_ROOT=" + s.dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=me", "GIT_PROTOCOL=" + r.Header.Get("Git-Protocol")},
		}
		backend.ServeHTTP(w, r)
	}
}

// serveBatch sends the client to another host with a real token, as GitHub and GitLab do.
func serveBatch(w http.ResponseWriter, body []byte) {
	var batch struct {
		Operation string           `json:"operation"`
		Objects   []map[string]any `json:"objects"`
	}
	_ = json.Unmarshal(body, &batch)
	for _, object := range batch.Objects {
		action := map[string]any{"href": fmt.Sprint("https://", storageHost, "/", object["oid"]), "header": map[string]string{"Authorization": lfsToken}}
		object["actions"] = map[string]any{batch.Operation: action}
	}
	w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
	_ = json.NewEncoder(w).Encode(batch)
}

func (s *gitServer) serveObject(w http.ResponseWriter, r *http.Request, body []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.Method == http.MethodPut {
		s.objects[path.Base(r.URL.Path)] = body
		return
	}
	_, _ = w.Write(s.objects[path.Base(r.URL.Path)])
}

// withHelper gives the user a credential helper that has the server's token.
func (s *gitServer) withHelper() {
	testenv.WriteFile(s.T, s.Home+"/.git-credentials", "https://me:"+gitToken+"@"+gitHost+"\n")
	s.Sh("git config --global credential.helper store")
}

// withSSH starts a real sshd, and gives the user a key for it in a real agent. Like most, it takes GIT_PROTOCOL only if told to.
func (s *gitServer) withSSH(settings string) {
	t := s.T
	dir := s.Root + "/ssh"
	port := testenv.FreePort(t)
	// Both ends want an account, which a test's user may lack. So each runs as one that only its own namespaces have.
	testenv.WriteFile(t, dir+"/passwd", "git:x:1000:1000::"+s.dir+":/bin/sh\n")
	testenv.WriteFile(t, dir+"/as-git", `exec unshare --map-user=1000 --map-group=1000 --keep-caps --mount sh -ec '
		mount --bind `+dir+`/passwd /etc/passwd; exec setpriv --inh-caps=-all --ambient-caps=-all "$@"' sh "$@"`)
	testenv.WriteFile(t, dir+"/shell", `case $SSH_ORIGINAL_COMMAND in
		git-lfs-authenticate*) echo '{"href": "https://`+gitHost+`/any/info/lfs", "header": {"Authorization": "`+lfsToken+`"}}';;
		*) exec git-shell -c "$(echo "$SSH_ORIGINAL_COMMAND" | sed "s,'/,',")";;
		esac`)
	testenv.WriteFile(t, dir+"/sshd_config", fmt.Sprintf("ListenAddress 127.0.0.1:%d\nHostKey %[2]s/host\nAuthorizedKeysFile %[2]s/key.pub\n"+
		"StrictModes no\nPidFile none\nForceCommand sh %[2]s/shell\n%s\n", port, dir, settings))
	testenv.WriteFile(t, dir+"/config", fmt.Sprintf("Host %s\nHostName 127.0.0.1\nPort %d\nUserKnownHostsFile %s/known_hosts\n", gitHost, port, dir))
	s.Env = append(s.Env, "SSH_AUTH_SOCK="+dir+"/agent", fmt.Sprintf("GIT_SSH_COMMAND=sh %[1]s/as-git ssh -F %[1]s/config", dir))
	s.Sh(fmt.Sprintf(`cd %s; for k in host key; do sh as-git ssh-keygen -q -t ed25519 -N '' -C %s -f $k; done
		echo "[127.0.0.1]:%d $(cat host.pub)" >known_hosts`, dir, marker, port))
	for _, daemon := range [][]string{
		{"ssh-agent", "-D", "-a", dir + "/agent"},
		{"sh", dir + "/as-git", testenv.Client(t, testenv.SSHD), "-D", "-e", "-f", dir + "/sshd_config"},
	} {
		process := s.Start(s.Command(daemon[0], daemon[1:]...))
		t.Cleanup(func() {
			_ = process.Process.Kill()
			process.Wait()
		})
	}
	if !testenv.Eventually(func() bool {
		_, absent := os.Stat(dir + "/agent")
		return absent == nil && accepts(port)
	}) {
		t.Fatal("sshd or its agent did not start")
	}
	s.Sh(fmt.Sprintf("sh %[1]s/as-git ssh-add -q %[1]s/key; rm %[1]s/key", dir))
}

func accepts(port int) bool {
	conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
	if err == nil {
		conn.Close()
	}
	return err == nil
}
