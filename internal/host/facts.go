package host

import (
	"context"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/base/program"
)

// Stamp returns a text that differs after a restart of the machine, for another user, and once one of the programs has changed.
func (m Machine) Stamp(programs ...string) string {
	stamp := fmt.Sprintln(m.read("/proc/sys/kernel/random/boot_id"), os.Geteuid())
	for _, path := range programs {
		if info, err := os.Stat(path); err == nil {
			stamp += fmt.Sprintln(path, info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamp
}

var systemName = regexp.MustCompile(`(?m)^PRETTY_NAME="?([^"\n]*)`)

// Facts returns a line for each fact of this machine on which sandboxes depend.
func (m Machine) Facts(ctx context.Context) []string {
	var kernel unix.Utsname
	_ = unix.Uname(&kernel)
	system := runtime.GOOS
	if name := systemName.FindStringSubmatch(m.read("/etc/os-release")); name != nil {
		system = name[1]
	} else if version, err := program.Ask(ctx, "sw_vers", "-productVersion"); err == nil {
		system = "macOS " + strings.TrimSpace(version)
	}
	git, _ := program.Ask(ctx, "git", "--version")
	facts := []string{
		fmt.Sprintf("system: %s, %s, kernel %s", system, runtime.GOARCH, unix.ByteSliceToString(kernel.Release[:])),
		fmt.Sprintf("root: %v", os.Geteuid() == 0),
		"git: " + strings.TrimSpace(strings.TrimPrefix(git, "git version")),
	}
	if runtime.GOOS != "linux" {
		return facts
	}
	return append(facts,
		fmt.Sprintf("cgroups: v2 %v, %+v", m.exists(cgroupRoot+"cgroup.controllers"), m.Cgroups(os.Geteuid())),
		fmt.Sprintf("AppArmor restricts user namespaces: %v", m.AppArmor() != nil),
		fmt.Sprintf("SELinux enforces: %v", m.read("/sys/fs/selinux/enforce") == "1"))
}

// What a report could give away besides the names of the user and the machine: a URL, a login at a host, a host with a port, an address.
var places = regexp.MustCompile(`\b[a-z][a-z0-9+]*://[^\s"']+|[\w.+-]+@[\w.-]+|\b(?:[\w-]+\.)+[a-zA-Z][\w-]*:\d+\b|` +
	`\b\d{1,3}(?:\.\d{1,3}){3}\b|\[[0-9a-fA-F]*:[0-9a-fA-F:]+\]|\b(?:lookup|machine|host) [\w-]+(?:\.[\w-]+)+`)

// Redact takes out of a report what would tell who the user is, and where they work.
func Redact(report string) string {
	report = places.ReplaceAllString(report, "<place>")
	if home, err := os.UserHomeDir(); err == nil && filepath.Dir(home) != home {
		report = strings.ReplaceAll(report, home, "~")
	}
	names := map[string]string{}
	if name, err := os.Hostname(); err == nil {
		names[name] = "<machine>"
	}
	names[os.Getenv("USER")] = "<user>"
	if u, err := user.Current(); err == nil {
		names[u.Username] = "<user>"
	}
	for name, mask := range names {
		if name != "" && name != "root" {
			report = regexp.MustCompile(`\b`+regexp.QuoteMeta(name)+`\b`).ReplaceAllString(report, mask)
		}
	}
	return report
}
