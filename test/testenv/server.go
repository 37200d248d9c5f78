package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"
)

// Serve starts a web server on loopback for as long as the test lasts, and returns its port.
func Serve(t testing.TB, handler http.HandlerFunc) int {
	server := httptest.NewServer(handler)
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	return server.Listener.Addr().(*net.TCPAddr).Port
}

// ServeTLS is [Serve] with HTTP/2, and a certificate from [Authority] for whatever name is asked.
func ServeTLS(t testing.TB, handler http.HandlerFunc) int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Check(t, err)
	return ServeTLSOn(t, listener, handler)
}

// ServeTLSOn is [ServeTLS] on a listener of the caller's.
func ServeTLSOn(t testing.TB, listener net.Listener, handler http.HandlerFunc) int {
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler, ReadHeaderTimeout: patience}}
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.Config.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateNew { // keeps the kernel's memory small when thousands stall
			_ = conn.(*tls.Conn).NetConn().(*net.TCPConn).SetWriteBuffer(64 << 10)
		}
	}
	server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		ca := authority()
		leaf := &x509.Certificate{Subject: pkix.Name{CommonName: "test server"}, DNSNames: []string{hello.ServerName}, NotAfter: ca.Leaf.NotAfter}
		key := ca.PrivateKey.(*ecdsa.PrivateKey)
		der, err := x509.CreateCertificate(rand.Reader, leaf, ca.Leaf, &key.PublicKey, key)
		return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
	}}
	server.StartTLS()
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	return server.Listener.Addr().(*net.TCPAddr).Port
}

var authority = sync.OnceValue(func() tls.Certificate {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority"}, NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der, _ := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	leaf, _ := x509.ParseCertificate(der)
	return tls.Certificate{PrivateKey: key, Leaf: leaf}
})

// Authority returns, in PEM, the certificate that stands for a company's own.
func Authority() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority().Leaf.Raw}))
}

// ServeTCP starts a server on loopback that passes each connection to handle, and returns its port.
func ServeTCP(t testing.TB, handle func(*net.TCPConn)) int {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	Check(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			go handle(conn)
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port
}

// FreePort returns a port of loopback that is not in use, for a server that cannot be handed a listener.
func FreePort(t testing.TB) int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Check(t, err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}
