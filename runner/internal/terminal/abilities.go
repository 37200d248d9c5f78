package terminal

import (
	"os"
	"regexp"
)

// abilityVariables are those in which a terminal says what it is and what it can show.
var abilityVariables = []string{
	"TERM", "COLORTERM", "COLORFGBG", "NO_COLOR", "TERM_PROGRAM", "TERM_PROGRAM_VERSION",
	"LC_TERMINAL", "LC_TERMINAL_VERSION", "VTE_VERSION", "KONSOLE_VERSION",
}

var plainValue = regexp.MustCompile(`^[\w .;+-]{1,64}$`)

// Abilities returns what this process's environment says of its terminal, as NAME=VALUE.
func Abilities() (env []string) {
	for _, name := range abilityVariables {
		if value := os.Getenv(name); plainValue.MatchString(value) {
			env = append(env, name+"="+value)
		}
	}
	return env
}
