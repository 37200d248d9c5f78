package credentials

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestMain(m *testing.M) { testenv.MainIsolated(m) }

// marker is part of every real credential.
const marker = "TheRealKey0123456789"

// search fails if a file that the sandbox can write, a secret's file, a variable or an argument has the marker.
// Its pattern matches the marker without holding it.
const search = `
! grep -rlsa -D skip 'TheRealKe[y]0123456789' /workspace "$HOME" /tmp /run /etc /.agentspec/*.pem
! cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null | grep -a 'TheRealKe[y]0123456789'
`

// run runs a script that must succeed, and that must neither print a real credential nor leave one in the sandbox or the log.
func run(p *testenv.Project, script string) testenv.Result {
	p.T.Helper()
	result := p.Run("set -e\n" + script + "\nfound=$(set +e;" + search + "); test -z \"$found\" || { echo \"found: $found\"; exit 9; }")
	result.OK().Omits(marker)
	p.Agentspec("log", "--json").Omits(marker)
	return result
}

// newProject returns one that runs the host's programs, and whose user trusts the tests' servers.
func newProject(t *testing.T, runtime string) *testenv.Project {
	p := testenv.NewProject(t, testenv.Named(runtime), "host")
	testenv.WriteFile(t, p.Root+"/ca.pem", testenv.Authority())
	p.Env = append(p.Env, "SSL_CERT_FILE="+p.Root+"/ca.pem")
	return p
}

// onRuntimes runs a test on runc, and on gVisor. Unless the slow tests are wanted, each user takes one of the two.
func onRuntimes(t *testing.T, test func(*testing.T, *testenv.Project)) {
	t.Parallel()
	for _, runtime := range []string{"runc", "gvisor"} {
		if testenv.Halves() && (runtime == "gvisor") != (os.Geteuid() == 0) {
			continue
		}
		t.Run(runtime, func(t *testing.T) { test(t, newProject(t, runtime)) })
	}
}

var lastAddress atomic.Int32

// serve starts a server with TLS on port 443 of a loopback address of its own, and returns that address.
func serve(t *testing.T, handler http.HandlerFunc) string {
	address := fmt.Sprint("127.0.1.", lastAddress.Add(1))
	listener, err := net.Listen("tcp", address+":443")
	testenv.Check(t, err)
	testenv.ServeTLSOn(t, listener, handler)
	return address
}

// locate returns the lines of a spec that say where some hosts are, and allow nothing of use.
func locate(address string, hosts ...string) (lines string) {
	for _, host := range hosts {
		lines += fmt.Sprintf("egress: hosts: %q: {address: %q, requests: [\"GET /never\"]}\n", host, address)
	}
	return lines
}

func TestTheSearchFindsACredentialThatIsHandedOver(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"{}", "env: true"} {
		p := newProject(t, "runc")
		p.Env = append(p.Env, "KEY="+marker)
		p.Spec("secrets: KEY: " + how)
		p.Run("found=$(" + search + `); test -n "$found"`).OK()
	}
}
