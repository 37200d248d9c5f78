package memory

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

// unmapProgram lets go of the pages of the program's own file, most of which only the start has used.
// They stay in the page cache for as long as there is room, and come back when they are next needed.
func unmapProgram() {
	self, _ := os.Readlink("/proc/self/exe")
	smaps, _ := os.ReadFile("/proc/self/smaps")
	var start, end uintptr
	isReadOnlyPart := false
	for line := range strings.Lines(string(smaps)) {
		fields := strings.Fields(line)
		switch {
		case !strings.HasSuffix(fields[0], ":"):
			_, err := fmt.Sscanf(fields[0], "%x-%x", &start, &end)
			isReadOnlyPart = err == nil && !strings.Contains(fields[1], "w") && strings.HasSuffix(line, " "+self+"\n")
		// An anonymous page is one that a loader or a debugger has changed, and the file could not bring it back.
		case isReadOnlyPart && fields[0] == "Anonymous:" && fields[1] == "0":
			_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, start, end-start, syscall.MADV_DONTNEED)
		}
	}
}
