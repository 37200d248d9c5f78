// Package inside names what is the same in every sandbox. The guest links it, so it imports nothing.
package inside

// Paths and addresses of the sandbox.
const (
	GuestDir     = "/.agentspec"
	CABundle     = GuestDir + "/ca.pem" // the certificates that it trusts
	CAKeyStore   = GuestDir + "/ca.jks" // the same, for Java
	SecretsDir   = "/run/secrets"       // a tmpfs
	ProxyAddress = "127.0.0.1:3128"
)

// SystemBundles are where Linux distributions and macOS keep the certificates that they trust.
var SystemBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"}
