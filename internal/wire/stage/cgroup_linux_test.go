package stage

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestOnlyTheSandboxsCgroupsAreRemoved(t *testing.T) {
	root := t.TempDir()
	stays := map[string]bool{"cpu/agentspec-a": false, "memory/user/agentspec-a": false, "memory/user/agentspec-a/inner": false, "cpu/agentspec-ab": true, "memory/user": true}
	for dir := range stays {
		testenv.Check(t, os.MkdirAll(filepath.Join(root, dir), 0o755))
	}
	testenv.Check(t, removeCgroups(root, "agentspec-a"))
	for dir, want := range stays {
		if _, err := os.Stat(filepath.Join(root, dir)); (err == nil) != want {
			t.Errorf("%s: want it to stay: %v; got %v", dir, want, err)
		}
	}
}
