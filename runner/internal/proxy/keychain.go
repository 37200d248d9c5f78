package proxy

import (
	"context"
	"encoding/pem"
	"os"
	"time"

	"github.com/agentspec/agentspec/internal/base/program"
	"github.com/agentspec/agentspec/internal/wire/certs"
)

const (
	securityProgram = "/usr/bin/security"
	applesRoots     = "/System/Library/Keychains/SystemRootCertificates.keychain"
	systemKeychain  = "/Library/Keychains/System.keychain" // A company's roots are here, among certificates that nobody trusts.

	keychainPatience = 10 * time.Second
)

// keychainRoots returns the certificates that macOS trusts, as its program security lists them.
func keychainRoots(security string) (roots [][]byte) {
	ctx, cancel := context.WithTimeout(context.Background(), keychainPatience)
	defer cancel()
	ask := func(args ...string) ([]byte, error) {
		return program.Context{}.Command(ctx, security, args...).Output()
	}
	list := func(keychain string) [][]byte {
		out, _ := ask("find-certificate", "-a", "-p", keychain) // One that cannot be read adds nothing.
		return certs.Parse(out)
	}
	roots = list(applesRoots)
	scratch, err := os.CreateTemp("", "agentspec-root-")
	if err != nil {
		return roots
	}
	defer func() { _ = os.Remove(scratch.Name()) }()
	defer scratch.Close()
	for _, der := range list(systemKeychain) {
		if os.WriteFile(scratch.Name(), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600) != nil {
			break
		}
		// The options say that it may be an authority's own, and that nothing is fetched.
		if _, err := ask("verify-cert", "-c", scratch.Name(), "-p", "basic", "-l", "-L", "-q"); err == nil {
			roots = append(roots, der)
		}
	}
	return roots
}
