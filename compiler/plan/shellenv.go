package plan

// A ShellEnv names the kind of shell whose variables a command starts with. The zero value is none.
type ShellEnv string

// The kinds of shell, by the start-up files that they read.
const (
	LoginShell            ShellEnv = "login"
	InteractiveShell      ShellEnv = "interactive"
	LoginInteractiveShell ShellEnv = "loginInteractive"
)
