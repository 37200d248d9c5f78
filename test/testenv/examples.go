package testenv

import (
	"flag"
	"os"
	"os/exec"
	"slices"
)

// SkipExamplesWithout leaves out the examples that match a pattern if they could not start the runtime program.
// An example cannot skip itself. Call it before [Main].
func SkipExamplesWithout(program, pattern string) {
	flag.Parse()
	installed := slices.ContainsFunc([]string{program, "/usr/sbin/" + program}, func(name string) bool {
		_, err := exec.LookPath(name)
		return err == nil
	})
	if os.Getenv(unitVariable) == "" && (installed || os.Getenv(strictVariable) != "") {
		return
	}
	if already := flag.Lookup("test.skip").Value.String(); already != "" {
		pattern += "|" + already
	}
	_ = flag.Set("test.skip", pattern) // The flag exists, and takes any text.
}
