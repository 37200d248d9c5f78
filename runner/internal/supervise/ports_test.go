package supervise

import (
	"testing"

	"github.com/agentspec/agentspec/runner/internal/published"
	"github.com/agentspec/agentspec/test/testenv"
)

func TestAPortIsClaimedForAsLongAsItLeadsIntoASandbox(t *testing.T) {
	service, err := listenLocal(0)
	testenv.Check(t, err)
	port := portOf(service)
	var set portSet
	if _, err := set.publish(port); err == nil || published.IsClaimed(port) {
		t.Errorf("the port of a service was taken or claimed: %v", err)
	}
	service.Close()

	// A sandbox on the host's loopback listens by itself, and perhaps much later.
	testenv.Check(t, set.share(port))
	if !published.IsClaimed(port) {
		t.Error("a shared port is not claimed")
	}
	var other portSet
	if _, err := other.publish(port); err == nil || other.share(port) == nil {
		t.Error("a second run got the port, and would lose its claim when the first ends")
	}
	set.close()
	// A process that another test is starting holds a copy of each socket for a moment.
	if !testenv.Eventually(func() bool { return !published.IsClaimed(port) }) {
		t.Error("the claim outlasts its run")
	}
}
