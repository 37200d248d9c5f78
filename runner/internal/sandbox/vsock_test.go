package sandbox

import (
	"bufio"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestVsockHandshake(t *testing.T) {
	dir := filepath.Join(t.TempDir(), strings.Repeat("long", 40))
	testenv.Check(t, os.Mkdir(dir, 0o700))
	t.Chdir(dir)
	listener, err := net.Listen("unix", "vsock")
	testenv.Check(t, err)
	defer listener.Close()
	ended := make(chan struct{})
	go func() {
		for _, answer := range []string{"", "", "OK 1073741824\nfrom the guest", "NO\n"} {
			conn, _ := listener.Accept()
			if line, _ := bufio.NewReader(conn).ReadString('\n'); line == "CONNECT 52\n" {
				_, _ = io.WriteString(conn, answer)
			}
			conn.Close()
		}
		listener.Close()
		close(ended)
	}()
	conn, err := dialVsock(t.Context(), dir+"/vsock", 52, ended)
	testenv.Check(t, err)
	if rest, _ := io.ReadAll(conn); string(rest) != "from the guest" {
		t.Errorf("after the handshake came %q", rest)
	}
	for _, want := range []string{`answered with "NO\n"`, "ended before"} {
		if _, err := dialVsock(t.Context(), dir+"/vsock", 52, ended); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		<-ended
	}
}
