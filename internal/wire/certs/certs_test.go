package certs_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/agentspec/agentspec/internal/wire/certs"
)

func TestSQLiteReadsTheNSSDatabase(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("it takes Python's sqlite3")
	}
	public, private, _ := ed25519.GenerateKey(nil)
	for _, count := range []int{1, 300} { // They fill one page, and several.
		var roots []byte
		for i := range count {
			template := &x509.Certificate{Subject: pkix.Name{CommonName: fmt.Sprint("authority ", i)}}
			der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
			if err != nil {
				t.Fatal(err)
			}
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
		}
		path := filepath.Join(t.TempDir(), "cert9.db")
		if err := os.WriteFile(path, certs.NSSDatabase(roots), 0o600); err != nil {
			t.Fatal(err)
		}
		const read = `import sqlite3, sys
ask = sqlite3.connect(sys.argv[1]).execute
print(*ask("pragma integrity_check").fetchone(), *ask("select count(a11), count(ace536358) from nssPublic").fetchone())`
		got, err := exec.Command("python3", "-c", read, path).CombinedOutput()
		if want := fmt.Sprintln("ok", count, count); err != nil || string(got) != want {
			t.Errorf("SQLite says %q (%v), and not %q", got, err, want)
		}
	}
}
