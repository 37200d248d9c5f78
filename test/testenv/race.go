package testenv

import (
	"os"
	"runtime/debug"
	"slices"
)

// Race says whether the race detector is on, which multiplies the use of memory.
var Race = func() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}()

// RaceSetting returns the variable that tells a program built with the race detector where make test looks for reports.
func RaceSetting() string { return "GORACE=" + os.Getenv("GORACE") }
