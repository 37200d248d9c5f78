package proxy

import (
	"bytes"
	"crypto/sha1"
	"encoding/binary"
	"encoding/pem"
	"os"
	"strconv"

	"github.com/agentspec/agentspec/internal/inside"
)

// certificates returns the certificates in PEM text, and nothing else that it may hold.
func certificates(data []byte) (list [][]byte) {
	for {
		var block *pem.Block
		if block, data = pem.Decode(data); block == nil {
			return list
		}
		if block.Type == "CERTIFICATE" {
			list = append(list, block.Bytes)
		}
	}
}

// HostRoots returns, in PEM, the certificates that this host trusts: the system's,
// and those that the usual variables add. Behind a proxy that opens TLS, the sandbox needs them too.
func HostRoots(getenv func(string) string) []byte {
	var files []string
	for _, bundle := range inside.SystemBundles {
		if _, err := os.Stat(bundle); err == nil {
			files = append(files, bundle)
			break
		}
	}
	for _, variable := range []string{"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"} {
		files = append(files, getenv(variable))
	}
	var roots bytes.Buffer
	seen := map[string]bool{"": true}
	for _, file := range files {
		if seen[file] {
			continue
		}
		seen[file] = true
		data, _ := os.ReadFile(file) // as for other tools, one that is missing adds nothing
		for _, der := range certificates(data) {
			if !seen[string(der)] {
				seen[string(der)] = true
				_ = pem.Encode(&roots, &pem.Block{Type: "CERTIFICATE", Bytes: der})
			}
		}
	}
	return roots.Bytes()
}

// KeyStore returns the certificates as a Java key store (JKS, version 2), with Java's usual password.
func KeyStore(roots []byte) []byte {
	const magic, version, trustedCertificate = 0xfeedfeed, 2, 2
	order, list := binary.BigEndian, certificates(roots)
	text := func(b []byte, s string) []byte { return append(order.AppendUint16(b, uint16(len(s))), s...) }
	store := order.AppendUint32(order.AppendUint32(order.AppendUint32(nil, magic), version), uint32(len(list)))
	for i, der := range list {
		store = text(order.AppendUint32(store, trustedCertificate), strconv.Itoa(i))
		store = text(order.AppendUint64(store, 0), "X.509")
		store = append(order.AppendUint32(store, uint32(len(der))), der...)
	}
	sum := sha1.New()
	for _, c := range "changeit" {
		sum.Write(order.AppendUint16(nil, uint16(c)))
	}
	sum.Write([]byte("Mighty Aphrodite")) // the format's fixed salt
	sum.Write(store)
	return sum.Sum(store)
}
