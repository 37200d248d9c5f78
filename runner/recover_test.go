package runner

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestTheNextCommandEndsAKilledApply(t *testing.T) {
	p := testenv.NewProject(t, testenv.Runtime{Target: "runc", Program: "runc"}, "host")
	p.Sh("for i in $(seq 1000 2500); do echo old >$i; done")
	p.Run("for f in [0-9]*; do echo new >$f; done").OK()
	apply := p.Start(p.Command("agentspec", "apply"))
	// The loop does not sleep, so as to strike between the first rename and the last.
	for apply.Errs.String() == "" {
		if moved, _ := filepath.Glob(p.Dir + "/.agentspec-apply-*/old0"); len(moved) > 0 {
			break
		}
	}
	_ = apply.Process.Kill()
	apply.Wait()

	listing := p.Agentspec("ls").OK()
	want := "1501 new"
	if strings.Contains(listing.Stdout, "unapplied") {
		want = "1501 old"
		listing.Says("was rolled back")
	}
	count := func() string { return strings.TrimSpace(p.Sh("cat [0-9]* | uniq -c; ls -A | grep apply || true")) }
	if got := count(); got != want {
		t.Errorf("the tree holds %q, want %q", got, want)
	}
	p.Agentspec("apply").OK()
	if count() != "1501 new" {
		t.Errorf("after another apply it holds %q", count())
	}
}
