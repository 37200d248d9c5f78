package supervise

import (
	"fmt"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/runner/internal/changes"
)

func TestAPromptWithConflictsFitsOneArgument(t *testing.T) {
	var conflicts []changes.SyncConflict
	for i := range 60 {
		conflicts = append(conflicts, changes.SyncConflict{Path: fmt.Sprintf("%04000d", i), Reason: "why", Outcome: "what"})
	}
	for length, rest := range map[int]string{1: "35 more files", 127 << 10: "60 more files"} {
		prompt := strings.Repeat("p", length)
		got := promptWithConflicts(prompt, conflicts)
		if len(got) >= 128<<10 || !strings.HasPrefix(got, prompt) || !strings.HasSuffix(got, rest) {
			t.Errorf("a prompt of %d bytes became one of %d, which ends in %q", length, len(got), got[len(got)-30:])
		}
	}
}
