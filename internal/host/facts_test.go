package host

import (
	"os"
	"testing"
)

func TestAReportNamesNoUserAndNoPlace(t *testing.T) {
	t.Setenv("HOME", "/Users/someone")
	t.Setenv("USER", "someone")
	machine, _ := os.Hostname()
	for said, want := range map[string]string{
		"/Users/someone/.local/bin/runsc":                    "~/.local/bin/runsc",
		"/run/media/someone/disk":                            "/run/media/<user>/disk",
		"Podman 5.8.2 on " + machine:                         "Podman 5.8.2 on <machine>",
		"cannot connect to ssh://me:secret@build.corp.test/": "cannot connect to <place>",
		"dial tcp 192.0.2.7:2376: refused":                   "dial tcp <place>:2376: refused",
		"dial tcp: lookup build.corp.test: no such host":     "dial tcp: <place>: no such host",
		"Get build.corp.test:2376 failed":                    "Get <place> failed",
		"dial tcp [2001:db8::7]:22, from fd00::1":            "dial tcp [<place>]:22, from <place>",
		"Could not resolve hostname buildbox: unknown":       "Could not resolve <place>: unknown",
		"is valid for *.corp.test, b.test, not c.test":       "is <place>",
		`context "acme-prod" does not exist`:                 "<place> does not exist",
		"arn:aws:eks:eu-west-1:123456789012:cluster/a":       "<place>",
		"/Users/someone2/bin":                                "/Users/someone2/bin",
		"kernel 5.15.167.4-microsoft at 10:04:09":            "kernel 5.15.167.4-microsoft at 10:04:09",
		"kernel 6.1.0-59, see docs/targets.md":               "kernel 6.1.0-59, see docs/targets.md",
	} {
		if got := Redact(said); got != want {
			t.Errorf("%q became %q", said, got)
		}
	}
}

func TestAMachineThatIsNamedAfterItsUserIsMaskedWhole(t *testing.T) {
	got := maskNames("ann on ann-at-acme.local, or ann-at-acme", "ann-at-acme.local", []string{"ann", "user"})
	if got != "<user> on <machine>, or <machine>" {
		t.Errorf("got %q", got)
	}
}
