package trust

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/access"
	"github.com/agentspec/agentspec/test/testenv"
)

func newStore(t *testing.T) Store {
	store, err := For(t.Context(), t.TempDir(), filepath.Join(testenv.TempDir(t), "agent.cue"))
	testenv.Check(t, err)
	return store
}

func serving(ports ...uint16) access.Summary {
	return access.Summarize(&plan.Plan{Ports: ports}, access.AsWritten)
}

func covers(t *testing.T, s Store, now access.Summary) bool {
	closest, widened, err := s.Closest(now)
	testenv.Check(t, err)
	return closest != nil && len(widened) == 0
}

func TestApprovalsNeverAddUp(t *testing.T) {
	s := newStore(t)
	testenv.Check(t, s.Approve(serving(1, 2)))
	testenv.Check(t, s.Approve(serving(3)))
	if !covers(t, s, serving(1)) || !covers(t, s, serving(3)) {
		t.Error("what was approved is not covered")
	}
	if covers(t, s, serving(1, 3)) {
		t.Error("two approvals were added up")
	}
}

func TestTheOldestApprovalGoes(t *testing.T) {
	s := newStore(t)
	for port := range uint16(maxApprovals + 1) {
		testenv.Check(t, s.Approve(serving(port+1)))
	}
	if covers(t, s, serving(1)) || !covers(t, s, serving(2)) {
		t.Errorf("the latest %d are not what is kept", maxApprovals)
	}
}

func TestAHostIsAddedOnlyToApprovalsThatCoverTheSpec(t *testing.T) {
	s := newStore(t)
	rule := egress.Rule{Host: "a.test", Ports: []uint16{443}}
	testenv.Check(t, s.Approve(serving(1)))
	testenv.Check(t, s.Approve(serving(2)))
	testenv.Check(t, s.Extend(serving(1), rule))
	if !covers(t, s, serving(1).With(rule)) || covers(t, s, serving(2).With(rule)) {
		t.Error("the host went to the wrong approval")
	}
}

func TestADamagedRecordApprovesNothingAndIsReplaced(t *testing.T) {
	s := newStore(t)
	testenv.Check(t, s.Approve(serving(1)))
	testenv.Check(t, os.WriteFile(s.file, []byte("{"), 0o600))
	if _, _, err := s.Closest(serving(1)); err == nil {
		t.Error("it is read")
	}
	testenv.Check(t, s.Approve(serving(2)))
	had, err := s.Revoke()
	if !had || err != nil || covers(t, s, serving(2)) {
		t.Errorf("revoking gives %v, %v", had, err)
	}
}
