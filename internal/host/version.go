package host

import (
	"regexp"
	"strconv"

	"golang.org/x/mod/semver"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
)

var versionNumber = regexp.MustCompile(`(\d+)\.(\d+)(?:\.(\d+))?`)

// firstVersion returns the first version in a text as three plain numbers, or "".
func firstVersion(said string) (version string) {
	parts := versionNumber.FindStringSubmatch(said)
	if parts == nil {
		return ""
	}
	for _, part := range parts[1:] {
		n, _ := strconv.Atoi(part) // Docker writes 19.03, and a missing part is 0.
		version += "." + strconv.Itoa(n)
	}
	return version[1:]
}

// checkVersion refuses a runtime that is older than its target needs. One that gives no number is taken to be built from source.
func checkVersion(t artifact.Target, said string) error {
	found := firstVersion(said)
	if t.Least == "" || found == "" || semver.Compare("v"+found, "v"+t.Least) >= 0 {
		return nil
	}
	return advice.Errorf("upgrade it; "+t.Install, "target %s needs version %s or later, and this is %s", t.Name, t.Least, found)
}
