package seatbelt

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/access/grant"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/text"
)

// Paths are as the kernel sees them, with /etc and /var below /private. All of /System would include the data volume.
var (
	systemPaths = []string{
		"/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/libexec", "/usr/share",
		"/System/Library", "/System/Volumes/Preboot", "/Library/Apple",
		"/private/var/select", "/private/var/db/dyld", "/private/var/db/timezone", "/private/var/db/xcode_select_link",
		"/private/etc/localtime", "/private/etc/hosts", "/private/etc/passwd", "/private/etc/group",
		"/private/etc/protocols", "/private/etc/services", "/private/etc/profile", "/private/etc/bashrc",
		"/private/etc/ssl/cert.pem", "/private/etc/ssl/openssl.cnf",
	}
	// Homebrew's etc and var hold the user's own settings and databases.
	toolPaths = slices.Concat(
		[]string{
			"/Applications/Xcode.app", commandLineTools, "/Library/Frameworks",
			"/Library/Java/JavaVirtualMachines", "/usr/local/go",
		},
		homebrew("/opt/homebrew"), homebrew("/usr/local"))
)

func homebrew(prefix string) (paths []string) {
	const dirs = "bin sbin lib libexec include share opt Cellar Caskroom Frameworks etc/ca-certificates etc/openssl@3"
	for dir := range strings.FieldsSeq(dirs) {
		paths = append(paths, prefix+"/"+dir)
	}
	return paths
}

const processRules = `
;; Processes. Children inherit this profile.
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
;; The default leaves the arguments and variables of other processes readable.
(deny process-info-pidinfo)
(allow process-info-pidinfo (target same-sandbox))
;; These two commands change a file through a descriptor that is open for reading.
(deny system-fcntl (fcntl-command 80) (fcntl-command 110))

;; Facts of the machine, with its addresses (Node asks for them), and no list of processes.
(allow sysctl-read
  (sysctl-name-prefix "hw.")
  (sysctl-name-prefix "machdep.cpu.")
  (sysctl-name-prefix "kern.os")
  (sysctl-name-prefix "net.routetable.")
  (sysctl-name "kern.version")
  (sysctl-name "kern.hostname")
  (sysctl-name "kern.argmax")
  (sysctl-name "kern.maxfilesperproc")
  (sysctl-name "kern.usrstack64")
  (sysctl-name "sysctl.proc_cputype")
  (sysctl-name "vm.loadavg"))
;; Java asks about the processor in this way, which changes nothing.
(allow sysctl-write (sysctl-name "kern.grade_cputype"))

;; Services: names of users, the resolver's settings (Node asks for them), and watching files.
;; Not the keychain, launch services, Apple events, the clipboard, DNS or trustd.
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.FSEvents"))
(allow ipc-posix-sem)

;; Devices, and only those terminals that the sandbox makes itself.
(allow file-read* (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read-metadata (literal "/dev") (literal "/dev/stdin") (literal "/dev/stdout") (literal "/dev/stderr"))
(allow pseudo-tty)
(allow file-read* file-write* file-ioctl
  (literal "/dev/null")
  (literal "/dev/zero")
  (literal "/dev/dtracehelper")
  (literal "/dev/tty")
  (literal "/dev/ptmx")
  (subpath "/dev/fd")
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
`

const codexRules = `
;; agent: Codex stops unless it can read its own preferences. It can read no other program's, and write none.
(allow mach-lookup
  (global-name "com.apple.cfprefsd.daemon")
  (global-name "com.apple.cfprefsd.agent")
  (local-name "com.apple.cfprefsd.agent"))
(allow ipc-posix-shm-read* (ipc-posix-name-prefix "apple.cfprefs."))
(allow user-preference-read (preference-domain "com.openai.codex"))
`

// A profileWriter writes a profile. A spec's text enters it only in a comment, escaped. Paths are parameters.
type profileWriter struct{ strings.Builder }

func (s *profileWriter) comment(format string, args ...any) {
	s.WriteString("\n;; " + text.Escape(fmt.Sprintf(format, args...)) + "\n")
}

