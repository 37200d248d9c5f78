package seatbelt

import (
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

const commandLineTools = "/Library/Developer/CommandLineTools"

// developerDirs lead to Apple's tools, in the order in which xcode-select looks. The first two are links that it sets.
var developerDirs = []string{
	"/private/var/select/developer_dir", "/private/var/db/xcode_select_link",
	"/Applications/Xcode.app/Contents/Developer", commandLineTools,
}

// A developerDir is the real path of Xcode's or the Command Line Tools' directory.
type developerDir string

// findDeveloperDir passes over one that the sandbox may not see, such as an Xcode in the home.
func findDeveloperDir(h artifact.Host) developerDir {
	for _, candidate := range developerDirs {
		dir := developerDir(h.Paths[candidate])
		overlaps := func(private string) bool {
			return fsutil.Within(string(dir), private) || fsutil.Within(private, dir.whole())
		}
		if dir != "" && !slices.ContainsFunc(h.Private, overlaps) {
			return dir
		}
	}
	return commandLineTools
}

// whole returns all that its programs read: the application, if it lies in one.
func (d developerDir) whole() string { return strings.TrimSuffix(string(d), "/Contents/Developer") }

func (d developerDir) sdk() string {
	if d.whole() == string(d) {
		return path.Join(string(d), "SDKs/MacOSX.sdk")
	}
	return path.Join(string(d), "Platforms/MacOSX.platform/Developer/SDKs/MacOSX.sdk")
}
