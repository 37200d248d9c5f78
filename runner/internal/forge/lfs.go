package forge

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/secret"
)

// An LFS server answers a batch with an address for each file, and headers that often hold the user's own token.
// The sandbox gets a ticket in their place, and the forge makes the transfer. See docs/api/batch.md of Git LFS.

const (
	lfsType    = "application/vnd.git-lfs+json"
	ticketPath = "info/lfs/tickets/"

	maxAsked     = 1 << 20 // bytes of a batch; git-lfs asks for 100 files at a time
	maxBatch     = 4 << 20 // bytes of its answer
	maxRedirects = 10
	maxTickets   = 20_000 // Past that the oldest are dropped, and a client asks for them again.
)

// A batch is all that is passed on of a request, and of its reply.
type batch struct {
	Operation string `json:"operation,omitempty"`
	Ref       *struct {
		Name string `json:"name"`
	} `json:"ref,omitempty"`
	HashAlgorithm string      `json:"hash_algo,omitempty"`
	Objects       []lfsObject `json:"objects"`
}

type lfsObject struct {
	OID           string               `json:"oid"`
	Size          int64                `json:"size"`
	Authenticated bool                 `json:"authenticated,omitempty"`
	Actions       map[string]lfsAction `json:"actions,omitempty"`
	Error         *struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	} `json:"error,omitempty"`
}

type lfsAction struct {
	Href   string            `json:"href"`
	Header map[string]string `json:"header,omitempty"`
}

// needles returns what gives the action's headers away, each with or without its scheme.
func (a lfsAction) needles() (needles secret.Needles) {
	for _, value := range a.Header {
		credential := value[strings.LastIndex(value, " ")+1:]
		if credential == "" {
			continue
		}
		needles = append(needles, secret.NeedlesFor("git", credential)...)
		if login, err := base64.StdEncoding.DecodeString(credential); err == nil {
			if _, password, _ := strings.Cut(string(login), ":"); password != "" {
				needles = append(needles, secret.NeedlesFor("git", password)...)
			}
		}
	}
	return needles
}

// actionMethods has the method of each action that may follow an operation.
var actionMethods = map[string]map[string]string{
	"download": {"download": http.MethodGet},
	"upload":   {"upload": http.MethodPut, "verify": http.MethodPost},
}

func (c *call) lfsBatch(w http.ResponseWriter, r *http.Request) error {
	var asked batch
	data, err := fsutil.ReadAll(r.Body, maxAsked)
	if err != nil || json.Unmarshal(data, &asked) != nil || actionMethods[asked.Operation] == nil {
		return &Denial{Reason: fmt.Sprintf("it is not a batch of Git LFS, in at most %d MiB", maxAsked>>20)}
	}
	if asked.Operation == "upload" {
		if len(c.grants.For(c.repository).Branches()) == 0 {
			return c.notGranted()
		}
		c.service = receivePack
	}
	server, answer, err := c.askBatch(asked)
	if err != nil {
		return err
	}
	needles := server.needles()
	for i, object := range answer.Objects {
		answer.Objects[i].Authenticated = true
		if object.Error != nil {
			object.Error.Message = needles.MaskString(object.Error.Message)
		}
		for name, action := range object.Actions {
			method, known := actionMethods[asked.Operation][name]
			if !known {
				delete(object.Actions, name)
				continue
			}
			id := c.tickets.issue(ticket{c.repository, method, action.withLoginOf(server, object.Authenticated)})
			object.Actions[name] = lfsAction{Href: c.url() + "/" + ticketPath + id}
		}
	}
	w.Header().Set("Content-Type", lfsType)
	return json.NewEncoder(w).Encode(answer)
}

// askBatch returns where the repository's batches go, and the answer to one.
func (c *call) askBatch(asked batch) (server lfsAction, answer batch, err error) {
	way, err := c.way()
	if err != nil {
		return server, answer, err
	}
	if server, err = way.lfs(c, asked.Operation); err != nil {
		return server, answer, err
	}
	body, err := json.Marshal(asked)
	if err != nil {
		return server, answer, err
	}
	to := lfsAction{strings.TrimSuffix(server.Href, "/") + "/objects/batch", server.Header}
	reply, err := c.sendLFS(http.MethodPost, to, bytes.NewReader(body), int64(len(body)), http.Header{})
	if err != nil {
		return server, answer, err
	}
	defer reply.Body.Close()
	if json.NewDecoder(io.LimitReader(reply.Body, maxBatch)).Decode(&answer) != nil {
		return server, answer, errors.New("the LFS server's answer is not a batch")
	}
	return server, answer, nil
}

