package host

import (
	"testing"

	"github.com/agentspec/agentspec/internal/artifact"
)

func TestARuntimeThatIsTooOldIsRefused(t *testing.T) {
	for _, c := range []struct {
		least, said string
		refused     bool
	}{
		{"1.2", "container CLI version 1.1.0 (build: release, commit: 5973b9c)", true},
		{"1.2", "container CLI version 1.2.0 (build: release, commit: af405ff)", false},
		{"1.8", "Firecracker v1.7.0\n", true},
		{"1.8", "Firecracker v1.13.1\n", false},
		{"2.30", "2.4.1", true},
		{"2.30", "SNAPSHOT", false},
		{"20.10", "19.03.15", true},
		{"20.10", "20.10.24+dfsg1", false},
		{"1.1", "runc version 1.0.0~rc93+ds1\nspec: 1.2.0", true},
	} {
		if err := checkVersion(artifact.Target{Least: c.least}, c.said); (err != nil) != c.refused {
			t.Errorf("%q: %v", c.said, err)
		}
	}
}
