package changes

import (
	"slices"
	"testing"

	"github.com/agentspec/agentspec/runner/internal/state"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/test/testenv"
)

func TestADroppedCommitStaysWhileAnythingNamesIt(t *testing.T) {
	run := &state.Run{Dir: testenv.TempDir(t)}
	run.Result = "0a"
	run.Syncs = []state.Sync{{Applied: "0b"}}
	testenv.WriteFile(t, run.Path(state.JournalFile), `{"applied": "0c"}`)
	all := state.Checkpoints{Kept: []state.Checkpoint{{Conversation: "0d"}}, Dropped: []store.OID{"0a", "0b", "0c", "0d", "0e"}}
	testenv.Check(t, run.SaveCheckpoints(all))
	got, err := unneeded(run, all)
	if err != nil || !slices.Equal(got, []store.OID{"0e"}) {
		t.Errorf("got %v, %v", got, err)
	}
}
