package conformance

import (
	"fmt"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// interpreted are the promises that are tried on Bochs, where each start takes half a minute.
var interpreted = []promise{verified, editsFetchesAndIsApplied}

func editsFetchesAndIsApplied(t *testing.T, s sandbox) {
	port := testenv.Serve(t, hello)
	s.Spec(pinned("api.test", port, ""))
	s.Write("notes", "old\n")
	script := fmt.Sprintf(`sed -i s/old/new/ notes; wget -qO fetched http://api.test:%d/file; head -c 3000000 /dev/zero >large
		wget -q http://other.test/; ls /sys/class/net; exit 7`, port)
	s.Run(script).Exits(7).Prints("lo\n").Says("denied GET other.test:80")
	s.Agentspec("apply").OK()
	if notes, fetched := s.Read("notes"), s.Read("fetched"); notes != "new\n" || fetched != "hello /file\n" || len(s.Read("large")) != 3000000 {
		t.Errorf("after apply, the files hold %q and %q", notes, fetched)
	}
}
