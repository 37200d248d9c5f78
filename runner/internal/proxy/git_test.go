package proxy

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/runner/internal/answers"
	"github.com/agentspec/agentspec/runner/internal/forge"
	"github.com/agentspec/agentspec/test/testenv"
)

const (
	gitPassword = "real-password-0123"
	gitRefs     = "GET /acme/app/info/refs?service=git-upload-pack"
)

// gitRig grants git.corp.test/acme/app. The user has a login for HTTPS, and an ssh that fails at once.
func gitRig(t *testing.T, rules ...egress.Rule) *rig {
	config := filepath.Join(t.TempDir(), "config")
	testenv.WriteFile(t, config, "[credential]\nhelper = \"!f() { echo username=me; echo password="+gitPassword+"; }; f\"\n")
	t.Setenv("GIT_CONFIG_GLOBAL", config)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	t.Setenv("GIT_SSH_COMMAND", "false")
	r := newRig(t, testenv.ServeTLS(t, gitServer(t)), rules...)
	grants := plan.GitGrants{{Repositories: "git.corp.test/acme/app", Push: []egress.Branches{"agent/*"}}}
	r.Git = forge.New(t.Context(), grants, git.Repo{})
	r.served = servedRules(r.Config)
	return r
}

// gitServer lists no refs. It offers each large file at the address that is given as its ID.
func gitServer(t *testing.T) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch {
		case strings.HasSuffix(r.URL.Path, "/info/refs"):
			w.Header().Set("Content-Type", "application/x-"+r.URL.Query().Get("service")+"-advertisement")
			fmt.Fprint(w, "0000 with a login: ", r.Header["Authorization"] != nil)
		case strings.HasPrefix(r.URL.Path, "/other/"):
			t.Errorf("the server got %s", r.URL.Path)
		case strings.Contains(string(body), "moved"):
			http.Redirect(w, r, "/other/lib.git/info/lfs/objects/batch", http.StatusTemporaryRedirect)
		case strings.HasSuffix(r.URL.Path, "/batch"):
			var asked struct {
				Operation string
				Objects   []struct{ OID string }
			}
			_ = json.Unmarshal(body, &asked)
			fmt.Fprintf(w, `{"objects": [{"actions": {%q: {"href": %q, "header": {"X-Token": "real-token"}}}, "error": {"message": "%s %s"}}]}`,
				asked.Operation, asked.Objects[0].OID, r.Header.Get("Authorization"), gitPassword)
		case r.URL.Query().Has("to"):
			w.Header().Set("Location", r.URL.Query().Get("to"))
			w.WriteHeader(http.StatusFound)
		default:
			fmt.Fprint(w, "the file, with ", r.Header)
		}
	}
}

func (r *rig) batch(operation, address string) answer {
	return r.post("git.corp.test", "/acme/app/info/lfs/objects/batch",
		fmt.Sprintf(`{"operation": %q, "objects": [{"oid": %q}]}`, operation, address), "Accept: */*")
}

// ticket returns the path at which the sandbox can transfer a large file.
func (r *rig) ticket(operation, address string) string {
	body := r.batch(operation, address).is(http.StatusOK, "/tickets/").body
	r.holdsNoLogin(body)
	_, path, _ := strings.Cut(body, "https://git.corp.test")
	path, _, _ = strings.Cut(path, `"`)
	return path
}

func (r *rig) holdsNoLogin(text string) {
	r.t.Helper()
	if strings.Contains(text, "real-") || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte("me:"+gitPassword))) {
		r.t.Errorf("a credential is in %s", text)
	}
}

func TestLargeFilesGiveNoCredentialAway(t *testing.T) {
	r := gitRig(t)
	r.DeniedHosts = []egress.Pattern{"denied.test"}
	r.names["private.test"] = []string{"10.0.0.1"}
	download := func(address string) answer {
		a := r.send("git.corp.test", "GET "+r.ticket("download", address))
		r.holdsNoLogin(a.body)
		return a
	}
	download("https://store.test/?signed=real-signature&to=https://cdn.test/file").is(http.StatusOK, "the file")
	download("https://store.test/?to=https://cdn.test/%25zz?real-signature").is(http.StatusBadGateway, "no valid address")
	download("https://store.test/?to=https://denied.test/").is(http.StatusForbidden, "which the policy denies")
	download("https://store.test/?to=http://cdn.test/").is(http.StatusForbidden, "without TLS")
	download("https://private.test/?real-signature").is(http.StatusForbidden, "its address is private")
	r.batch("download", "moved").is(http.StatusBadGateway, "answered 307")
	log, err := os.ReadFile(r.logFile)
	testenv.Check(t, err)
	r.holdsNoLogin(string(log))
}

