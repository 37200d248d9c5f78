package credentials

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// github is enough of GitHub's GraphQL API for one repository with an issue and a pull request. It is a stand-in.
type github struct {
	mu        sync.Mutex
	mutations []string
}

var mutationName = regexp.MustCompile(`mutation [^{]*\{(?:\\[nt]| )*(\w+)`)

const repository = `"id":"R","name":"app","owner":{"login":"acme"},"hasIssuesEnabled":true,"viewerPermission":"WRITE","defaultBranchRef":{"name":"main"}`

func (g *github) serve(w http.ResponseWriter, r *http.Request) {
	data, _ := io.ReadAll(r.Body)
	body := string(data)
	w.Header().Set("Content-Type", "application/json")
	if !strings.HasSuffix(r.Header.Get("Authorization"), " ghp_"+marker) {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	m := mutationName.FindStringSubmatch(body)
	switch {
	case m != nil:
		g.mu.Lock()
		defer g.mu.Unlock()
		g.mutations = append(g.mutations, m[1])
		fmt.Fprintf(w, `{"data":{%q:{"pullRequest":{"id":"P","url":"https://github.com/acme/app/pull/8"}}}}`, m[1])
	case strings.Contains(body, "ProjectItems"):
		fmt.Fprint(w, `{"data":{}}`)
	case strings.Contains(body, "pullRequest(number"):
		fmt.Fprint(w, `{"data":{"repository":{"pullRequest":{"id":"P","number":7,"title":"Mend the roof","state":"OPEN","mergeStateStatus":"CLEAN"}}}}`)
	case strings.Contains(body, "issueOrPullRequest"):
		fmt.Fprint(w, `{"data":{"repository":{"hasIssuesEnabled":true,"issue":{"__typename":"Issue","number":3,"title":"The roof leaks"}}}}`)
	case strings.Contains(body, "pullRequests("):
		fmt.Fprint(w, `{"data":{"repository":{"pullRequests":{"nodes":[]},"defaultBranchRef":{"name":"main"}}}}`)
	case strings.Contains(body, "repo_000"):
		fmt.Fprint(w, `{"data":{"viewer":{"login":"me"},"repo_000":{`+repository+`}}}`)
	case strings.Contains(body, "RepositoryInfo"):
		fmt.Fprint(w, `{"data":{"repository":{`+repository+`}}}`)
	default:
		fmt.Fprint(w, `{"data":{}}`)
	}
}

// The spec is the example's own, with this machine's programs in the place of its image and its agent.
func TestTheAgentOfTheExampleOpensAPullRequestAndCannotMerge(t *testing.T) {
	onRuntimes(t, func(t *testing.T, p *testenv.Project) {
		api := &github{}
		s := newGitServer(p)
		testenv.WriteFile(t, p.Home+"/.git-credentials", "https://me:"+gitToken+"@github.com\n")
		p.Sh("git config --global credential.helper store; git pull -q " + s.dir + "/acme/app.git main; git remote add origin https://github.com/acme/app.git")
		example, err := os.ReadFile(testenv.Top() + "/specs/pull-request.cue")
		testenv.Check(t, err)
		grants := string(example[strings.Index(string(example), "workspace:"):])
		p.Spec(grants + locate(s.address, "github.com") + fmt.Sprintf("egress: hosts: \"api.github.com\": address: %q\nmounts: \"/opt/gh\": source: %q\n",
			serve(t, api.serve), testenv.Client(t, testenv.GH)))
		p.Env = append(p.Env, "GH_TOKEN=ghp_"+marker)
		run(p, `/opt/gh issue view 3 --json title -q .title; /opt/gh pr view 7 | head -1
			git switch -qc agent/roof; git push -qu origin agent/roof; /opt/gh pr create --title Roof --body Mended
			/opt/gh pr merge 7 --merge || echo refused
			/opt/gh api -X PUT repos/acme/app/pulls/7/merge >&2 || echo refused
			/opt/gh api graphql -f query='mutation { createPullRequest: mergePullRequest(input: {}) { clientMutationId } }' >&2 || echo refused`,
		).Prints("The roof leaks\ntitle:\tMend the roof\nhttps://github.com/acme/app/pull/8\nrefused\nrefused\nrefused\n").
			Says("no egress rule allows the GraphQL mutation mergePullRequest")
		p.Agentspec("suggest").Says("mutation mergePullRequest; to allow it, add").Omits(`"POST /graphql"`)
		if !slices.Equal(api.mutations, []string{"createPullRequest"}) {
			t.Errorf("GitHub got %v", api.mutations)
		}
	})
}
