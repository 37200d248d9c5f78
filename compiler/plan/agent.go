package plan

import (
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
)

// An Agent is a preset, less its hosts and credentials: those are among the Plan's own.
type Agent struct {
	Name          string            `json:"name"`
	Args          []string          `json:"args,omitempty"`
	Commands      AgentCommands     `json:"commands"`
	Conversations string            `json:"conversations,omitempty"` // a pattern, relative to the sandbox's home
	Env           map[string]string `json:"env,omitempty"`
	Files         map[string]string `json:"files,omitempty"`       // templates, by their path relative to the sandbox's home
	Credentials   []string          `json:"credentials,omitempty"` // names of secrets, of which it needs one
	Install       Install           `json:"install,omitzero"`
	Note          AgentNote         `json:"note,omitzero"`
	Earlier       *EarlierAgent     `json:"-"` // nil unless it is made from a preset, and has that preset's note
	BuiltIn       []diag.Field      `json:"-"` // the fields of those of its parts that are just as its preset has them
}

// ChatGPTLogin is the name of the credential that is a sign-in to a ChatGPT plan.
const ChatGPTLogin = "CHATGPT_LOGIN"

// An AgentSetting is a file or directory of the user's own for their agent, of which the sandbox's home gets a copy.
type AgentSetting struct {
	Path string `json:"path"` // relative to either home

	// Merged says that it is a file of JSON, TOML or YAML, which goes below the preset's without its keys and without Omit.
	Merged bool     `json:"merged,omitempty"`
	Omit   []string `json:"omit,omitempty"` // names of settings, with dots between their parts, in which "*" is any text
}

// An EarlierAgent is how the same spec's agent differed before the presets had hooks and a note.
// With it, an approval of that time still holds. It is never run.
type EarlierAgent struct {
	Files  map[string]string
	NewEnv []string // the names of the variables that only the present preset sets
}

// An AgentNote says where an agent is told of its sandbox.
type AgentNote struct {
	Files    []string `json:"files,omitempty"`    // relative to the sandbox's home; the first that can be written gets the note
	OnlyLast bool     `json:"onlyLast,omitempty"` // the agent reads only the last of them that has text
}

// AgentCommands are argument lists that may hold the parameters below.
type AgentCommands struct {
	Interactive    []string `json:"interactive"`
	Headless       []string `json:"headless,omitempty"`
	Resume         []string `json:"resume,omitempty"`
	ResumeHeadless []string `json:"resumeHeadless,omitempty"`
}

// The parameters of an agent's commands, which [Agent.Command] replaces.
const (
	ArgsParameter         = "${args}"
	PromptParameter       = "${prompt}"
	ConversationParameter = "${conversation}"
)

// An Install says how an agent is added to an image: as a package that the host fetches, or by a script.
type Install struct {
	NPM     string           `json:"npm,omitempty"`
	Version string           `json:"version,omitempty"` // as the spec asks for it
	Builds  map[Build]string `json:"builds,omitempty"`  // the optional dependencies of NPM that stand in for it
	With    []string         `json:"with,omitempty"`    // the dependencies of NPM that are fetched too
	Program string           `json:"program,omitempty"` // a pattern for the executable within the package
	Pin     *AgentPin        `json:"pin,omitempty"`     // nil until locked, and if no image could take it
	Script  Phase            `json:"script,omitzero"`
	Needs   []string         `json:"needs,omitempty"` // the programs that the image must have
}

// A Build is a [Platform], with "/musl" after it for that C library, or [AnyBuild].
type Build string

// AnyBuild is the build of a package that is the same on every platform.
const AnyBuild Build = "any"

// An AgentPin is what an agent's package and version meant when they were locked.
type AgentPin struct {
	Version  string            `json:"version"`
	Registry string            `json:"registry,omitempty"` // where it was found; only a user who has said so fetches from there
	Packages map[Build]Package `json:"packages"`
	With     []Package         `json:"with,omitempty"` // in the order of [Install.With]
}

// A Package is one archive of an npm registry.
type Package struct {
	Name      string `json:"name"`
	Version   string `json:"version"`
	Integrity string `json:"integrity"` // "sha512-" and the archive's digest in base64
}

// Program returns the name of the agent's executable: the first word of its interactive command.
func (a *Agent) Program() string { return a.Commands.Interactive[0] }

// Command returns the command that starts the agent, with a prompt and a saved conversation if those are not empty.
// It returns nil if there is a prompt and the agent takes none.
func (a *Agent) Command(prompt, conversation string, moreArgs ...string) []string {
	words := a.Commands.Interactive
	resumed := a.Commands.Resume
	if prompt != "" {
		words = a.Commands.Headless
		resumed = a.Commands.ResumeHeadless
	}
	if words == nil {
		return nil
	}
	if conversation != "" && resumed != nil {
		words = resumed
	}
	if !slices.Contains(words, ArgsParameter) {
		words = append(slices.Clip(words), ArgsParameter)
	}
	parameters := strings.NewReplacer(PromptParameter, prompt, ConversationParameter, conversation)
	var command []string
	for _, word := range words {
		if word == ArgsParameter {
			command = slices.Concat(command, a.Args, moreArgs)
		} else {
			command = append(command, parameters.Replace(word))
		}
	}
	return command
}

// InstallEgress returns what the script that installs the agent may reach. a may be nil.
func (a *Agent) InstallEgress() egress.Rules {
	if a == nil {
		return nil
	}
	return a.Install.Script.Egress
}
