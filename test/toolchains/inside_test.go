package toolchains_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// onEach runs a test with this machine's programs, on runc and on gVisor. Under make test, each user has one of them.
func onEach(t *testing.T, test func(*testing.T, *testenv.Project)) {
	t.Parallel()
	for i, name := range []string{"runc", "gvisor"} {
		if !testenv.Dealt(i+len(t.Name()), 2) {
			continue
		}
		t.Run(name, func(t *testing.T) {
			p := testenv.NewProject(t, testenv.Named(name), "host")
			testenv.WriteFile(t, p.Root+"/company.pem", testenv.Authority())
			p.Env = append(p.Env, "SSL_CERT_FILE="+p.Root+"/company.pem")
			test(t, p)
		})
	}
}

// opened returns a rule that leads a name to a test's server, and has the proxy open its TLS.
func opened(host string, port int) string {
	return fmt.Sprintf("egress: hosts: %q: {address: \"127.0.0.1\", ports: [%d], requests: [\"* /**\"]}\n", host, port)
}

func hello(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	fmt.Fprintln(w, "hello")
}

const ownAddresses = `
import http.client, socket, threading

def serve(family, host, text):
    server = socket.create_server((host, 0), family=family)
    def answer():
        while True:
            client = server.accept()[0]
            client.recv(4096)
            client.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + text)
            client.close()
    threading.Thread(target=answer, daemon=True).start()
    return server.getsockname()[1]

def get(host, port):
    plain, tunnel = (http.client.HTTPConnection("127.0.0.1", 3128) for _ in range(2))
    plain.request("GET", f"http://{host}:{port}/")
    tunnel.connect()
    tunnel.sock.sendall(f"CONNECT {host}:{port} HTTP/1.1\r\n\r\n".encode())
    tunnel.sock.recv(4096)
    tunnel.request("GET", "/")
    print(plain.getresponse().read().decode(), tunnel.getresponse().read().decode())

every = serve(socket.AF_INET, "0.0.0.0", b"every")
for host in "0.0.0.0", socket.gethostname(), "localhost", "app.localhost":
    get(host, every)
get("127.0.0.2", serve(socket.AF_INET, "127.0.0.2", b"second"))
get("[::1]", serve(socket.AF_INET6, "::1", b"six"))

for name, family in ("localhost", socket.AF_INET), ("api.test", socket.AF_INET), ("localhost", 0), ("app.localhost", 0):
    print(*sorted({a[4][0] for a in socket.getaddrinfo(name, 80, family, flags=socket.AI_ADDRCONFIG)}))

dns = socket.socket(type=socket.SOCK_DGRAM)
dns.sendto(b"\0\1\1\0\0\1\0\0\0\0\0\0\3_db\4_tcp\3api\4test\0\0\x21\0\1", ("127.0.0.1", 53))
dns.recv(512)
`

func TestAddressesAndNames(t *testing.T) {
	testenv.Require(t, "python3")
	onEach(t, func(t *testing.T, p *testenv.Project) {
		hosts := testenv.Serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the host's loopback was reached") })
		p.Spec(opened("api.test", hosts))
		p.Write("own.py", ownAddresses)
		p.Run(fmt.Sprintf("set -e; python3 own.py; curl -s http://0.0.0.0:%d; grep CapPrm /proc/1/status", hosts)).OK().
			Prints(strings.Repeat("every every\n", 4) + "second second\nsix six\n" +
				"127.0.0.1\n127.64.0.1\n127.0.0.1 ::1\n127.0.0.1 ::1\n" +
				fmt.Sprintf("agentspec: cannot reach 0.0.0.0:%d: that address is the sandbox's own, and nothing listens on that port.\n", hosts) +
				"CapPrm:\t0000000080000000\n"). // The guest has only CAP_SETFCAP left.
			Says("_db._tcp.api.test: the sandbox's DNS has addresses only, and no SRV records").Omits("to allow it")
	})
}

