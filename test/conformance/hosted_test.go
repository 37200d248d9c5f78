package conformance

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/test/testenv"
)

// hostedPromises are those of a target that maps no paths. They use only what both busybox and macOS have.
var hostedPromises = []promise{
	verifiedHosted, exitStatuses, pipes, closedPipe, signals, terminalSize, terminalRestored, timeLimit, changesComeBack,
	hostedPlaces, hostedEgress, hostedSecrets, hostedLeftovers, portsReachTheHost, resumed, detached, copiedMounts, cachesFollowApply, forked,
}

func verifiedHosted(_ *testing.T, s sandbox) {
	r := s.Agentspec("verify", "--target", string(s.Runtime.Target))
	if s.Runtime.StandIn && s.Runtime.Target == "seatbelt" { // it leaves the network open, and that shows
		r.Exits(1).Says("BROKEN the host's own ports").Says("12 of 13 promises held")
	} else {
		r.OK().Omits("BROKEN")
	}
}

func hostedPlaces(t *testing.T, s sandbox) {
	testenv.WriteFile(t, s.Home+`/da"ta (1)/f`, "data\n")
	s.Env = append(s.Env, "HOST_CANARY=canary")
	const mounts = `mounts: {"~/data": source: "~/da\"ta (1)", "/elsewhere": source: "~/da\"ta (1)"}`
	s.Spec(mounts)
	s.Run("true").Exits(125).Says("agent.cue:2:").Says(`cannot put a mount at "/elsewhere"`)
	s.Spec(mounts + fmt.Sprintf("\noverrides: %s: waive: [\"mounts\"]", s.Runtime.Target))
	s.Run(`cat ~/data/f; (echo x >~/data/f) && echo wrote; cat ` + s.Dir + `/agent.cue; env | grep -i canary
		test "$(pwd -P)" = "$(cd "$AGENTSPEC_WORKSPACE"; pwd -P)" && touch ~/f "$TMPDIR/f" && test -s "$SSL_CERT_FILE"`).OK().Prints("data\n").Says("changed nothing")
}

func hostedEgress(t *testing.T, s sandbox) {
	port := testenv.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, r.Header.Get("Authorization") == value, r.Header.Get("Proxy-Authorization"))
	})
	s.Env = append(s.Env, "TOKEN="+value)
	s.Spec(pinned("api.test", port, "") + `secrets: TOKEN: broker: hosts: ["api.test"]`)
	const get = `get() { if command -v curl >/dev/null; then curl -fsSH "Authorization: $TOKEN" "$1"; else wget -qO- --header "Authorization: $TOKEN" "$1"; fi; }; `
	s.Run(fmt.Sprintf(get+"get http://api.test:%d/; get http://other.test/", port)).Prints("true \n").Says("denied GET other.test:80")
	if s.Runtime.Target == "seatbelt" {
		s.Run(fmt.Sprintf(get+`for login in "" agentspec:wrong@; do (http_proxy=http://$login${http_proxy#*@}; get http://api.test:%d/); done`, port)).Prints("").Says("407")
		// Its loopback is the host's, so the proxy must not take that for the sandbox's own.
		s.Run(fmt.Sprintf(get+"no_proxy= NO_PROXY= get http://127.0.0.1:%d/", port)).Prints("").Says("denied GET 127.0.0.1:")
	}
}

func hostedSecrets(t *testing.T, s sandbox) {
	s.Env = append(s.Env, "KEY="+value)
	s.Spec(`secrets: KEY: {}`)
	s.Run("true").Exits(125).Says("agent.cue:2:").Says("cannot enforce secrets.file").Says("broker it")
	s.Spec(fmt.Sprintf("secrets: KEY: {}\noverrides: %s: waive: [\"secrets.file\"]", s.Runtime.Target))
	s.Run(`cat "$AGENTSPEC_SECRETS/KEY"; touch f`).OK().Prints(value).Says("secrets.file is waived")
	if found := s.onHost(); found != "" {
		t.Errorf("the value is in %s", found)
	}
}

func hostedLeftovers(t *testing.T, s sandbox) {
	// The second has left the command's process group, and holds its output open.
	sleep := fmt.Sprint("sleep 600.", rand.IntN(1e9))
	s.Run(fmt.Sprintf(`%[1]s & if command -v perl >/dev/null; then perl -e 'setpgrp; exec "%[1]s"' & else setsid %[1]s & fi; sleep 0.3; echo done`, sleep)).OK().Prints("done\n")
	if !testenv.Eventually(func() bool { return !strings.Contains(s.Sh("ps -A -o args"), sleep) }) {
		t.Error("a process is left")
	}
}

func portsReachTheHost(t *testing.T, s sandbox) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Check(t, err)
	defer taken.Close()
	port := taken.Addr().(*net.TCPAddr).Port
	s.Spec(fmt.Sprintf("ports: [%d]", port))
	s.Write("index.html", "served\n")
	if s.Runtime.Target == "seatbelt" {
		s.Run("true").Exits(125).Says("is in use")
		taken.Close()
	}
	cmd := s.RunCommand(fmt.Sprintf(`if [ -x /bin/httpd ]; then httpd -f -p 127.0.0.1:%[1]d & else python3 -m http.server -b 127.0.0.1 %[1]d & fi; echo ready; cat`, port))
	stdin, _ := cmd.StdinPipe()
	p := s.Start(cmd)
	p.Await("ready")
	var runs []runner.Info
	testenv.Check(t, json.Unmarshal([]byte(s.Agentspec("ls", "--json").OK().Stdout), &runs))
	at := runs[len(runs)-1].Ports[uint16(port)]
	if !testenv.Eventually(func() bool { return s.Sh(fmt.Sprintf("curl -s http://127.0.0.1:%d/ || true", at)) == "served\n" }) {
		t.Errorf("nothing is served at port %d", at)
	}
	stdin.Close()
	p.Wait().OK()
}
