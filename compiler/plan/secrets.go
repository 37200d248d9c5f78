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

	// Cloud is set for the user's login to a cloud. It is brokered, and the sandbox finds it where that cloud's SDKs look.
	Cloud Cloud `json:"cloud,omitempty"`
	// Services and Regions are the only ones for which a request is signed, if Cloud is [AWS]. They are sorted.
	Services []string `json:"services,omitempty"`
	Regions  []string `json:"regions,omitempty"`
}

// A Cloud is a provider whose logins the host renews. Each is named after its field in a spec.
type Cloud string

// The clouds.
const (
	AWS    Cloud = "aws"
	Google Cloud = "gcloud"
)

// A SecretSource is one of a variable, a file, a command, the keyring or a cloud's login of the host.
// Only the user's own configuration can name a command.
type SecretSource struct {
	Env     string   `json:"env,omitempty"`
	File    string   `json:"file,omitempty"`
	Command []string `json:"command,omitempty"`
	Keyring string   `json:"keyring,omitempty"` // an item that agentspec login stored
	Refresh Seconds  `json:"refresh,omitempty"` // how long a value is good for; zero for the whole run

	// Variable says that File is an env file, and names the one variable of it that is read.
	Variable string `json:"variable,omitempty"`

	// Cloud says that the value comes from where that cloud's own SDK would take it. Profile may name one of AWS's.
	Cloud   Cloud  `json:"cloud,omitempty"`
	Profile string `json:"profile,omitempty"`

	// ChatGPT says that File is a session that agentspec login stored, whose token is renewed as it expires.
	ChatGPT bool `json:"chatgpt,omitempty"`
}

// String describes s for people. For a command it names only the program.
func (s SecretSource) String() string {
	switch {
	case s.Profile != "":
		return fmt.Sprintf("your AWS profile %q", s.Profile)
	case s.Cloud == AWS:
		return "your current AWS profile"
	case s.Cloud == Google:
		return "your Application Default Credentials"
	case s.ChatGPT:
		return "your login to ChatGPT"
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
