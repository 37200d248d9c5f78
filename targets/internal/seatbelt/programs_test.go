package seatbelt

import (
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
)

// want checks attempts, each an operation and its object.
func (m model) want(allowed bool, who string, attempts ...string) {
	m.t.Helper()
	for _, a := range attempts {
		operation, object, _ := strings.Cut(a, " ")
		if m.allows(attempt{operation: operation, object: object}) != allowed {
			m.t.Errorf("%s: %s: allowed is %v", who, a, !allowed)
		}
	}
}

func TestWhatProgramsNeed(t *testing.T) {
	m, _ := modelOf(t, home+"/app", nil)
	temp := m.parameters[tempParameter]
	m.want(true, "Claude Code", "file-write-create "+temp+"/claude-501", "network-bind "+temp+"/claude-501/a.sock", "file-read-metadata /private/tmp")
	m.want(true, "Node's os.networkInterfaces", "sysctl-read net.routetable.0.0.3.0")
	m.want(true, "Java", "sysctl-write kern.grade_cputype")
	m.want(true, "bash -l", "file-read-data /private/etc/profile")
	m.want(true, "clang", "file-write-create "+m.env["CLANG_MODULE_CACHE_PATH"], "file-read-data "+m.env["SDKROOT"]+"/usr/include/stdio.h")
	m.want(false, "anything", "file-read-data /private/tmp", "file-read-data /private/tmp/as-0000000000/x", "file-write-create /private/tmp/claude-501",
		"file-write-unlink "+temp, "sysctl-write kern.hostname", "mach-lookup com.apple.cfprefsd.agent")
	if socket := temp + "/pymp-abcdefgh/listener-abcdefgh"; len(socket) > 64 {
		t.Errorf("%s leaves little of 104 bytes", socket)
	}
	if m.env["PIP_USE_DEPRECATED"] != "legacy-certs" || m.env["GODEBUG"] != "x509sslcertoverrideplatform=1" {
		t.Errorf("pip or Go would ask trustd: %v", m.env)
	}
}

func TestCodexReadsOnlyItsOwnPreferences(t *testing.T) {
	codex := &plan.Agent{Commands: plan.AgentCommands{Interactive: []string{"codex"}}}
	m, _ := modelOn(t, aMac(home+"/app"), artifact.Run{Agent: codex})
	m.want(true, "Codex", "mach-lookup com.apple.cfprefsd.daemon", "mach-lookup com.apple.cfprefsd.agent",
		"ipc-posix-shm-read-data apple.cfprefs.501v1", "user-preference-read com.openai.codex")
	m.want(false, "Codex", "user-preference-read com.apple.Terminal", "user-preference-write com.openai.codex",
		"ipc-posix-shm-write-data apple.cfprefs.501v1", "ipc-posix-shm-read-data other")
}

func TestCompilersFindTheSelectedXcode(t *testing.T) {
	const beta = "/Applications/Xcode-beta.app"
	for selected, sdk := range map[string]string{
		beta + "/Contents/Developer":                     beta + "/Contents/Developer/Platforms/MacOSX.platform/Developer/SDKs/MacOSX.sdk",
		commandLineTools:                                 commandLineTools + "/SDKs/MacOSX.sdk",
		home + "/Downloads/Xcode.app/Contents/Developer": commandLineTools + "/SDKs/MacOSX.sdk",
		"/": commandLineTools + "/SDKs/MacOSX.sdk",
	} {
		h := aMac(home + "/app")
		h.Paths = map[string]string{developerDirs[1]: selected}
		m, _ := modelOn(t, h, artifact.Run{})
		if m.env["SDKROOT"] != sdk || !strings.Contains(m.env["PATH"], ":"+m.env["DEVELOPER_DIR"]+"/usr/bin:") {
			t.Errorf("%s: %v", selected, m.env)
		}
		m.want(true, selected, "file-read-data "+sdk+"/usr/include/stdio.h", "file-map-executable "+m.env["DEVELOPER_DIR"]+"/usr/bin/git")
		m.want(strings.HasPrefix(selected, beta), selected, "file-map-executable "+beta+"/Contents/SharedFrameworks/x")
		m.want(false, selected, "file-read-data "+home+"/Downloads/Xcode.app/Contents/Info.plist", "file-read-data /Library/Keychains/System.keychain")
	}
}
