package proxy

import (
	"bytes"
	"encoding/pem"
	"os"
	"runtime"

	"github.com/agentspec/agentspec/internal/wire/certs"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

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
	var all [][]byte
	seen := map[string]bool{"": true}
	for _, file := range files {
		if !seen[file] {
			seen[file] = true
			data, _ := os.ReadFile(file) // as for other tools, one that is missing adds nothing
			all = append(all, certs.Parse(data)...)
		}
	}
	if runtime.GOOS == "darwin" { // Its bundle is a fixed file, with no root of a company's.
		all = append(all, keychainRoots(securityProgram)...)
	}
	var roots bytes.Buffer
	for _, der := range all {
		if !seen[string(der)] {
			seen[string(der)] = true
			_ = pem.Encode(&roots, &pem.Block{Type: "CERTIFICATE", Bytes: der})
		}
	}
	return roots.Bytes()
}
