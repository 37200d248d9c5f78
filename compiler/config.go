package compiler

import (
	"context"
	"path/filepath"

	"github.com/agentspec/agentspec/compiler/internal/eval"
	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/dirs"
)

// A Config is the user's own config.cue.
type Config struct {
	// Path is where it is, or would be.
	Path string
	// Secrets holds the sources to which it binds secrets, by name.
	Secrets map[string]plan.SecretSource
	// Clipboard says that a sandbox's output may use the terminal's clipboard.
	Clipboard bool
	// NPMRegistry is where agents come from if npm's own settings name no registry: a URL, or "lock".
	NPMRegistry string

	config spec.Config
}

// LoadConfig reads the configuration, if there is one. root is as in [Options].
// Its mistakes are an error of type [diag.List], with which the result still knows the built-in agents.
func LoadConfig(ctx context.Context, root string) (Config, error) {
	own, err := dirs.Below(root)
	if err != nil {
		return Config{}, err
	}
	config, err := spec.LoadConfig(eval.WithMemos(ctx, own), own.Config, own.Home)
	return Config{filepath.Join(own.Config, spec.ConfigName), config.Secrets, config.Clipboard, config.NPMRegistry, config}, err
}

// Notify is what config.cue says of how the user is told that a run wants them.
type Notify struct {
	Terminal bool     // by the terminal's bell and a notification
	Command  []string // by this program, if there is one
	Dir      string   // in which it runs
}

// Notify returns that setting of a personalized spec's config.cue. No spec has a say in it.
func (s *Spec) Notify() Notify { return s.notify }

// Agents lists the built-in agents and the user's own.
func (c Config) Agents() []string { return c.config.AgentNames() }

// A Credential is one of the secrets with which an agent can log in.
type Credential struct {
	Hosts  []string // that get its value
	Prefix string   // of its values, if they have one
	About  string
}

// Credentials returns those of one of [Config.Agents], by name.
func (c Config) Credentials(agent string) (map[string]Credential, error) {
	found, err := c.config.Credentials(agent)
	credentials := map[string]Credential{}
	for name, credential := range found {
		credentials[name] = Credential{credential.Hosts, credential.Prefix, credential.About}
	}
	return credentials, err
}
