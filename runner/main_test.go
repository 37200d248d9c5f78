package runner_test

import (
	"log"
	"os"
	"path/filepath"
	"testing"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/targets"
	"github.com/agentspec/agentspec/test/testenv"
)

func TestMain(m *testing.M) {
	testenv.SkipExamplesWithout("runc", "^Example(Runner_Start)?$")
	testenv.Main(m)
}

// scratch makes a workspace with one file, and a directory for the state, for an example.
func scratch() (workspace, root string, remove func()) {
	dir, err := os.MkdirTemp("", "agentspec-example-")
	check(err)
	workspace = filepath.Join(dir, "project")
	check(os.Mkdir(workspace, 0o700))
	check(os.WriteFile(filepath.Join(workspace, "greeting"), []byte("hello\n"), 0o644))
	check(os.Setenv("AGENTSPEC_GUEST", filepath.Join(testenv.Bin(), "agentspec-guest")))
	return workspace, filepath.Join(dir, "state"), func() { check(fsutil.RemoveAll(dir)) }
}

// hostArtifact returns a sandbox of the host's own programs that has been granted nothing.
func hostArtifact() *targets.Artifact {
	target, err := targets.Lookup("runc")
	check(err)
	a, err := targets.Lower(&plan.Plan{Image: plan.Image{Kind: plan.HostImage}, Source: diag.NewSource("agent.cue", "")}, target)
	check(err)
	return a
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
