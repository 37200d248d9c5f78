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
		"kernel 6.1.0-59, see docs/targets.md":               "kernel 6.1.0-59, see docs/targets.md",
	} {
		if got := Redact(said); got != want {
			t.Errorf("%q became %q", said, got)
		}
	}
}
