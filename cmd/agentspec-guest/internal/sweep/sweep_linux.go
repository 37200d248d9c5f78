package sweep

import (
	"os"
	"strconv"
)

// processes has no need of orphans here: Linux withholds no environment of the user's own processes.
func processes() (all []process) {
	entries, _ := os.ReadDir("/proc")
	for _, e := range entries {
		if pid, err := strconv.Atoi(e.Name()); err == nil {
			environment, _ := os.ReadFile("/proc/" + e.Name() + "/environ")
			all = append(all, process{pid: pid, environment: environment})
		}
	}
	return all
}
