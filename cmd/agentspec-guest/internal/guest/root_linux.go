package guest

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/cmd/agentspec-guest/internal/sudo"
	"github.com/agentspec/agentspec/internal/wire/channel"
)

// rootCapabilities are all that root keeps in a live run. They reach only the files and processes of the sandbox's one user.
const rootCapabilities = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID |
	1<<unix.CAP_KILL | 1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID

// otherNamespaces are those besides the user's. Each takes a capability that root lacks, but not on every gVisor.
const otherNamespaces = unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC |
	unix.CLONE_NEWPID | unix.CLONE_NEWNET

// adaptToRoot gives a process of the agent's sandbox the variables that it needs to find sudo, or to be root.
func (g *guest) adaptToRoot(p *channel.Process) {
	if g.sudo.needsPath.Load() {
		p.Env = sudo.SetVariable(p.Env, "PATH="+sudoDir+":"+sudo.Variable(p.Env, "PATH"))
	}
	if p.AsRoot && p.Beside && p.Service == nil {
		g.admitRoot()
		p.Env = sudo.RootEnviron(p.Env)
	}
}

// admitRoot comes before each process of root's in a live run.
func (g *guest) admitRoot() {
	_ = os.MkdirAll(sudo.RootHome, 0o700) // Few commands need it.
	g.rootWatch.begin()
}

// confineLiveRoot is [confine] for sudo and exec --root. Unlike setup's root, this one has mounts of the host and is at
// the agent's command. So it is refused all that the command is, and has no capability to mount or to make a namespace.
func confineLiveRoot(p channel.Process) error {
	for c := uintptr(0); unix.Prctl(unix.PR_CAPBSET_READ, c, 0, 0, 0) == nil; c++ {
		if rootCapabilities>>c&1 != 0 {
			continue
		}
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, c, 0, 0, 0); err != nil {
			return fmt.Errorf("cannot give up privileges: %w", err)
		}
	}
	kept := [2]unix.CapUserData{{Effective: rootCapabilities, Permitted: rootCapabilities}}
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &kept[0]); err != nil {
		return fmt.Errorf("cannot give up privileges: %w", err)
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	// A package with a set-user-id file would fail to install, so such a change of mode succeeds and does nothing.
	var ignored []rule
	refused := []refusal{{unix.SYS_CLONE, 0, otherNamespaces}, {unix.SYS_UNSHARE, 0, otherNamespaces}}
	for _, r := range refusals {
		if slices.Contains(modeChanges, r.syscall) {
			ignored = append(ignored, rule{r.syscall, hasBits(r.argument, r.bits), returnZero})
		} else {
			refused = append(refused, r)
		}
	}
	if err := addFilter(ignored); err != nil {
		return err
	}
	if err := restrictSyscalls(refused, pretended); err != nil {
		return err
	}
	return limitProcesses(p)
}

var modeChanges = append([]uint32{unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2}, legacyModeChanges...)
