package supervise

import (
	"fmt"

	"github.com/agentspec/agentspec/compiler/plan"
)

// shellEnvScript runs its arguments with the variables that a shell's start-up files export.
// It takes the options of bash, and those of sh for an image that has no bash.
// An interactive shell gets a session of its own, or it would take the terminal.
// Debian's /etc/profile forgets the image's PATH, so the shell's new directories are put in front of that.
const shellEnvScript = `own=$PATH
show='exec /bin/sh -c "export -p" >&3'
eval "$({ setsid bash %s "$show" || sh %s "$show"; } 3>&1 >/dev/null 2>&1 </dev/null)"
new=
IFS=:
for dir in $PATH; do
	case :$own: in *:"$dir":*) ;; *) new=$new$dir: ;; esac
done
unset IFS
PATH=$new$own
exec "$@"`

// withShellEnv returns a command that starts with the variables of a kind of shell.
func withShellEnv(kind plan.ShellEnv, command []string) []string {
	var script string
	switch kind {
	case plan.LoginShell:
		script = fmt.Sprintf(shellEnvScript, "-lc", "-lc")
	case plan.InteractiveShell:
		script = fmt.Sprintf(shellEnvScript, "-ic", "-c")
	case plan.LoginInteractiveShell:
		script = fmt.Sprintf(shellEnvScript, "-lic", "-lc")
	default:
		return command
	}
	return append([]string{"sh", "-c", script, "sh"}, command...)
}
