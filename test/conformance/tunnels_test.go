package conformance

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/agentspec/agentspec/test/testenv"
)

const readsToTheEnd = `import socket, sys
def end(address, request):
    s, got = socket.create_connection(address), b""
    s.sendall(request)
    try:
        while data := s.recv(1 << 16): got += data
        return got, "end"
    except ConnectionResetError:
        return got, "reset"
port, proxy = int(sys.argv[1]), ("127.0.0.1", 3128)
get = b"GET http://cut.test:%d/ HTTP/1.0\r\n\r\n" % port
for address, request in (("cut.test", port), get), (proxy, b"CONNECT cut.test:%d HTTP/1.0\r\n\r\n" % port + get), (proxy, get):
    got, how = end(address, request)
    print(got.endswith(b"half"), how)
`

// A reply without a length is whole only if its connection ends in good order.
func resetsArePassedOn(t *testing.T, s sandbox) {
	s.useHostPrograms("python3")
	port := testenv.ServeTCP(t, func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 4096))
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nhalf")
		_ = conn.SetLinger(0)
		conn.Close()
	})
	s.SpecWith("host", pinned("cut.test", port, ""))
	s.Write("client.py", readsToTheEnd)
	s.Run(fmt.Sprint("python3 client.py ", port)).OK().Prints(strings.Repeat("True reset\n", 3))
}

// The first client has its kernel forget it after a second and not a minute. The second has only stopped sending.
const leavesAndStays = `import socket, sys
gone = socket.create_connection(("quiet.test", int(sys.argv[1])))
gone.setsockopt(socket.IPPROTO_TCP, socket.TCP_LINGER2, 1)
stays = socket.create_connection(("quiet.test", int(sys.argv[1])))
stays.sendall(b"stays")
stays.shutdown(socket.SHUT_WR)
gone.sendall(b"gone")
gone.close()
print(stays.recv(100).decode())
`

func tunnelsEndWithTheirClients(t *testing.T, s sandbox) {
	s.useHostPrograms("python3")
	ended := make(chan bool, 1)
	port := testenv.ServeTCP(t, func(conn *net.TCPConn) {
		if name, _ := io.ReadAll(conn); string(name) == "gone" {
			// A byte would draw a reset from the client at once, so the server looks in the log instead.
			ended <- testenv.Eventually(func() bool {
				time.Sleep(300 * time.Millisecond)
				return len(s.log(t)) > 0
			})
			return
		}
		fmt.Fprint(conn, <-ended)
	})
	s.SpecWith("host", pinned("quiet.test", port, ""))
	s.Write("client.py", leavesAndStays)
	s.Run(fmt.Sprint("python3 client.py ", port)).OK().Prints("true\n")
}
