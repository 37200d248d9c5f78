package faults

import (
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestStateAndMountsOnANoexecFileSystem(t *testing.T) {
	t.Parallel()
	p := testenv.NewProject(t, testenv.Named("runc"), "host")
	p.Spec(`mounts: "/m": {source: "../disk/data", mode: "rw"}`)
	p.Start(p.Command("unshare", "-Urm", "sh", "-ec", `mkdir ../disk; mount -t tmpfs -o size=64m,noexec,nosuid,nodev tmpfs ../disk
		mkdir ../disk/data; echo data >../disk/data/file; export AGENTSPEC_HOME=$(realpath ../disk)/home
		for kind in copy overlay; do AGENTSPEC_WORKSPACES=$kind agentspec run --trust --target runc -- cat /m/file; done`,
	)).Wait().OK().Prints("data\ndata\n").Says("mounted noexec")
}

// A repository that came with a container's image lies in the lower layer of an overlay.
func TestARepositoryInAnOverlayKeepsItsRuns(t *testing.T) {
	t.Parallel()
	p := testenv.NewProject(t, testenv.Named("runc"), "host")
	p.Start(p.Command("unshare", "-Urm", "sh", "-ec", `cd ..; mkdir lower layers merged; mv repo lower
		mount -t tmpfs -o size=16m tmpfs layers; mkdir layers/upper layers/work
		mount -t overlay -o lowerdir=lower,upperdir=layers/upper,workdir=layers/work,userxattr overlay merged; cd merged/repo
		agentspec run --target runc -- touch made; touch mine; git add -A; agentspec diff --name-only`,
	)).Wait().OK().Prints("made\n")
}
