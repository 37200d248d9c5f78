package guest

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// encloseService is [guest.enclose] for a process of a service, which it completes with what the image expects.
func (g *guest) encloseService(p *channel.Process, attr *syscall.SysProcAttr) (string, error) {
	p.AsRoot = p.AsRoot && !g.flat
	account := *p
	account.Home = cmp.Or(p.Home, homeOf(p.User))
	if !slices.ContainsFunc(p.Env, func(e string) bool { return strings.HasPrefix(e, "HOME=") }) {
		home := account.Home
		if p.AsRoot {
			home = "/root"
		}
		p.Env = append(p.Env, "HOME="+home)
	}
	name, err := g.enclose(account, attr)
	if err != nil {
		return "", err
	}
	if !p.Again && !isMounted("/etc/hosts", p.Places) {
		addOwnNames(p.Service)
	}
	if p.AsRoot {
		_ = os.MkdirAll("/root", 0o700) // Few entrypoints need it.
		err = installStepDown(p)
	}
	return name, err
}

// homeOf returns the home that the image gives to a user, if that is a place to keep files in.
func homeOf(imageUser string) string {
	key, _, _ := strings.Cut(imageUser, ":")
	row := readTable("/etc/passwd", defaultPasswd).find(key)
	if row == nil || row[2] == "0" || !filepath.IsAbs(row[5]) || os.MkdirAll(row[5], 0o755) != nil {
		return inside.DefaultHome
	}
	return row[5]
}

// addOwnNames lets a server listen on its own name.
func addOwnNames(names []string) {
	// Where the file is a runtime's read-only mount, the names still lead here by way of the runner.
	hosts, err := os.OpenFile("/etc/hosts", os.O_WRONLY|os.O_APPEND, 0)
	if err == nil {
		fmt.Fprintln(hosts, loopback, strings.Join(names, " "))
		hosts.Close()
	}
}

// confineServiceRoot is [confine] for a service's pretend root. Unlike setup's, it may have mounts of the
// host, so it can make no set-user-id file. And it may start a process in a user namespace, as [StepDown] does.
// That gives it no capability that it does not hold already.
func confineServiceRoot(p channel.Process) error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	refused := slices.DeleteFunc(slices.Clone(refusals), func(r refusal) bool {
		return r.syscall == unix.SYS_CLONE && r.bits == unix.CLONE_NEWUSER
	})
	if err := restrictSyscalls(refused, pretended); err != nil {
		return err
	}
	return limitProcesses(p)
}