func TestClientsWithNoVariablesAndPlaceholdersOutOfPlace(t *testing.T) {
	onEach(t, func(t *testing.T, p *testenv.Project) {
		port := testenv.ServeTLS(t, hello)
		p.Env = append(p.Env, "MAPS=the-value-of-maps", "FORM=the-value-of-form", "FINE=the-value-of-fine")
		p.Spec(opened("api.test", port) + `secrets: [_]: broker: hosts: ["api.test"]
			secrets: {MAPS: {}, FORM: {}, FINE: {}}
			sudo: true`)
		p.Run(fmt.Sprintf(`set -e; url=https://api.test:%[1]d
			env -i curl -sS -H "x-key: $FINE" "$url/query?key=$MAPS"
			{ head -c 32750 /dev/zero; echo $FORM; } | sudo curl -sS --data-binary @- $url/body
			env -i openssl s_client -no-CAfile -no-CAstore -verify_return_error -connect api.test:%[1]d -servername api.test </dev/null >&2`, port)).
			OK().Prints("hello\nhello\n").Says("/query had the placeholder of MAPS").Says("/body had the placeholder of FORM").Omits("FINE")
		p.Agentspec("log").OK().Says("with FINE  with only the placeholder of MAPS").Says("placeholder of FORM")
	})
}

func TestTheTerminalsAbilities(t *testing.T) {
	t.Parallel()
	testenv.OnceOnly(t)
	p := testenv.NewProject(t, testenv.Named("runc"), "host")
	p.Env = append(p.Env, "COLORTERM=truecolor", "TERM_PROGRAM=Example.app", "TERM_SESSION_ID=private")
	const show = `echo "[$TERM $COLORTERM $TERM_PROGRAM $TERM_SESSION_ID]"`
	p.Run(`echo "[$COLORTERM]"`).OK().Prints("[]\n")

	p.Env = append(p.Env, "TERM=screen-256color")
	run := p.OnTerminal(p.RunCommand(show + "; read -r _"))
	run.Await("[screen-256color truecolor Example.app ]")
	p.Env = append(p.Env, "TERM_PROGRAM=other", "TERM=undescribed")
	beside := p.OnTerminal(p.Command("agentspec", "exec", "--", "sh", "-c", show))
	beside.Await("[xterm-256color truecolor other ]")
	beside.Wait().OK()
	run.Type("\n")
	run.Wait().OK()

	p.Env = append(p.Env, "TERM=screen-256color")
	p.OnTerminal(p.Command("agentspec", "run", "-d", "--name", "apart", "--target", "runc", "--", "sh", "-c", show+"; read -r _")).Wait().OK()
	t.Cleanup(func() { p.Agentspec("stop", "apart") })
	attached := p.OnTerminal(p.Command("agentspec", "attach", "apart"))
	attached.Await("[screen-256color truecolor other ]")
	attached.Type("\n")
	attached.Wait().OK()
}

// exit32 returns a program for i386 that only exits.
func exit32() []byte {
	const base, headers = 0x8048000, 52 + 32
	code := "\xb8\x01\x00\x00\x00\x31\xdb\xcd\x80" // mov $1, %eax; xor %ebx, %ebx; int $0x80
	size := uint32(headers + len(code))
	program := []byte("\x7fELF\x01\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00")
	for _, word := range []uint32{3<<16 | 2, 1, base + headers, 52, 0, 0, 32<<16 | 52, 1, 0, 1, 0, base, base, size, size, 5, 4096} {
		program = binary.LittleEndian.AppendUint32(program, word)
	}
	return append(program, code...)
}

func TestA32BitProgramIsExplained(t *testing.T) {
	onEach(t, func(t *testing.T, p *testenv.Project) {
		testenv.Check(t, os.WriteFile(p.Dir+"/old", exit32(), 0o755))
		p.Agentspec("run", "--trust", "--target", string(p.Runtime.Target), "--", "./old").Exits(126).Says("./old: it is a 32-bit program")
		if p.Runtime.Target == "runc" && runtime.GOARCH == "amd64" && p.Command("./old").Run() == nil {
			p.Run("./old").Exits(159).Says("that a 32-bit program makes")
		}
	})
}
