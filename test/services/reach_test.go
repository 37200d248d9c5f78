package services

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestNamesAndPorts(t *testing.T) {
	onEach(t, func(_ *testing.T, p project) {
		p.spec(
			p.service("web", "httpd -p 9000; "+web("first", 8080), `ports: [8080], aliases: ["www.test"], localhost: true`),
			p.service("front", "wget -qO /index.html http://web:8080; exec httpd -f -p 80 -h /", `ports: [80], after: ["web"], localhostPorts: "8081": 80`))
		p.Run(`set -e
			wget -qO- http://web:8080
			wget -qO- -Y off http://WWW.test:8080
			wget -qO- -Y off http://localhost:8080
			wget -qO- http://front
			wget -qO- -Y off http://localhost:8081
			printf 'CONNECT web:8080 HTTP/1.1\r\n\r\nGET / HTTP/1.0\r\n\r\n' | nc 127.0.0.1 3128 | tail -n 1
			wget -qO- http://web:9000 || echo not through the proxy
			wget -qO- -Y off http://web:9000 || echo not directly
			wget -qO- -Y off http://localhost:80 || echo not at localhost`).
			OK().Prints(strings.Repeat("first\n", 6) + "not through the proxy\nnot directly\nnot at localhost\n").
			Says("denied GET web:9000/: port 9000 is not among that service's ports").Omits("reached")
	})
}

const endings = `
import socket, struct, sys, threading

def reset(c):
    c.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    c.close()

def ending(c):
    data = b""
    try:
        while chunk := c.recv(1 << 16):
            data += chunk
    except ConnectionResetError:
        return "reset"
    return "%d bytes" % len(data)

def connect(order, proxied):
    c = socket.create_connection(("127.0.0.1", 3128) if proxied else ("peer", 7000))
    if proxied:
        c.sendall(b"CONNECT peer:7000 HTTP/1.1\r\n\r\n")
        c.recv(100)
    c.sendall(order)
    c.recv(1)
    return c

if sys.argv[1] == "serve":
    server, last = socket.create_server(("peer", 7000)), ""
    while True:
        c = server.accept()[0]
        if order := c.recv(1):
            c.sendall(b".")
        if order == b"c":
            c.sendall(ending(c).encode())
        elif order == b"r":
            c.recv(1)
            reset(c)
        elif order == b"w":
            last = ending(c)
        elif order == b"l":
            c.recv(1)
            c.sendall(last.encode())
        c.close()

for proxied in False, True:
    c = connect(b"c", proxied)
    c.sendall(bytes(3000000))
    c.shutdown(socket.SHUT_WR)
    print("half-close:", c.recv(100).decode())
    c = connect(b"r", proxied)
    c.sendall(b".")
    print("by the server:", ending(c))
    reset(connect(b"w", proxied))
    c = connect(b"l", proxied)
    c.sendall(b".")
    print("by the client:", c.recv(100).decode())
`

func TestHalfCloseAndReset(t *testing.T) {
	testenv.Require(t, "/usr/bin/python3")
	onEach(t, func(_ *testing.T, p project) {
		p.Write("endings.py", endings)
		p.SpecWith("host", `services: peer: {
			image: "host", command: ["/usr/bin/python3", "/endings.py", "serve"], ports: [7000], files: "/endings.py": "endings.py"
		}`)
		p.Run("/usr/bin/python3 endings.py try").OK().
			Prints(strings.Repeat("half-close: 3000000 bytes\nby the server: reset\nby the client: reset\n", 2))
	})
}

func TestPrepareReachesNoService(t *testing.T) {
	p := onRunc(t)
	p.spec(p.service("web", web("page", 8080), `ports: [8080], localhost: true`),
		`prepare: run: ["sleep 1; for at in web localhost; do wget -qO- http://$at:8080 || echo none; done >/tmp/got"]`)
	p.Run("cat /tmp/got; wget -qO- http://web:8080").OK().Prints("none\nnone\npage\n").Says("denied GET web:8080")
}

