package docker

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	containerapi "github.com/moby/moby/api/types/container"

	"github.com/agentspec/agentspec/internal/wire/channel"
)

// patience ends a test that would otherwise hang.
const patience = 30 * time.Second

// An api is a server on loopback that has pulled the image "app", and a client of it.
type api struct {
	*memory
	t       *testing.T
	server  *Server
	address string
	client  *http.Client

	heard   sync.Mutex
	changes []string
	copied  bytes.Buffer
}

func newAPI(t *testing.T, limit int) *api {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	a := &api{memory: newMemory(), t: t, address: listener.Addr().String()}
	a.client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32}, Timeout: patience}
	a.server = NewServer(
		Backend{Images: a.memory, Sandboxes: a.memory, Agent: a.memory},
		Options{Max: limit, Dir: t.TempDir(), Changed: a.hear, Output: func(string) io.WriteCloser { return a }},
	)
	go channel.AcceptAll(listener.Accept, func(conn net.Conn) { go a.server.Serve(conn) })
	t.Cleanup(func() {
		listener.Close()
		a.server.Close()
		same(t, a.inUse(), [2]int{})
		e := a.server.engine
		same(t, []int{e.sandboxes, e.published, e.retained, len(e.execs), len(e.transfers)}, []int{0, 0, 0, 0, 0})
		if a.mostOpen > limit {
			t.Errorf("%d sandboxes were open at once, with a limit of %d", a.mostOpen, limit)
		}
	})
	a.want(200, "POST /images/create?fromImage=app", "")
	return a
}

func (a *api) hear(change Change) {
	a.heard.Lock()
	defer a.heard.Unlock()
	a.changes = append(a.changes, fmt.Sprintf("%s %s %d", change.Name, change.State, change.Status))
}

func (a *api) Write(p []byte) (int, error) {
	a.heard.Lock()
	defer a.heard.Unlock()
	a.copied.Write(p[:min(len(p), 1<<10)])
	return len(p), nil
}

func (a *api) Close() error {
	_, err := a.Write([]byte("closed\n"))
	return err
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never came true that %s", what)
		}
	}
}

// request makes one of a line such as "GET /info".
func (a *api) request(line string, body io.Reader) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	request, err := http.NewRequest(method, "http://"+a.address+target, body)
	check(a.t, err)
	return request
}

// begin returns once the reply's headers have come.
func (a *api) begin(line, body string) *http.Response {
	a.t.Helper()
	response, err := a.client.Do(a.request(line, strings.NewReader(body)))
	check(a.t, err)
	a.t.Cleanup(func() { response.Body.Close() })
	return response
}

func (a *api) text(r io.Reader) string {
	a.t.Helper()
	all, err := io.ReadAll(r)
	check(a.t, err)
	return string(all)
}

// want returns the body of a reply that must have a status.
func (a *api) want(status int, line, body string) string {
	a.t.Helper()
	response := a.begin(line, body)
	reply := a.text(response.Body)
	if response.StatusCode != status {
		a.t.Fatalf("%.200s: got %d %.500s, want %d", line, response.StatusCode, reply, status)
	}
	return reply
}

// refused expects an error in Docker's form that has some words.
func (a *api) refused(status int, line, body, words string) {
	a.t.Helper()
	reply := decode[struct{ Message string }](a, a.want(status, line, body))
	if !strings.Contains(reply.Message, words) {
		a.t.Errorf("%.200s: %q lacks %q", line, reply.Message, words)
	}
}

func decode[T any](a *api, text string) (value T) {
	a.t.Helper()
	check(a.t, json.Unmarshal([]byte(text), &value))
	return value
}

func get[T any](a *api, target string) T {
	a.t.Helper()
	return decode[T](a, a.want(200, "GET "+target, ""))
}

func filtered(target, filters string) string { return target + "filters=" + url.QueryEscape(filters) }

// spec returns the body for a container of the image "app" with further fields.
func spec(fields string) string { return strings.TrimSuffix(`{"Image":"app",`+fields, ",") + "}" }

func (a *api) create(name, fields string) (id string) {
	a.t.Helper()
	return decode[containerapi.CreateResponse](a, a.want(201, "POST /containers/create?name="+name, spec(fields))).ID
}

func (a *api) start(name, fields string) (id string) {
	a.t.Helper()
	id = a.create(name, fields)
	a.want(204, "POST /containers/"+id+"/start", "")
	return id
}

func (a *api) wait(name string) int64 {
	a.t.Helper()
	return decode[containerapi.WaitResponse](a, a.want(200, "POST /containers/"+name+"/wait", "")).StatusCode
}

// run returns the output of a container that must succeed.
func (a *api) run(name, fields string) string {
	a.t.Helper()
	a.start(name, fields)
	same(a.t, a.wait(name), 0)
	return a.logs(name, "")[0]
}

func (a *api) inspect(name string) containerapi.InspectResponse {
	a.t.Helper()
	return get[containerapi.InspectResponse](a, "/containers/"+name+"/json")
}

func (a *api) logs(name, params string) [2]string {
	a.t.Helper()
	return a.outputs(a.begin("GET /containers/"+name+"/logs?stdout=1&stderr=1"+params, "").Body)
}

// outputs reads frames with Docker's own reader.
func (a *api) outputs(frames io.Reader) [2]string {
	a.t.Helper()
	var stdout, stderr strings.Builder
	_, err := stdcopy.StdCopy(&stdout, &stderr, frames)
	check(a.t, err)
	return [2]string{stdout.String(), stderr.String()}
}

func (a *api) connect() *net.TCPConn {
	a.t.Helper()
	conn, err := net.Dial("tcp", a.address)
	check(a.t, err)
	a.t.Cleanup(func() { conn.Close() })
	check(a.t, conn.SetDeadline(time.Now().Add(patience)))
	return conn.(*net.TCPConn)
}

// hijack upgrades a connection as Docker's client does, and returns it with the reader of its output.
func (a *api) hijack(line, body string) (*net.TCPConn, *bufio.Reader) {
	a.t.Helper()
	conn := a.connect()
	request := a.request(line, strings.NewReader(body))
	request.Header.Set("Connection", "Upgrade")
	request.Header.Set("Upgrade", "tcp")
	check(a.t, request.Write(conn))
	output := bufio.NewReader(conn)
	response, err := http.ReadResponse(output, request)
	check(a.t, err)
	if response.StatusCode != http.StatusSwitchingProtocols {
		a.t.Fatalf("%s: got %s %s", line, response.Status, a.text(response.Body))
	}
	return conn, output
}

func (a *api) send(conn *net.TCPConn, input string) {
	a.t.Helper()
	_, err := io.WriteString(conn, input)
	check(a.t, err)
	check(a.t, conn.CloseWrite())
}
