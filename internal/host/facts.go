package host

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/lazy"
	"github.com/agentspec/agentspec/internal/base/program"
)

// Stamp returns a text that differs after a restart of the machine, for another user, and once one of the programs has changed.
func Stamp(programs ...string) string {
	stamp := fmt.Sprintln(fsutil.BootID(), os.Geteuid())
	for _, path := range programs {
		if info, err := os.Stat(path); err == nil {
			stamp += fmt.Sprintln(path, info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamp
}

var systemName = lazy.Regexp(`(?m)^PRETTY_NAME="?([^"\n]*)`)

// Facts returns a line for each fact of this machine on which sandboxes depend.
func (m Machine) Facts(ctx context.Context) []string {
	var kernel unix.Utsname
	_ = unix.Uname(&kernel)
	system := runtime.GOOS
	if name := systemName().FindStringSubmatch(m.read("/etc/os-release")); name != nil {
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

const place = "<place>"

// places matches what a report could give away besides the names of the user and the machine.
var places = lazy.Regexp(strings.Join([]string{
	`\b[a-z][a-z0-9+]*://[^\s"']+`,                      // a URL
	`[\w.+-]+@[\w.-]+`,                                  // a login at a host
	`\b(?:[\w-]+\.)+[a-zA-Z][\w-]*:\d+\b`,               // a host with a port
	`\b(?:machine|host|server) [\w-]+(?:\.[\w-]+)+`,     // a host in a sentence
	`\b(?:lookup|hostname) [\w.-]+`,                     // a name that did not resolve
	`\bvalid for (?:[\w.*-]+, )+not [\w.-]+`,            // a certificate's names
	`\b(?:context|cluster|namespace|[Uu]ser) "[^"\n]*"`, // kubectl's names
	`\barn:aws[^\s"']+`,                                 // a cloud's account
}, "|"))

// addresses matches what may be an IP address. It takes in any suffix of a version, as in WSL's kernel 5.15.167.4-microsoft.
var addresses = lazy.Regexp(`\b\d{1,3}(?:\.\d{1,3}){3}\b(?:-[a-zA-Z])?|(?:[0-9a-fA-F]{0,4}:){2,7}[0-9a-fA-F]{1,4}\b`)

// Redact takes out of a report what would tell who the user is, and where they work.
func Redact(report string) string {
	machine, _ := os.Hostname() // A name that is unknown here is not in the report.
	users := []string{os.Getenv("USER")}
	if u, err := user.Current(); err == nil {
		users = append(users, u.Username)
	}
	return maskNames(maskHome(maskPlaces(report)), machine, users)
}

func maskPlaces(report string) string {
	report = places().ReplaceAllString(report, place)
	return addresses().ReplaceAllStringFunc(report, func(found string) string {
		if _, err := netip.ParseAddr(found); err != nil {
			return found
		}
		return place
	})
}

func maskHome(report string) string {
	home, err := os.UserHomeDir()
	home = filepath.Clean(home)
	if err != nil || filepath.Dir(home) == home {
		return report
	}
	for _, path := range []string{fsutil.RealPath(home), home} {
		report = regexp.MustCompile(regexp.QuoteMeta(path)+`([^\w-]|$)`).ReplaceAllString(report, "~$1")
	}
	return report
}

// maskNames replaces all names in one pass, the longest first, since a machine is often named after its user.
func maskNames(report, machine string, users []string) string {
	short, _, _ := strings.Cut(machine, ".")
	names := slices.DeleteFunc(append([]string{machine, short}, users...), func(name string) bool { return name == "" || name == "root" })
	if len(names) == 0 {
		return report
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for i, name := range names {
		names[i] = regexp.QuoteMeta(name)
	}
	return regexp.MustCompile(`\b(?:`+strings.Join(names, "|")+`)\b`).ReplaceAllStringFunc(report, func(name string) string {
		if slices.Contains(users, name) {
			return "<user>"
		}
		return "<machine>"
	})
}
