package faults

import (
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentspec/agentspec/test/testenv"
)

// A writer is a command that changes the work tree, between two states that it must never mix.
type writer struct {
	args          []string
	status        int
	before, after string // the state of the run
}

func TestMarkersAndUndoKilledAtRandomMoments(t *testing.T) {
	testenv.OnceOnly(t)
	t.Parallel()
	p := testenv.NewProject(t, testenv.Named("runc"), "host")
	v := &victim{p, rand.New(rand.NewPCG(3, 9)), map[string]time.Duration{}, map[string]int{}}
	// In d1 the edits overlap, in d2 they merge, d3 is deleted and d4 is new.
	v.Sh("for d in 1 2 3; do mkdir d$d; for f in $(seq 20); do seq 9 >d$d/f$f; done; done")
	v.Run("sed -i s/1/agent/ d1/* d2/*; mv d3 d4").OK()
	v.Sh("sed -i s/1/user/ d1/*; sed -i s/9/user/ d2/*")
	writers := []writer{
		{[]string{"apply", "--3way"}, 1, "unapplied", "applied"},
		{[]string{"undo"}, 0, "applied", "unapplied"},
	}
	trees := map[string]string{"unapplied": v.checksums()}
	v.Agentspec("apply", "--3way").Exits(1)
	trees["applied"] = v.checksums()
	v.Agentspec("undo").OK()

	// The blows fall from when the journal appears, since nothing is written before.
	hasJournal := func(*testenv.Process) bool {
		journals, _ := filepath.Glob(v.State() + "/workspaces/*/runs/1/journal.json")
		return len(journals) > 0
	}
	each := scale(4, 50)
	for round := 0; v.hits["apply"] < each || v.hits["undo"] < each; round++ {
		w := writers[round%len(writers)]
		v.strike(w.args[0], w.status, v.Command("agentspec", w.args...), hasJournal)
		state := v.stateOfRun()
		if v.checksums() != trees[state] {
			t.Fatalf("round %d: after %v, the work tree is not that of a run that is %s", round, w.args, state)
		}
		if state == w.before {
			v.Agentspec(w.args...).Exits(w.status)
		}
		if v.stateOfRun() != w.after || v.checksums() != trees[w.after] {
			t.Fatalf("round %d: %v did not end as it does when it is left alone", round, w.args)
		}
	}
	t.Logf("kills: %v", v.hits)
}

// checksums describes the work tree, hidden directories too.
func (v *victim) checksums() string {
	return v.Sh("find . -path ./.git -prune -o -type d -print -o -exec cksum {} + | sort")
}

// stateOfRun lists the only run. Like any command, that first mends what was interrupted.
func (v *victim) stateOfRun() string {
	rows := strings.Split(v.Agentspec("ls").OK().Stdout, "\n")
	return strings.Fields(rows[1])[1]
}