func (s *profileWriter) rule(head string, filters ...string) {
	separator := " "
	if len(filters) > 2 {
		separator = "\n  "
	}
	s.WriteString("(" + head + separator + strings.Join(filters, separator) + ")\n")
}

func parameters(filter string, names ...string) (filters []string) {
	for _, name := range names {
		filters = append(filters, fmt.Sprintf("(%s (param %q))", filter, name))
	}
	return filters
}

func subpaths(paths []string) (filters []string) {
	for _, p := range paths {
		filters = append(filters, fmt.Sprintf("(subpath %q)", p))
	}
	return filters
}

// profile relies on the last match winning among rules that spell an operation alike.
// So the denial names each spelling that is allowed before it, and what it must not cover comes after.
func profile(run artifact.Run) []byte {
	const (
		read  = "allow file-read* file-map-executable"
		write = "allow file-read* file-write* file-map-executable"
	)
	var s profileWriter
	s.WriteString(";; Written by agentspec build; change the spec, not this file. run.json sets the parameters.\n")
	s.WriteString("(version 1)\n(deny default)\n" + processRules)
	if run.Agent != nil && run.Agent.Program() == "codex" {
		s.WriteString(codexRules)
	}
	s.comment(`image: "host": the system's programs and libraries.`)
	s.rule("allow file-read*", `(literal "/")`, `(literal "/etc")`, `(literal "/tmp")`, `(literal "/var")`)
	s.rule(read, subpaths(systemPaths)...)
	s.comment(`image: "host": Xcode and Homebrew.`)
	s.rule(read, append(subpaths(toolPaths), parameters("subpath", developerParameter)...)...)
	var ancestors, private []string
	for _, p := range slices.Concat(systemPaths, toolPaths) {
		ancestors = append(ancestors, path.Dir(p))
	}
	for i := range privateParameters {
		private = append(private, privateParameter(i))
	}
	s.comment("Your home, your work tree and agentspec's state, even if they lie within those.")
	s.rule("deny file-read* file-map-executable", parameters("subpath", private...)...)

	own := []string{workspaceParameter, homeParameter, tempParameter, ownParameter}
	s.comment("workspace: the private copy, a home, a temporary directory, and one for the run's certificates.")
	s.rule(write, parameters("subpath", own...)...)
	s.comment("These four themselves stay where they are.")
	s.rule("deny file-write*", parameters("literal", own...)...)
	s.comment("agentspec-guest, which starts the command.")
	s.rule(read, parameters("literal", guestParameter)...)
	granted := append(slices.Clone(own), guestParameter, developerParameter)
	for i, m := range run.Mounts {
		s.comment("%s: %s %q", m.Field, grant.Verb(m.Mode), m.Source)
		allow := read
		if m.Writable() {
			allow = write
		}
		s.rule(allow, parameters("subpath", mountParameter(i))...)
		granted = append(granted, mountParameter(i))
	}
	s.comment("The directories on the way to all of these: that they exist, and not what they hold.")
	ways := parameters("path-ancestors", granted...)
	for _, dir := range slices.Compact(slices.Sorted(slices.Values(ancestors))) {
		ways = append(ways, fmt.Sprintf("(path-ancestors %q) (literal %[1]q)", dir))
	}
	s.rule("allow file-read-metadata", ways...)

	s.comment("egress: the run's proxy, which judges each connection.")
	s.rule("allow network-outbound", parameters("remote ip", proxyParameter)...)
	for i, port := range run.Ports {
		s.comment("ports[%d]: the agent's own server.", i)
		s.rule("allow network-bind network-inbound", fmt.Sprintf(`(local ip "localhost:%d")`, port))
		s.rule("allow network-outbound", fmt.Sprintf(`(remote ip "localhost:%d")`, port))
	}
	s.comment("Sockets between the sandbox's own programs.")
	s.rule("allow system-socket", "(socket-domain AF_UNIX)")
	s.rule("allow network-bind network-inbound network-outbound", parameters("subpath", own...)...)
	return []byte(s.String())
}
