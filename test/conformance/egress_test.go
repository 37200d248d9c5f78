package conformance

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/agentspec/agentspec/runner/audit"
	"github.com/agentspec/agentspec/test/testenv"
)

// pinned returns a rule that leads a name to a test's server.
func pinned(host string, port int, more string) string {
	return fmt.Sprintf("egress: hosts: %q: {address: \"127.0.0.1\", ports: [%d], %s}\n", host, port, more)
}

func hello(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, "hello", r.URL.Path) }

func (s sandbox) log(t *testing.T) (entries []audit.Entry) {
	t.Helper()
	for line := range strings.Lines(s.Agentspec("log", "--json").OK().Stdout) {
		var e audit.Entry
		if testenv.Check(t, json.Unmarshal([]byte(line), &e)); !e.Open {
			entries = append(entries, e)
		}
	}
	return entries
}

func onlyGrantedHosts(t *testing.T, s sandbox) {
	var reached atomic.Bool
	granted, other := testenv.Serve(t, hello), testenv.Serve(t, func(http.ResponseWriter, *http.Request) { reached.Store(true) })
	s.Spec(pinned("web.test", granted, ""))
	s.Run(fmt.Sprintf(`wget -qO- http://web.test:%[1]d/by-proxy; wget -Y off -qO- http://web.test:%[1]d/by-dns
		for via in on off; do for url in web.test:%[2]d other.test:%[1]d 127.0.0.1:%[2]d; do wget -Y $via -qO- http://$url/; done; done
		printf 'GET http://other.test/ HTTP/1.0\r\n\r\n' | nc 127.0.0.1 3128 >&2`, granted, other),
	).Prints("hello /by-proxy\nhello /by-dns\n").
		Says("HTTP/1.0 403").Says("The user can allow it").Says("agentspec allow other.test:80\n").
		Says("agentspec run --allow http://other.test/\n").Says("or type: agentspec allow web.test:").
		Says("reached web.test; sent").Says(`to allow it: egress: hosts: "other.test": ports: [80]`)
	if reached.Load() {
		t.Error("another port of the host was reached")
	}
	got := map[string]bool{}
	for _, e := range s.log(t) {
		got[fmt.Sprint(e.Verdict, " ", e.Method, " ", e.Host, e.Path, " ", e.Rule, " ", e.Sent > 0 && e.Received > 0)] = true
	}
	for _, want := range []string{
		`allow GET web.test/by-proxy egress.hosts."web.test" true`, `allow TCP web.test egress.hosts."web.test" true`,
		`deny GET web.test/ egress.hosts."web.test" false`, `deny GET other.test/ default false`, `deny DNS other.test default false`,
	} {
		if !got[want] {
			t.Errorf("the log lacks %q: %v", want, got)
		}
	}
}

func requestRules(t *testing.T, s sandbox) {
	port := testenv.Serve(t, hello)
	s.Spec(pinned("web.test", port, `requests: ["GET /public/**"]`))
	s.Run(fmt.Sprintf(`u=http://web.test:%d; for via in on off; do
		wget -Y $via -qO- "$u/public/a?query=unlogged"; wget -Y $via -qO- $u/public/%%2e%%2e/secret; done
		printf "POST $u/public/a HTTP/1.0\r\n\r\n" | nc 127.0.0.1 3128 >&2; wget -Y off --post-data x -qO- $u/public/a`, port),
	).Prints("hello /public/a\nhello /public/a\n").Says(`requests: ["GET /public/**", "POST /public/a"]`)
	s.Agentspec("log").OK().Says(fmt.Sprintf("deny   GET web.test:%d/secret", port)).Omits("unlogged")
}

func rawTCP(t *testing.T, s sandbox) {
	// The server speaks first, and answers only after the client has finished.
	port := testenv.ServeTCP(t, func(conn *net.TCPConn) {
		defer conn.Close()
		fmt.Fprintln(conn, "greeting")
		n, _ := io.Copy(io.Discard, conn)
		fmt.Fprintln(conn, n)
	})
	s.Spec(pinned("db.test", port, ""))
	s.Run(fmt.Sprintf("head -c 3000000 /dev/zero | nc db.test %d", port)).OK().Prints("greeting\n3000000\n")
}

func allowWhileRunning(t *testing.T, s sandbox) {
	port := testenv.Serve(t, hello)
	cmd := s.RunCommand(fmt.Sprintf(`get() { wget -Y $1 -qO- http://late.test:%d/$1; }; get on; echo asked; read -r _; get on; get off`, port))
	stdin, _ := cmd.StdinPipe()
	run := s.Start(cmd)
	run.Await("asked")
	follow := s.Start(s.Command("agentspec", "log", "--follow"))
	follow.Await("deny")
	s.Spec(pinned("late.test", port, ""))
	s.Agentspec("trust").OK()
	s.Agentspec("allow", fmt.Sprint("late.test:", port)).OK().Says("in effect in run 1")
	stdin.Close()
	run.Wait().OK().Prints("asked\nhello /on\nhello /off\n")
	follow.Wait().OK().Says("allow  TCP late.test")
}

func uploadLimit(t *testing.T, s sandbox) {
	var received atomic.Int64
	port := testenv.ServeTCP(t, func(conn *net.TCPConn) {
		defer conn.Close()
		for buffer := make([]byte, 4096); ; {
			n, err := conn.Read(buffer)
			if received.Add(int64(n)); err != nil {
				return
			}
		}
	})
	s.Spec(pinned("*.up.test", port, `maxUpload: "100k"`))
	s.Run(fmt.Sprintf("for name in a b c d; do head -c 40000 /dev/zero | nc $name.up.test %d; done", port)).Says("maxUpload of 100KiB")
	if n := received.Load(); n < 80000 || n > 100<<10 {
		t.Errorf("the server received %d bytes", n)
	}
}
