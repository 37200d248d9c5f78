package forge

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
)

// A service is one of the two programs of a git server.
type service string

const (
	uploadPack  service = "git-upload-pack"  // serves a fetch
	receivePack service = "git-receive-pack" // takes a push
)

// A kind says what a request asks of a repository.
type kind int

const (
	listRefs    kind = iota // the first request of a fetch or a push
	exchange                // each later one
	lfsBatch                // where some large files are
	lfsTransfer             // one of those files
	goImport                // which repository has a Go package
	absent                  // something that clients do without, once they have been told that it is not there
)

// A Request is what a sandbox asks of a repository.
type Request struct {
	// Granted says that the spec's git allows it, as far as its URL tells.
	Granted bool
	// Method and Path are what an egress rule would have to allow in the place of that grant.
	Method, Path string

	kind       kind
	repository egress.Repositories
	path       string // of the repository as the sandbox spells it, which may end in ".git"
	service    service
	protocol   string // the value of Git-Protocol, if it is a known one
	ticket     string // for lfsTransfer
}

// See gitprotocol-http(5), and the batch API of Git LFS.
var gitPath = regexp.MustCompile(`^/(.+?)/(info/refs|git-upload-pack|git-receive-pack|info/lfs/.+)$`)

// Read reports whether a request to one of [Forge.Servers] is for the forge.
func (f *Forge) Read(server Server, r *http.Request) (Request, bool) {
	request := Request{Method: r.Method, Path: r.URL.EscapedPath(), service: uploadPack}
	if server == githubArchives {
		request.kind = absent
		return request, true
	}
	if r.Method == http.MethodGet && r.URL.RawQuery == "go-get=1" {
		return f.readGoImport(server, request), true
	}
	m := gitPath.FindStringSubmatch(request.Path)
	if m == nil || !request.setRepository(server, m[1]) || !request.setKind(r, m[2]) {
		return Request{}, false
	}
	if r.Header.Get("Git-Protocol") == "version=2" && request.service == uploadPack {
		request.protocol = "version=2"
	}
	grants := f.grants.For(request.repository)
	request.Granted = len(grants) > 0 && (request.service == uploadPack || len(grants.Branches()) > 0)
	return request, true
}

// setRepository reports whether a path names one repository, in a spelling that no server could take for another's.
func (request *Request) setRepository(server Server, path string) bool {
	repository, err := egress.ParseRepositories(fmt.Sprintf("%s:%d/%s", server.Host, server.Port, path))
	if err != nil || strings.Contains(path, "*") || strings.HasSuffix(path, "/") {
		return false
	}
	request.repository = repository
	request.path = path
	return true
}

// setKind reads what follows the repository in a URL.
func (request *Request) setKind(r *http.Request, rest string) bool {
	asked := r.Method + " " + rest
	if r.URL.RawQuery != "" {
		asked += "?" + r.URL.RawQuery
	}
	for _, s := range []service{uploadPack, receivePack} {
		if asked == "GET info/refs?service="+string(s) || asked == "POST "+string(s) {
			request.service = s
			request.kind = exchange
			if r.Method == http.MethodGet {
				request.kind = listRefs
			}
			// A list of refs is of no use without the request that follows it.
			request.Method = http.MethodPost
			request.Path = "/" + request.path + "/" + string(s)
			return true
		}
	}
	ticket, isTransfer := strings.CutPrefix(rest, ticketPath)
	switch {
	case asked == "POST info/lfs/objects/batch":
		request.kind = lfsBatch
	case isTransfer:
		request.kind = lfsTransfer
		request.ticket = ticket
	case strings.HasPrefix(rest, "info/lfs/locks"):
		request.kind = absent
	default:
		return false
	}
	return true
}
