package conformance

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// The scripts spell the value with a bracket, so that they do not hold it themselves.
const value, valuePattern = "s3cr3t-Value-0123", "s3cr3t-Valu[e]"

// onHost lists what holds the value outside the sandbox: files, and argument lists.
func (s sandbox) onHost() string {
	return s.Sh(`grep -rl ` + valuePattern + ` ` + s.Root + ` /proc/[0-9]*/cmdline 2>/dev/null || true`)
}

func secretsHandedOver(t *testing.T, s sandbox) {
	s.Env = append(s.Env, "AS_FILE="+value, "ON_HOST="+value)
	s.Spec(`secrets: {AS_FILE: {}, AS_VARIABLE: {from: env: "ON_HOST", env: true}, ELSEWHERE: {from: env: "ON_HOST", file: "~/.config/token"}}`)
	s.Agentspec("build", "--target", string(s.Runtime.Target)).OK()
	cmd := s.RunCommand(`echo $AS_FILE$ON_HOST $(cat /run/secrets/AS_FILE) $AS_VARIABLE $(cat ~/.config/token) $(awk '$2 == "/run/secrets" {print $3}' /proc/mounts)
		wget -qO- http://$AS_VARIABLE.test/$AS_VARIABLE; echo ready; cat`)
	stdin, _ := cmd.StdinPipe()
	run := s.Start(cmd)
	run.Await("ready")
	during := s.onHost()
	stdin.Close()
	run.Wait().OK().Prints(fmt.Sprintf("%[1]s %[1]s %[1]s tmpfs\nready\n", value))
	if found := during + s.onHost(); found != "" {
		t.Errorf("the value is in %s", found)
	}
	s.Agentspec("log").OK().Says("GET *****************.test:80/*****************")

	s.Run(`echo "key=$AS_VARIABLE" >plain; echo "key=$AS_VARIABLE" | base64 >encoded; echo clean >clean`).OK()
	s.Agentspec("diff").OK().Says("# needs --allow: plain: it holds the value of the secret").Says("encoded: it holds").Omits("clean: it holds")
	s.Agentspec("apply").Exits(1).Says("plain: it holds").Omits(value)
}

func secretsBrokered(t *testing.T, s sandbox) {
	port := testenv.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, r.Header.Get("Authorization") == "Bearer "+value, r.Header.Get("Authorization"))
	})
	s.Env = append(s.Env, "TOKEN="+value)
	s.Spec(pinned("api.test", port, "") + pinned("other.test", port, "") + `secrets: TOKEN: broker: hosts: ["api.test"]`)
	s.Run(fmt.Sprintf(`get() { wget -Y $1 -qO- --header "Authorization: Bearer $TOKEN" http://$2:%d/ | sed s/$TOKEN/PLACEHOLDER/; }
		get on api.test; get off api.test; get on other.test
		grep -rl %s /proc/[0-9]*/environ /etc /home /tmp /run /workspace /.agentspec/ca.pem`, port, valuePattern),
	).Prints("true Bearer *****************\ntrue Bearer *****************\nfalse Bearer PLACEHOLDER\n")
	s.Agentspec("log").OK().Says("with TOKEN")
	if found := s.onHost(); found != "" {
		t.Errorf("the value is in %s", found)
	}
}
