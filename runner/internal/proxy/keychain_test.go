package proxy

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// The script stands in for macOS's program.
func TestOnlyTrustedCertificatesOfTheKeychainAreRoots(t *testing.T) {
	dir := t.TempDir()
	made := map[string][]byte{}
	for _, name := range []string{"apple", "company", "untrusted"} {
		public, private, err := ed25519.GenerateKey(nil)
		testenv.Check(t, err)
		made[name], err = x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
		testenv.Check(t, err)
		testenv.WriteFile(t, filepath.Join(dir, name), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: made[name]})))
	}
	security := filepath.Join(dir, "security")
	testenv.Check(t, os.WriteFile(security, []byte(`#!/bin/sh
cd `+dir+`
case "$1 $4" in
"find-certificate /System/"*) cat apple ;;
"find-certificate /Library/"*) cat untrusted company ;;
*) cmp -s "$3" company ;;
esac
`), 0o755))
	if got := keychainRoots(security); !slices.EqualFunc(got, [][]byte{made["apple"], made["company"]}, bytes.Equal) {
		t.Errorf("got %d roots, or other ones", len(got))
	}
}