// withLoginOf returns a with the login for its batch, where git-lfs would add that: on the same server, if it has no other.
func (a lfsAction) withLoginOf(server lfsAction, authenticated bool) lfsAction {
	to, err := url.Parse(a.Href)
	from, fromErr := url.Parse(server.Href)
	if err != nil || fromErr != nil || to.Host != from.Host || authenticated || len(a.Header) > 0 {
		return a
	}
	return lfsAction{a.Href, server.Header}
}

func (c *call) lfsTransfer(w http.ResponseWriter, r *http.Request) error {
	t, known := c.tickets.find(c.ticket)
	if !known || t.repository != c.repository || t.method != r.Method {
		return &Denial{Reason: "no batch of Git LFS has offered that transfer"}
	}
	header := http.Header{}
	var body io.Reader
	var size int64
	if r.Method == http.MethodGet {
		header["Range"] = r.Header["Range"]
	} else if r.ContentLength != 0 {
		body = r.Body
		size = r.ContentLength
	}
	reply, err := c.sendLFS(r.Method, t.action, body, size, header)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if r.Method != http.MethodGet {
		w.WriteHeader(http.StatusOK)
		return nil
	}
	w.Header()["Content-Range"] = reply.Header["Content-Range"]
	if reply.ContentLength >= 0 {
		w.Header().Set("Content-Length", strconv.FormatInt(reply.ContentLength, 10))
	}
	w.WriteHeader(reply.StatusCode)
	_, err = io.Copy(w, reply.Body)
	return err
}

// sendLFS makes a request that must succeed. Its errors hold no address, since one may be signed.
func (c *call) sendLFS(method string, to lfsAction, body io.Reader, size int64, header http.Header) (*http.Response, error) {
	r, err := http.NewRequestWithContext(c.ctx, method, to.Href, body)
	if err != nil {
		return nil, errors.New("the LFS server gave no valid address")
	}
	r.ContentLength = size
	r.Header = header
	header.Set("User-Agent", "git-lfs (agentspec)")
	if method == http.MethodPost {
		header.Set("Accept", lfsType)
		header.Set("Content-Type", lfsType)
	}
	if user := r.URL.User; user != nil {
		password, _ := user.Password()
		r.SetBasicAuth(user.Username(), password)
	}
	for name, value := range to.Header {
		header.Set(name, value)
	}
	reply, err := c.link.RoundTrip(r)
	// Only a download follows redirects. One of a batch could lead to a repository that is not granted.
	for hops := 0; err == nil && method == http.MethodGet && isRedirect(reply) && hops < maxRedirects; hops++ {
		reply.Body.Close()
		if r, err = redirected(r, reply.Header.Get("Location")); err == nil {
			reply, err = c.link.RoundTrip(r)
		}
	}
	if err != nil {
		return nil, err
	}
	if reply.StatusCode >= http.StatusMultipleChoices {
		reply.Body.Close()
		return nil, fmt.Errorf("the LFS server answered %d", reply.StatusCode)
	}
	return reply, nil
}

func isRedirect(reply *http.Response) bool {
	return reply.StatusCode/100 == 3 && reply.Header.Get("Location") != ""
}

// redirected returns a download that asks at another address. Another server gets none of the action's headers.
// net/http's client would pass on most of them, and the signed address as the Referer.
func redirected(r *http.Request, location string) (*http.Request, error) {
	to, err := r.URL.Parse(location)
	if err != nil {
		return nil, errors.New("the LFS server gave no valid address")
	}
	next := r.Clone(r.Context())
	next.URL = to
	next.Host = to.Host
	if to.Host != r.URL.Host {
		next.Header = http.Header{"User-Agent": r.Header["User-Agent"], "Range": r.Header["Range"]}
	}
	return next, nil
}

// A ticket stands for one transfer that a server has offered.
type ticket struct {
	repository egress.Repositories
	method     string
	action     lfsAction
}

type tickets struct {
	mu    sync.Mutex
	byID  map[string]ticket
	order []string
}

func (all *tickets) issue(t ticket) (id string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byID == nil {
		all.byID = map[string]ticket{}
	}
	if len(all.order) == maxTickets {
		delete(all.byID, all.order[0])
		all.order = all.order[1:]
	}
	id = rand.Text()
	all.byID[id] = t
	all.order = append(all.order, id)
	return id
}

func (all *tickets) find(id string) (ticket, bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	t, known := all.byID[id]
	return t, known
}
