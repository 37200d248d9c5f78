// Package inside names what is the same in every sandbox. The guest links it, so it imports nothing.
package inside

// Paths and addresses of the sandbox.
const (
	GuestDir     = "/.agentspec"
	Guest        = GuestDir + "/guest"
	CABundle     = GuestDir + "/ca.pem" // the certificates that it trusts
	CAKeyStore   = GuestDir + "/ca.jks" // the same, for Java
	SecretsDir   = "/run/secrets"       // a tmpfs
	ProxyAddress = "127.0.0.1:3128"
)

// CanaryVariable is given to a runtime, and must not reach its sandbox.
const CanaryVariable = "AGENTSPEC_CANARY"

// How a virtual machine and its guest find each other.
const (
	Init       = "/init"           // the guest, in the initial file system
	ModulesDir = "/modules"        // the kernel's drivers, likewise
	SerialPort = "agentspec"       // the name of the virtio-serial port that is the channel
	VsockPort  = 52                // where there is none
	CPUsOption = "agentspec.cpus=" // on the kernel's command line: limits for a cgroup
	PidsOption = "agentspec.pids="
)

// SystemBundles are where Linux distributions and macOS keep the certificates that they trust.
var SystemBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"}
