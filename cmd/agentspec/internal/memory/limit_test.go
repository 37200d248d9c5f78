package memory

import (
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestTheMemoryLimitMakesRoomForWhatIsInUse(t *testing.T) {
	t.Setenv("GOMEMLIMIT", "")
	Limit()
	limit := func() int64 { runtime.GC(); return debug.SetMemoryLimit(-1) }
	held := make([]byte, softMemoryLimit)
	if !testenv.Eventually(func() bool { return limit() >= softMemoryLimit*3/2 }) {
		t.Errorf("with %d bytes in use, the limit is %d", len(held), limit())
	}
	runtime.KeepAlive(held)
	if !testenv.Eventually(func() bool { return limit() == softMemoryLimit }) {
		t.Errorf("once they are free, the limit is %d", limit())
	}
}
