package host

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/test/testenv"
)

func machine(t *testing.T, files map[string]string) Machine {
	root := t.TempDir()
	for name, content := range files {
		testenv.WriteFile(t, root+name, content+"\n")
	}
	return Machine(root)
}

func TestCgroupsVersion2(t *testing.T) {
	m := machine(t, map[string]string{
		cgroupRoot + "cgroup.controllers": "cpuset cpu memory pids", cgroupRoot + "cgroup.procs": "", cgroupRoot + "system.slice/memory.swap.max": "max",
		cgroupRoot + "user.slice/user-1000.slice/user@1000.service/cgroup.controllers": "memory pids",
		"/run/user/1000/systemd/private":                                               "", "/bin/systemd-run": "",
	})
	testenv.Check(t, os.Chmod(m.path("/bin/systemd-run"), 0o755))
	t.Setenv("PATH", m.path("/bin"))
	t.Setenv("XDG_RUNTIME_DIR", "/run/user/1000")
	for uid, want := range map[int]artifact.Cgroups{0: {CPU: true, Memory: true, Pids: true, Swap: true}, 1000: {Memory: true, Swap: true, Delegated: true}, 1001: {Swap: true}} {
		if got := m.Cgroups(uid); got != want {
			t.Errorf("user %d: got %+v, want %+v", uid, got, want)
		}
	}
	if fix := m.CgroupAdvice(1000); !strings.Contains(fix, "Delegate=cpu") {
		t.Errorf("without the cpu controller: %s", fix)
	}
	t.Setenv("XDG_RUNTIME_DIR", "")
	if got, fix := m.Cgroups(1000), m.CgroupAdvice(1000); got.Memory || !strings.Contains(fix, "loginctl") {
		t.Errorf("without a session: %+v, %s", got, fix)
	}
}

func TestWhatAMachineLacks(t *testing.T) {
	ubuntu := machine(t, map[string]string{"/proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1"})
	for want, err := range map[string]error{"apparmor_restrict_unprivileged_userns=0": ubuntu.AppArmor(), "modprobe kvm": ubuntu.Lacks(artifact.KVM, "")} {
		if a, ok := errors.AsType[*advice.Error](err); !ok || !strings.Contains(a.Hint, want) {
			t.Errorf("got %v, want a hint with %q", err, want)
		}
	}
	other := machine(t, map[string]string{"/dev/kvm": ""})
	testenv.Check(t, errors.Join(other.AppArmor(), other.Lacks(artifact.KVM, "")))
}
