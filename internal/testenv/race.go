package testenv

import (
	"runtime/debug"
	"slices"
)

// Race says whether the race detector is on, which multiplies the use of memory.
var Race = func() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}()
