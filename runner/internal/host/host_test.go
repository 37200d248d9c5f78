package host

import (
	"testing"

	"github.com/agentspec/agentspec/internal/testenv"
	"github.com/agentspec/agentspec/targets/artifact"
)

func TestCgroupsVersion2(t *testing.T) {
	root := t.TempDir()
	testenv.WriteFile(t, root+"/cgroup.controllers", "cpuset memory pids\n")
	testenv.WriteFile(t, root+"/system.slice/memory.swap.max", "max\n")
	for uid, want := range map[int]artifact.Cgroups{0: {Memory: true, Pids: true, Swap: true}, 1000: {Swap: true}} {
		if got := Cgroups(root, uid); got != want {
			t.Errorf("user %d: got %+v, want %+v", uid, got, want)
		}
	}
}
