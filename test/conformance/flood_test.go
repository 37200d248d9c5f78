package conformance

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/agentspec/agentspec/test/testenv"
)

// Every second connection asks for an endless reply and reads only its start.
const flood = `import resource, socket, ssl, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (4000, 4000))
context = ssl.create_default_context()
def ask(conn, path):
    conn.sendall(f"GET {path} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
    reply = conn.recv(100)
    assert reply.startswith(b"HTTP/1.1 200"), reply
    while path == "/" and not reply.endswith(b"hello /\n"):
        reply += conn.recv(1000)
    return conn
def connect():
    conn = socket.socket()
    conn.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    conn.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    conn.settimeout(100)
    conn.connect((host, int(sys.argv[2])))
    return context.wrap_socket(conn, server_hostname=host)
host = sys.argv[1]
conns = [ask(connect(), "/endless" if i % 2 else "/") for i in range(int(sys.argv[3]))]
for conn in conns[::2] + [connect()]:
    ask(conn, "/")
print("served", flush=True)
sys.stdin.read()`

func TestThousandsOfConnections(t *testing.T) {
	testenv.Require(t, "python3")
	if testenv.OnceOnly(t); testenv.Race {
		t.Skip("the race detector takes many times the memory")
	}
	connections, mostMiB := 300, 200 // with SSH's own windows, the stalled half would hold 300 MiB
	if testenv.Long() {
		connections, mostMiB = 2000, 512
	}
	chunk := make([]byte, 16<<10)
	port := testenv.ServeTLS(t, func(w http.ResponseWriter, r *http.Request) {
		hello(w, r)
		for sent := 0; r.URL.Path == "/endless" && sent < 64<<20; sent += len(chunk) {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	})
	for host, rules := range map[string]string{"tunnel.test": "", "opened.test": `requests: ["GET /**"]`} {
		s := sandbox{Project: testenv.NewProject(t, testenv.Runtime{Target: "runc", Program: "runc"}, "host")}
		testenv.WriteFile(t, s.Root+"/company.pem", testenv.Authority())
		s.Env = append(s.Env, "SSL_CERT_FILE="+s.Root+"/company.pem")
		s.Patience = 10 * time.Minute
		s.Spec(pinned(host, port, rules))
		s.Write("flood.py", flood)
		cmd := s.RunCommand(fmt.Sprint("python3 flood.py ", host, " ", port, " ", connections, " || echo not served"))
		stdin, _ := cmd.StdinPipe()
		run := s.Start(cmd)
		run.Await("served")
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", run.Process.Pid))
		testenv.Check(t, err)
		stdin.Close()
		run.Wait().OK().Prints("served\n")
		peak, _ := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
		if t.Logf("%s: the runner's peak was %d MiB", host, peak>>10); peak>>10 > mostMiB {
			t.Fail()
		}
	}
}
