package channel

import (
	"bytes"
	"crypto/ed25519"
	"io"
	"math/rand/v2"
	"net"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/agentspec/agentspec/test/testenv"
)

// pair returns a Stream, and the bare channel at its other end.
func pair(t *testing.T) (*Stream, ssh.Channel, <-chan *ssh.Request) {
	_, key, _ := ed25519.GenerateKey(nil)
	signer, _ := ssh.NewSignerFromKey(key)
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(signer)
	streams := make(chan *Stream)
	port := testenv.ServeTCP(t, func(conn *net.TCPConn) {
		_, channels, _, _ := ssh.NewServerConn(conn, config)
		ch, requests, _ := (<-channels).Accept()
		streams <- NewStream(ch, requests)
	})
	client, err := ssh.Dial("tcp", (&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port}).String(), &ssh.ClientConfig{HostKeyCallback: ssh.InsecureIgnoreHostKey()})
	testenv.Check(t, err)
	t.Cleanup(func() { client.Close() })
	ch, requests, err := client.OpenChannel(ProxyChannel, nil)
	testenv.Check(t, err)
	return <-streams, ch, requests
}

func TestAStreamCarriesBothWaysAndHalfCloses(t *testing.T) {
	a, ch, requests := pair(t)
	b := NewStream(ch, requests)
	data := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	go func() { _, _ = Copy(b, b); b.Close() }()
	go func() { _, _ = a.Write(data); _ = a.CloseWrite() }()
	if got, err := io.ReadAll(a); err != nil || !bytes.Equal(got, data) {
		t.Errorf("got %d bytes: %v", len(got), err)
	}
	if a.Close(); !testenv.Eventually(func() bool { return sharedInUse.Load() == 0 }) {
		t.Errorf("%d bytes of the shared window were not given back", sharedInUse.Load())
	}
}

func TestAPeerThatIgnoresItsCreditIsCutOff(t *testing.T) {
	for name, side := range map[string]func(ssh.Channel) io.Writer{"data": func(ch ssh.Channel) io.Writer { return ch }, "stderr": func(ch ssh.Channel) io.Writer { return ch.Stderr() }} {
		s, ch, requests := pair(t)
		go ssh.DiscardRequests(requests)
		_, _ = side(ch).Write(make([]byte, 2*firstWindow))
		if !testenv.Eventually(func() (closed bool) { s.update(func() { closed = s.closed }); return closed }) {
			t.Errorf("%s: the stream is still open", name)
		}
	}
}
