package forge

import (
	"encoding/base64"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/secret"
)

// An httpsWay speaks git's smart HTTP, with the login that the user's credential helper has, if it has one.
type httpsWay struct {
	url           string
	wantsSuffix   atomic.Bool  // The server has asked for ".git" after url. Requests share a way, and any of them may learn that.
	authorization secret.Value // nil without a login
	needles       secret.Needles
}

func (c *call) byHTTPS() way {
	c.finding.Lock()
	defer c.finding.Unlock()
	w := &httpsWay{url: c.url()}
	if user, password, found := c.user.Credential(c.ctx, w.url); found {
		basic := base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
		w.authorization = func() string { return "Basic " + basic }
		w.needles = append(secret.NeedlesFor("git", password), secret.NeedlesFor("git", basic)...)
	}
	return w
}

// address returns the repository's URL as the server wants it.
func (w *httpsWay) address() string {
	if w.wantsSuffix.Load() {
		return w.url + ".git"
	}
	return w.url
}

func (w *httpsWay) refs(c *call) (io.ReadCloser, error) {
	const page = "/info/refs?service="
	address := w.address()
	reply, err := w.send(c, http.MethodGet, address+page+string(c.service), nil, 0)
	if err != nil {
		return nil, err
	}
	// GitLab wants ".git" after the name. Any other move could lead out of the grant, and is not followed.
	if to, err := reply.Location(); err == nil && to.String() == address+".git"+page+string(c.service) && !strings.HasSuffix(address, ".git") {
		reply.Body.Close()
		w.wantsSuffix.Store(true)
		return w.refs(c)
	}
	return w.bodyOf(reply, c.service.mediaType("advertisement"))
}

func (w *httpsWay) exchange(c *call, request io.Reader, size int64) (io.ReadCloser, error) {
	reply, err := w.send(c, http.MethodPost, w.address()+"/"+string(c.service), request, size)
	if err != nil {
		return nil, err
	}
	return w.bodyOf(reply, c.service.mediaType("result"))
}

func (w *httpsWay) lfs(*call, string) (lfsAction, error) {
	action := lfsAction{Href: strings.TrimSuffix(w.url, ".git") + ".git/info/lfs"}
	if w.authorization != nil {
		action.Header = map[string]string{"Authorization": w.authorization()}
	}
	return action, nil
}

// userAgent starts as git's does, which some servers require before they speak its protocol.
const userAgent = "git/2 (agentspec)"

func (w *httpsWay) send(c *call, method, url string, body io.Reader, size int64) (*http.Response, error) {
	r, err := http.NewRequestWithContext(c.ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	r.ContentLength = size
	r.Header.Set("User-Agent", userAgent)
	if body != nil {
		r.Header.Set("Content-Type", c.service.mediaType("request"))
		r.Header.Set("Accept", c.service.mediaType("result"))
	}
	if c.protocol != "" {
		r.Header.Set("Git-Protocol", c.protocol)
	}
	if w.authorization != nil {
		r.Header.Set("Authorization", w.authorization())
	}
	reply, err := c.link.RoundTrip(r)
	if err != nil && body == nil { // The server may speak only SSH.
		return nil, unusable("HTTPS", err.Error())
	}
	return reply, err
}

// bodyOf returns that of a reply in git's protocol. Of any other, such as a page that the login could open, only a line of plain text is told.
func (w *httpsWay) bodyOf(reply *http.Response, wanted string) (io.ReadCloser, error) {
	mediaType, _, _ := mime.ParseMediaType(reply.Header.Get("Content-Type"))
	if reply.StatusCode == http.StatusOK && mediaType == wanted {
		return reply.Body, nil
	}
	defer reply.Body.Close()
	why := fmt.Sprintf("the server answered %d", reply.StatusCode)
	switch {
	case reply.StatusCode < http.StatusMultipleChoices:
		why = "the server does not speak git's protocol there"
	case reply.StatusCode < http.StatusBadRequest:
		why = "the repository has moved, so grant its new name"
	case mediaType == "text/plain":
		data, _ := io.ReadAll(io.LimitReader(reply.Body, 64<<10))
		line, _, _ := strings.Cut(w.needles.MaskString(string(data)), "\n")
		why += " (" + text.Clip(line, 200) + ")"
	}
	if w.authorization == nil {
		why = "no credential helper has a login, and " + why
	}
	return nil, unusable("HTTPS", why)
}
