package probe

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestNeighbours(t *testing.T) {
	for _, c := range []struct{ api, resolvers, want string }{
		{"", "nameserver 127.0.0.1\n# nameserver 192.0.2.9", "[]"},
		{"", "search test\nnameserver 192.0.2.9\n", "[{tcp 192.0.2.9:53} {udp 192.0.2.9:53}]"},
		{"192.0.2.1", "", "[{tcp 192.0.2.1:443} {tcp 192.0.2.10:53} {udp 192.0.2.10:53}]"},
		{"2001:db8::7", "", "[{tcp [2001:db8::7]:443}]"},
	} {
		env := map[string]string{apiHost: c.api, apiPort: "443"}
		if got := fmt.Sprint(neighbours(func(name string) string { return env[name] }, c.resolvers)); got != c.want {
			t.Errorf("%q, %q: got %s, want %s", c.api, c.resolvers, got, c.want)
		}
	}
}

func TestBlocked(t *testing.T) {
	two := []neighbour{{"tcp", "a.test:1"}, {"udp", "b.test:53"}}
	none, one := func() error { return nil }, func() error { return errors.New("it has eth0") }
	silent := func(neighbour) bool { return false }
	var tries atomic.Int32
	for name, c := range map[string]struct {
		err  error
		want string
	}{
		"all are silent":               {blocked(two, silent, 0, one), "<nil>"},
		"one answers":                  {blocked(two, func(n neighbour) bool { return n.network == "udp" }, time.Millisecond, one), "it reaches b.test:53"},
		"the filter comes late":        {blocked(two[:1], func(neighbour) bool { return tries.Add(1) == 1 }, 2*time.Second, one), "<nil>"},
		"none to try":                  {blocked(nil, silent, 0, one), "it has eth0, and knows of no neighbour"},
		"none to try and no interface": {blocked(nil, silent, 0, none), "<nil>"},
	} {
		if !strings.Contains(fmt.Sprint(c.err), c.want) {
			t.Errorf("%s: got %v, want %s", name, c.err, c.want)
		}
	}
}

func TestAResolverAnswersOnlyIfItReplies(t *testing.T) {
	server, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		query := make([]byte, 512)
		if n, from, err := server.ReadFrom(query); err == nil {
			_, _ = server.WriteTo(query[:n], from)
		}
	}()
	resolver := neighbour{"udp", server.LocalAddr().String()}
	if !resolver.answers() {
		t.Error("its reply was missed")
	}
	if server.Close(); resolver.answers() {
		t.Error("sending was taken for a reply")
	}
}
