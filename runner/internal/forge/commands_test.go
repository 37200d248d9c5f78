package forge

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
)

var (
	zero = strings.Repeat("0", 40)
	one  = strings.Repeat("1", 40)
)

func create(ref string) string { return zero + " " + one + " " + ref }

func section(lines ...string) (body string) {
	for _, line := range lines {
		body += packet(line)
	}
	return body + flush
}

// A server stands where the link leads, and keeps the last request's body.
type server struct{ got *string }

func (s *server) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", receivePack.mediaType("result"))
	body, err := io.ReadAll(r.Body)
	if r.ContentLength >= 0 && r.ContentLength != int64(len(body)) {
		err = errors.New("the length is wrong")
	}
	s.got = new(string(body))
	return w.Result(), err
}

func (*server) Adopt(net.Conn) (net.Conn, error) { return nil, errors.ErrUnsupported }

func testForge() *Forge {
	f := &Forge{grants: plan.GitGrants{{Repositories: "g.test/acme/*"}, {Repositories: "g.test/acme/app", Push: []egress.Branches{"agent/*"}}}}
	f.held = make(chan struct{}, maxHeld)
	f.ways.Store(wayKey{"g.test/acme/app", receivePack}, &httpsWay{url: "https://g.test/acme/app"})
	return f
}

// push returns what reaches the server, or nil.
func push(t testing.TB, body, encoding string) (*string, error) {
	f := testForge()
	r := httptest.NewRequest(http.MethodPost, "/acme/app.git/git-receive-pack", strings.NewReader(body))
	if encoding != "" {
		r.Header.Set("Content-Encoding", encoding)
	}
	request, isGit := f.Read(Server{"g.test", 443}, r)
	if !isGit {
		t.Fatal("it is not taken for a push")
	}
	link := &server{}
	err := f.Serve(httptest.NewRecorder(), r, request, link)
	return link.got, err
}

var refusedPushes = map[string]string{
	"another branch":             section(create("refs/heads/main")),
	"a second ref":               section(create("refs/heads/agent/a")+"\x00report-status", create("refs/heads/main")),
	"a tag":                      section(create("refs/tags/agent/a")),
	"a short name":               section(create("agent/a")),
	"a deletion":                 section(one + " " + zero + " refs/heads/agent/a"),
	"a deletion in SHA-256":      section(strings.Repeat("1", 64) + " " + strings.Repeat("0", 64) + " refs/heads/agent/a"),
	"IDs of two lengths":         section(one + " " + zero + strings.Repeat("1", 24) + " refs/heads/agent/a"),
	"a way out of the pattern":   section(create("refs/heads/agent/../main")),
	"a space in the name":        section(create("refs/heads/agent/a refs/heads/main")),
	"two commands in one packet": section(create("refs/heads/agent/a") + "\n" + create("refs/heads/main")),
	"late capabilities":          section(create("refs/heads/agent/a"), create("refs/heads/agent/b")+"\x00push-options"),
	"options":                    section(create("refs/heads/agent/a")+"\x00 push-options") + section("merge_request.create"),
	"a certificate":              section("push-cert\x00 report-status", create("refs/heads/main")),
	"a delimiter":                packet(create("refs/heads/agent/a")) + "0001" + section(create("refs/heads/main")),
	"no end":                     packet(create("refs/heads/agent/a")),
	"too many refs":              section(slices.Repeat([]string{create("refs/heads/agent/a")}, maxUpdates+1)...),
	"nothing":                    "",
}

func TestNothingOfARefusedPushIsSent(t *testing.T) {
	for name, body := range refusedPushes {
		var zipped bytes.Buffer
		z := gzip.NewWriter(&zipped)
		_, _ = io.WriteString(z, body)
		z.Close()
		for encoding, body := range map[string]string{"": body, "gzip": zipped.String(), "br": body} {
			if sent, err := push(t, body, encoding); sent != nil || !errors.As(err, new(*Denial)) {
				t.Errorf("%s, encoded as %q: the error is %v, and something was sent: %v", name, encoding, err, sent != nil)
			}
		}
	}
}

func TestAnAllowedPushKeepsOnlyKnownCapabilities(t *testing.T) {
	command := create("refs/heads/agent/a")
	sent, err := push(t, section("shallow "+one, command+"\x00 report-status agent=git/2 future=1\n")+"PACK", "")
	if want := section("shallow "+one+"\n", command+"\x00 report-status") + "PACK"; err != nil || *sent != want {
		t.Errorf("got %v, %v", sent, err)
	}
}

// Whatever is sent on, a lenient reader must find in it only updates of agent/*.
func FuzzPush(f *testing.F) {
	for _, body := range refusedPushes {
		f.Add(body[:min(len(body), 1000)])
	}
	f.Add(section("shallow "+one, create("refs/heads/agent/a")+"\x00 side-band-64k", create("refs/heads/agent/b/c")) + "PACK")
	f.Fuzz(func(t *testing.T, body string) {
		sent, _ := push(t, body, "")
		if sent == nil {
			return
		}
		for rest := strings.NewReader(*sent); ; {
			line, more, err := readPacket(rest)
			if err != nil {
				t.Fatalf("%q has no end", *sent)
			}
			if !more {
				return
			}
			line, capabilities, _ := strings.Cut(line, "\x00")
			words := strings.Split(strings.TrimSuffix(line, "\n"), " ")
			isUpdate := len(words) == 3 && strings.Trim(words[1], "0") != "" && strings.HasPrefix(words[2], "refs/heads/agent/")
			if !isUpdate && (len(words) != 2 || words[0] != "shallow") || strings.Contains(line, "..") || strings.Contains(capabilities, "push-") {
				t.Fatalf("%q was sent", *sent)
			}
		}
	})
}

func TestOnlyPlainSpellingsOfAGrantedRepositoryAreServed(t *testing.T) {
	const refs = "/info/refs?service=git-upload-pack"
	for target, want := range map[string]bool{
		"/acme/lib" + refs: true, "/acme/lib.git" + refs: true, "/acme/.github" + refs: true,
		"/other/lib" + refs: false, "/ACME/lib" + refs: false, "/acme/lib/more" + refs: false, "/acme" + refs: false,
		"/acme/.." + refs: false, "/acme/%2e%2e" + refs: false, "/acme/a%2F..%2F..%2Fother" + refs: false, "/acme/*" + refs: false,
		"/acme/-x" + refs: false, "/acme/a'b" + refs: false, "/acme/a;b" + refs: false, "/acme/lib/" + refs: false, "/acme/.git" + refs: false,
		"/acme/lib/info/refs": false, "/acme/lib" + refs + "&service=git-receive-pack": false, "/acme/lib/info/refs?service=git-receive-pack": false,
	} {
		if request, _ := testForge().Read(Server{"g.test", 443}, httptest.NewRequest(http.MethodGet, target, nil)); request.Granted != want {
			t.Errorf("%s is granted: %v", target, request.Granted)
		}
	}
}
