package plan

// A Process runs in the agent's own sandbox, from before the command until the run ends.
type Process struct {
	Name        string   `json:"name"`
	Command     []string `json:"command"`
	Ready       []string `json:"ready,omitempty"` // succeeds once it is ready
	ReadyWithin Seconds  `json:"readyWithin"`
	ShellEnv    ShellEnv `json:"shellEnv,omitempty"` // for the command, and not for the check
}
