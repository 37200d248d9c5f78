package sweep

import (
	"os"
	"strconv"
)

// processes returns the first environment of each process that can be read.
func processes() map[int][]byte {
	all := map[int][]byte{}
	entries, _ := os.ReadDir("/proc")
	for _, e := range entries {
		if pid, err := strconv.Atoi(e.Name()); err == nil {
			all[pid], _ = os.ReadFile("/proc/" + e.Name() + "/environ")
		}
	}
	return all
}
