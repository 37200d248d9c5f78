package guest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/wire/inside"
)

// terminfoDirs are where Linux distributions and macOS keep the descriptions of terminals.
var terminfoDirs = []string{"/etc/terminfo", "/lib/terminfo", "/usr/share/terminfo", "/usr/lib/terminfo"}

// withAbilities adds the variables of the user's terminal that env does not have.
// The user's TERM replaces the usual one only if the image describes that terminal.
func withAbilities(env, abilities []string) []string {
	for _, ability := range abilities {
		name, value, _ := strings.Cut(ability, "=")
		at := slices.IndexFunc(env, func(e string) bool { return strings.HasPrefix(e, name+"=") })
		switch {
		case name != "TERM" && at < 0:
			env = append(env, ability)
		case name == "TERM" && at >= 0 && env[at] == "TERM="+inside.UsualTerm && isDescribed(value):
			env[at] = ability
		}
	}
	return env
}

func isDescribed(term string) bool {
	if term == "" || strings.Contains(term, "/") {
		return false
	}
	for _, dir := range terminfoDirs {
		for _, initial := range []string{term[:1], fmt.Sprintf("%x", term[0])} {
			if info, err := os.Stat(filepath.Join(dir, initial, term)); err == nil && info.Mode().IsRegular() {
				return true
			}
		}
	}
	return false
}
