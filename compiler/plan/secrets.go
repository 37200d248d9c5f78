package plan

import (
	"fmt"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
)

// A Secret says where a value comes from and how the sandbox may use it. It never holds the value.
type Secret struct {
	Name     string           `json:"name"`
	From     SecretSource     `json:"from"`
	Optional bool             `json:"optional,omitempty"`
	Env      bool             `json:"env,omitempty"`    // the variable Name holds the value
	File     string           `json:"file,omitempty"`   // this file of the sandbox holds the value
	Broker   []egress.Pattern `json:"broker,omitempty"` // the variable Name holds a placeholder, good for these hosts
	Prefix   string           `json:"prefix,omitempty"` // what the placeholder starts with
	Field    diag.Field       `json:"-"`
}

// A SecretSource is one of a variable, a file, a command or the keyring of the host.
// Only the user's own configuration can name a command.
type SecretSource struct {
	Env     string   `json:"env,omitempty"`
	File    string   `json:"file,omitempty"`
	Command []string `json:"command,omitempty"`
	Keyring string   `json:"keyring,omitempty"` // an item that agentspec login stored
	Refresh Seconds  `json:"refresh,omitempty"` // how long a value is good for; zero for the whole run

	// Variable says that File is an env file, and names the one variable of it that is read.
	Variable string `json:"variable,omitempty"`
}

// String describes s for people. For a command it names only the program.
func (s SecretSource) String() string {
	switch {
	case s.Variable != "":
		return fmt.Sprintf("the env file %q", s.File)
	case s.File != "":
		return fmt.Sprintf("the file %q", s.File)
	case s.Keyring != "":
		return "the system's keyring"
	case len(s.Command) > 0:
		return fmt.Sprintf("the command %q", s.Command[0]) // its arguments may be secrets themselves
	}
	return "the variable " + s.Env
}

// InFile reports whether the sandbox gets the value in a file.
func (s Secret) InFile() bool { return s.File != "" }