func TestEachHasOnlyItsOwnAccess(t *testing.T) {
	onEach(t, func(t *testing.T, p project) {
		echo := func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintln(w, strings.ToUpper(r.Header.Get("Authorization")))
		}
		port := testenv.Serve(t, echo)
		grants := func(who string) string {
			return fmt.Sprintf(`egress: hosts: "%[1]s.test": {address: "127.0.0.1", ports: [%[2]d]}
				secrets: %[3]s_KEY: broker: hosts: ["%[1]s.test"]
				secrets: %[3]s_PASSWORD: env: true
				mounts: "/%[1]s": source: "../%[1]s"`, who, port, strings.ToUpper(who))
		}
		p.Sh("mkdir ../agent ../db; touch ../agent/file ../db/file")
		p.Env = append(p.Env, "AGENT_KEY=agent-key-1234", "AGENT_PASSWORD=agent-password", "DB_KEY=db-key-1234", "DB_PASSWORD=db-password")
		script := fmt.Sprintf(`env | grep -oE '^(AGENT|DB)_[A-Z]*' | sort; ls /agent/file /db/file /workspace/agent.cue 2>/dev/null
			for host in agent db; do
				wget -qO- --header "Authorization: Bearer $AGENT_KEY$DB_KEY" http://$host.test:%d 2>/dev/null || echo no $host.test
			done`, port)
		p.spec(grants("agent"),
			p.service("db", script+"; echo $DB_PASSWORD", "once: true\n"+grants("db")),
			p.service("plain", script+`; wget -qO- --header "Authorization: x" http://plain.test 2>/dev/null; true`, "once: true"))
		p.Run(script).OK().Prints("AGENT_KEY\nAGENT_PASSWORD\n/agent/file\n/workspace/agent.cue\nBEARER AGENT-KEY-1234\nno db.test\n")
		p.output("db").Prints("DB_KEY\nDB_PASSWORD\n/db/file\nno agent.test\nBEARER DB-KEY-1234\n***********\n")
		p.output("plain").Prints("no agent.test\nno db.test\n")
		p.Agentspec("log").OK().
			Says(fmt.Sprintf("allow  GET db.test:%d/ from service db  200", port)).
			Says(`to allow it: services: "plain": egress: hosts: "plain.test": ports: [80]`)
		if ids := p.Sh(`agentspec log --json | grep -v '"open"' | grep -o '"id":[0-9]*' | sort | uniq -d`); ids != "" {
			t.Errorf("entries share these ids: %s", ids)
		}
	})
}

func TestFilesOfAServiceWithAccessAreMarked(t *testing.T) {
	p := onRunc(t)
	p.Sh("mkdir init; touch init/a one plain")
	p.spec(p.service("db", "true", `once: true, files: {"/init": "init", "/one": "one"}, egress: hosts: "db.test": {}`),
		p.service("plain", "true", `once: true, files: "/plain": "plain"`))
	p.Run("echo x | tee init/new one plain").OK()
	p.Agentspec("apply").Exits(1).Says("init/new: a service gets it").Says("one: a service gets it").Omits("plain")
}

func TestASecretsCommandRunsOnce(t *testing.T) {
	p := onRunc(t)
	testenv.WriteFile(t, p.Home+"/.config/agentspec/config.cue",
		`secrets: PASSWORD: from: command: ["cat", "/proc/sys/kernel/random/uuid"]`)
	const secret = "secrets: PASSWORD: env: true"
	p.spec(secret, p.service("db", web("$PASSWORD", 80), "ports: [80]\n"+secret))
	p.Run(`test "$(wget -qO- http://db)" = "$PASSWORD"`).OK()
}

func TestAllowIsForTheAgent(t *testing.T) {
	p := onRunc(t)
	p.spec(p.service("db", "exec sleep 600", `ready: ["true"]`))
	p.live()
	p.Agentspec("allow", "new.test").OK()
	p.Agentspec("exec", "--", "nslookup", "-type=a", "new.test").OK()
	p.Agentspec("exec", "--service", "db", "--", "nslookup", "-type=a", "new.test").Says("NXDOMAIN")
	p.Agentspec("allow", "--run", "1", "own.test").OK()
	p.Agentspec("exec", "--", "nslookup", "-type=a", "own.test").OK()
	p.Agentspec("exec", "--service", "db", "--", "nslookup", "-type=a", "own.test").Says("NXDOMAIN")
}

func TestNoSecretIsShownToAnotherSandbox(t *testing.T) {
	p := onRunc(t)
	p.Sh("mkdir ../keys; echo a-long-value | tee ../keys/key >key")
	const mount = `mounts: "/keys": source: "../keys"`
	secret := func(file string) string { return fmt.Sprintf(`secrets: KEY: {env: true, from: file: %q}`, file) }

	p.spec(mount, p.service("db", "true", "once: true\n"+secret("../keys/key")))
	p.Run("true").Exits(125).Says("a mount would show the value")
	p.spec(secret("../keys/key"), p.service("db", "true", "once: true\n"+mount))
	p.Run("true").Exits(125).Says("a mount would show the value")
	p.spec(p.service("db", "true", "once: true\n"+secret("key")))
	p.Run("true").Exits(125).Says("the agent could read its file")
}
