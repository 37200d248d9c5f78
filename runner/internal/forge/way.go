package forge

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/base/git"
)

// A way reaches one repository with one of the user's credentials. Its errors hold nothing of them.
type way interface {
	// refs returns the list with which the call's service begins, as HTTP carries it.
	refs(c *call) (io.ReadCloser, error)
	// exchange sends the service one request, of size bytes or -1, and returns its answer.
	exchange(c *call, request io.Reader, size int64) (io.ReadCloser, error)
	// lfs returns where the repository's batches go, for "download" or "upload".
	lfs(c *call, operation string) (lfsAction, error)
}

type wayKey struct {
	repository egress.Repositories
	service    service
}

// An unusableError says that a way does not lead to the repository, though another may.
type unusableError struct{ reason string }

func (e *unusableError) Error() string { return e.reason }

func unusable(by, why string) error { return &unusableError{fmt.Sprintf("by %s, %s", by, why)} }

// open returns the repository's refs by the way that last worked, or else by the first that does.
func (c *call) open() (way, io.ReadCloser, error) {
	key := wayKey{c.repository, c.service}
	if known, ok := c.ways.Load(key); ok {
		refs, err := known.(way).refs(c)
		if !errors.As(err, new(*unusableError)) {
			return known.(way), refs, err
		}
	}
	var failures []string
	for _, find := range c.candidates() {
		candidate := find()
		refs, err := candidate.refs(c)
		if !errors.As(err, new(*unusableError)) {
			if err == nil {
				c.ways.Store(key, candidate)
			}
			return candidate, refs, err
		}
		failures = append(failures, err.Error())
	}
	return nil, nil, fmt.Errorf("the user's credentials do not open %s: %s. They can try  git ls-remote  with it, outside the sandbox",
		c.repository, strings.Join(failures, "; "))
}

// candidates lists the ways to try. SSH comes first if that is how the user reaches the host.
func (c *call) candidates() []func() way {
	remote, isUsual := c.sshRemote()
	all := []func() way{c.byHTTPS, func() way { return sshWay{remote} }}
	if isUsual {
		slices.Reverse(all)
	}
	return all
}

// sshRemote returns the repository's address for SSH, and whether the user's configuration or their origin has it so.
func (c *call) sshRemote() (remote git.Remote, isUsual bool) {
	c.finding.Lock()
	defer c.finding.Unlock()
	if rewritten, ok := c.user.Rewritten(c.ctx, c.url()); ok && rewritten.IsSSH() {
		return rewritten, true
	}
	host, _ := c.repository.Server()
	if c.origin.IsSSH() && c.origin.Host == string(host) {
		remote = c.origin
		remote.Path = rootOf(c.origin.Path) + c.path
		return remote, true
	}
	return git.Remote{User: "git", Host: string(host), Path: c.path}, false
}

func (c *call) url() string { return "https://" + c.repository.Authority() + "/" + c.path }

// way returns one that leads to the repository.
func (c *call) way() (way, error) {
	if known, ok := c.ways.Load(wayKey{c.repository, c.service}); ok {
		return known.(way), nil
	}
	found, refs, err := c.open()
	if err != nil {
		return nil, err
	}
	return found, refs.Close()
}

func (c *call) listRefs(w http.ResponseWriter) error {
	_, refs, err := c.open()
	if err != nil {
		return err
	}
	return reply(w, c.service.mediaType("advertisement"), refs)
}

// relay sends one request to the call's service, and answers with what that says.
func (c *call) relay(w http.ResponseWriter, request io.Reader, size int64) error {
	way, err := c.way()
	if err != nil {
		return err
	}
	answer, err := way.exchange(c, request, size)
	if err != nil {
		return err
	}
	return reply(w, c.service.mediaType("result"), answer)
}

func (c *call) fetch(w http.ResponseWriter, r *http.Request) error {
	request, size, err := bodyOf(r)
	if err != nil {
		return err
	}
	return c.relay(w, request, size)
}

func (s service) mediaType(part string) string { return fmt.Sprintf("application/x-%s-%s", s, part) }

func reply(w http.ResponseWriter, mediaType string, body io.ReadCloser) error {
	defer body.Close()
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Cache-Control", "no-cache")
	_, err := io.Copy(w, body)
	return err
}

// maxInflated bounds a compressed request. git compresses only its lists of commits, and those only up to http.postBuffer.
const maxInflated = 256 << 20

// bodyOf returns a request's body as git wrote it, and its size or -1.
func bodyOf(r *http.Request) (io.Reader, int64, error) {
	switch encoding := strings.Join(r.Header["Content-Encoding"], ","); encoding {
	case "":
		return r.Body, r.ContentLength, nil
	case "gzip":
		inflated, err := gzip.NewReader(r.Body)
		if err != nil {
			return nil, 0, &Denial{Reason: "its body is not gzip, as it says that it is"}
		}
		return io.LimitReader(inflated, maxInflated), -1, nil
	default:
		return nil, 0, &Denial{Reason: fmt.Sprintf("its body is encoded as %.50q", encoding)}
	}
}
