package main

import (
	"fmt"
	"net/http"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/test/testenv"
)

// loginProject has an agent that succeeds if its server gets the key "s3cret-value".
func loginProject(t *testing.T) *testenv.Project {
	p := testenv.NewProject(t, testenv.Named("runc"), "host")
	port := testenv.ServeTLS(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "s3cret-value" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	testenv.WriteFile(t, p.Home+"/.config/agentspec/config.cue", fmt.Sprintf(`agents: acme: {
		commands: interactive: ["sh", "-c", "curl -fsH \"Authorization: $KEY\" https://acme.test:%d"]
		hosts: "acme.test": {address: "127.0.0.1", ports: [%[1]d]}
		credentials: KEY: {hosts: ["acme.test"], about: "Acme's key"}
	}`, port))
	testenv.WriteFile(t, p.Root+"/ca.pem", testenv.Authority())
	p.Env = append(p.Env, "SSL_CERT_FILE="+p.Root+"/ca.pem")
	return p
}

const runAcme = "agentspec run --trust --target runc --agent acme"

func TestLoginAtATerminalShowsNothing(t *testing.T) {
	p := loginProject(t)
	terminal := p.OnTerminal(p.Command("agentspec", "login", "acme"))
	terminal.Await("Acme's key")
	testenv.Eventually(func() bool {
		state, err := unix.IoctlGetTermios(int(terminal.Slave.Fd()), unix.TCGETS)
		return err == nil && state.Lflag&unix.ECHO == 0
	})
	terminal.Type("s3cret-value\r")
	terminal.Await("stored KEY in the file")
	terminal.Wait().OK().Omits("s3cret")
	p.Sh(runAcme)
}

// The bus and the keyring are the test's own, in its scratch home.
func TestLoginUsesTheKeyring(t *testing.T) {
	testenv.LongOnly(t)
	if testenv.SecondHalf() {
		t.Skip("D-Bus serves no user who has no account")
	}
	testenv.Require(t, "gnome-keyring-daemon")
	p := loginProject(t)
	testenv.WriteFile(t, p.Root+"/bus.conf", `<busconfig><type>session</type><listen>unix:dir=`+p.Root+`</listen>
		<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>`)
	p.Start(p.Command("dbus-run-session", "--config-file", p.Root+"/bus.conf", "--", "sh", "-exc", `
		login() { printf '%s%s' s3cret -value | agentspec login acme 2>&1; }
		login | grep 'in the file' # nothing serves the bus yet
		printf password | gnome-keyring-daemon --foreground --unlock --components=secrets >/dev/null 2>&1 &
		trap "kill $!" EXIT
		until dbus-send --print-reply --dest=org.freedesktop.secrets /org/freedesktop/secrets/collection/login org.freedesktop.DBus.Peer.Ping; do sleep .1; done
		login | grep "in the system's keyring"
		test -z "$(grep -rl s3cret-value "$HOME")"
		`+runAcme+`
		DBUS_SESSION_BUS_ADDRESS= `+runAcme+` 2>&1 | grep 'this session has no keyring'
		agentspec login acme --remove
		`+runAcme+` 2>&1 | grep 'has no credential'`)).Wait().OK()
}