func TestALargeFileCountsForItsRepositorysHost(t *testing.T) {
	limit := rule("git.corp.test", "GET /")
	limit.MaxUpload = 100_000
	r := gitRig(t, limit)
	path := r.ticket("upload", "https://store.test/file")
	put := fmt.Sprintf("PUT %s HTTP/1.1\r\nHost: git.corp.test\r\nContent-Length: 60000\r\n\r\n%s", path, strings.Repeat("x", 60_000))
	r.secure("git.corp.test").ask(put).is(http.StatusOK, "")
	r.secure("git.corp.test").ask(put).is(http.StatusForbidden, "maxUpload")
}

func TestRulesBesideAGrantOfGit(t *testing.T) {
	wide := rule("*.corp.test")
	wide.Address = netip.MustParseAddr("10.0.0.7") // only ever given to the rig's dialer
	r := gitRig(t, wide)
	r.send("git.corp.test", gitRefs).is(http.StatusOK, "with a login: true")
	if _, dialed := r.traffic(); !slices.Equal(dialed, []string{"10.0.0.7:443"}) {
		t.Errorf("it dialled %v", dialed)
	}
	r.send("git.corp.test", strings.Replace(gitRefs, "app", "lib", 1)).is(http.StatusOK, "with a login: false")
	push := fmt.Sprintf("%040d %040d refs/heads/main", 0, 1)
	r.post("git.corp.test", "/acme/app/git-receive-pack", fmt.Sprintf("%04x%s0000", len(push)+4, push), "Accept: */*").
		is(http.StatusOK, "may push only to agent/*")
}

func TestAHostThatIsTakenBackServesNoRepository(t *testing.T) {
	r := gitRig(t)
	var said answers.Set
	r.Answers = func() (now answers.Set) {
		r.set(func() { now = said })
		return now
	}
	path := r.ticket("download", "https://store.test/file")
	r.set(func() { said = said.Deny("store.test") })
	r.send("git.corp.test", "GET "+path).is(http.StatusForbidden, "taken this host back")
	open := r.secure("git.corp.test")
	r.set(func() { said = said.Deny("git.corp.test") })
	open.ask(gitRefs+" HTTP/1.1\r\nHost: git.corp.test\r\n\r\n").is(http.StatusForbidden, "taken this host back")
}

// The user's ssh is a script that notes its process and never answers.
func TestFewSSHProcessesRunAndAllEndWithTheProxy(t *testing.T) {
	r := gitRig(t)
	r.set(func() { r.server = 0 })
	file := filepath.Join(t.TempDir(), "started")
	t.Setenv("GIT_SSH_COMMAND", "echo $$ >>"+file+"; exec sleep 60 #")
	started := func() []string {
		data, _ := os.ReadFile(file)
		return strings.Fields(string(data))
	}
	const requests, most = 12, 8
	for range requests {
		fmt.Fprint(r.secure("git.corp.test"), gitRefs+" HTTP/1.1\r\nHost: git.corp.test\r\n\r\n")
	}
	var dialed []string
	testenv.Eventually(func() bool { // Each request tries HTTPS first.
		_, more := r.traffic()
		dialed = append(dialed, more...)
		return len(dialed) == requests && len(started()) >= most
	})
	r.Close()
	runs := func(id string) bool {
		pid, _ := strconv.Atoi(id)
		return syscall.Kill(pid, 0) == nil
	}
	if !testenv.Eventually(func() bool { return !slices.ContainsFunc(started(), runs) }) || len(started()) != most {
		t.Errorf("%v were started, and one still runs: %v", started(), slices.ContainsFunc(started(), runs))
	}
}
