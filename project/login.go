package project

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/secret/chatgpt"
	"github.com/agentspec/agentspec/internal/secret/login"
)

// MaxCredential bounds a login's value. It is within what every keyring takes.
const MaxCredential = 2048

// A Login is where one agent's API key or long-lived token is stored. No sandbox sees it.
type Login struct {
	// Credentials holds the kinds that the agent takes, by name.
	Credentials map[string]compiler.Credential

	config  compiler.Config
	store   login.Store
	options Options
}

// OpenLogin returns that of a built-in agent or of one in config. A spec's own agents
// have none, since the spec would choose the hosts that a stored key is good for.
func OpenLogin(config compiler.Config, agent string, o Options) (*Login, error) {
	own, err := dirs.Below(o.Root)
	if err != nil {
		return nil, err
	}
	credentials, err := config.Credentials(agent)
	if err != nil {
		return nil, err
	}
	return &Login{Credentials: credentials, config: config, store: login.In(own.State), options: o}, nil
}

// A Storage says where a login's value is kept.
type Storage bool

// The two places.
const (
	InKeyring Storage = true // or in a file, if the system has no keyring
	InFile    Storage = false
)

// Save stores a value as the credential of that name, for its hosts only. With no name, the value's start says which it is.
func (l *Login) Save(ctx context.Context, name, value string, where Storage) error {
	ctx, end := l.options.begin(ctx, "login")
	defer end()
	if err := checkCredential(value); err != nil {
		return err
	}
	if name == "" {
		var err error
		if name, err = l.kindOf(value); err != nil {
			return err
		}
	}
	if name == plan.ChatGPTLogin {
		return advice.Errorf("sign in to it instead", "a ChatGPT plan has no key to store")
	}
	hosts, err := l.hostsOf(name)
	if err != nil {
		return err
	}
	source, err := l.store.Save(ctx, name, value, hosts, bool(where))
	if err != nil {
		return err
	}
	l.options.tellf("stored %s in %v, for %s only", name, source, text.Join(hosts, "and"))
	l.warnIfOutranked(name)
	if name == openAIKey && l.store.Has(plan.ChatGPTLogin) {
		l.options.tellf("warning: codex goes on using your ChatGPT plan until you remove %s", plan.ChatGPTLogin)
	}
	return nil
}

// openAIKey is the credential in whose place codex uses a ChatGPT plan.
const openAIKey = "OPENAI_API_KEY"

// SignIn makes a sign-in of agentspec's own to a ChatGPT plan, and stores it as [plan.ChatGPTLogin]. show is given a page
// and the code that the user is to enter there. SignIn waits for that, for at most 15 minutes.
func (l *Login) SignIn(ctx context.Context, show func(page, code string)) error {
	ctx, end := l.options.begin(ctx, "login")
	defer end()
	hosts, err := l.hostsOf(plan.ChatGPTLogin)
	if err != nil {
		return err
	}
	session, err := chatgpt.SignIn(ctx, show)
	if err != nil {
		return err
	}
	source, err := l.store.SaveSession(ctx, plan.ChatGPTLogin, session, hosts)
	if err != nil {
		return err
	}
	l.options.tellf("stored %s in the file %q, for %s only", plan.ChatGPTLogin, source.File, text.Join(hosts, "and"))
	l.warnIfOutranked(openAIKey)
	return nil
}

func (l *Login) hostsOf(name string) (hosts []egress.Pattern, err error) {
	credential, known := l.Credentials[name]
	if !known {
		return nil, fmt.Errorf("the agent has no credential %q", name)
	}
	for _, host := range credential.Hosts {
		pattern, err := egress.ParsePattern(host)
		if err != nil {
			return nil, advice.Wrap(err, "correct the credential's hosts in "+l.config.Path)
		}
		hosts = append(hosts, pattern)
	}
	return hosts, nil
}

// warnIfOutranked tells the user if a credential has a source that comes before any login.
func (l *Login) warnIfOutranked(name string) {
	if bound, ok := l.config.Secrets[name]; ok {
		l.options.tellf("warning: your config.cue has it read from %v instead", bound)
	} else if os.Getenv(name) != "" {
		l.options.tellf("warning: while the variable %s is set, that is used instead", name)
	}
}

// Remove deletes what is stored as the credential of that name, and reports whether anything was.
func (l *Login) Remove(ctx context.Context, name string) (bool, error) {
	if _, known := l.Credentials[name]; !known || !l.store.Has(name) {
		return false, nil
	}
	return true, l.store.Remove(ctx, name)
}

const credentialHint = "give the API key or the long-lived token alone"

// ErrLongCredential refuses a value of more than [MaxCredential] bytes.
var ErrLongCredential = advice.Errorf(credentialHint, "that is longer than %d bytes", MaxCredential)

func checkCredential(value string) error {
	switch {
	case strings.HasPrefix(value, "{") || strings.HasPrefix(value, "sk-ant-ort"):
		return advice.Errorf(credentialHint,
			"that is a saved session or its refresh token, whose use would log you out on this machine")
	case len(value) > MaxCredential:
		return ErrLongCredential
	case value == "":
		return advice.Errorf("paste it at the prompt, or pipe it to standard input", "no credential was given")
	case strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\'' }):
		return advice.Errorf(credentialHint, "that holds a space, a quote or a character that no key does")
	}
	return nil
}

// kindOf returns the agent's only credential, or else the one with the longest prefix that value has.
func (l *Login) kindOf(value string) (string, error) {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(l.Credentials)), func(name string) bool { return name == plan.ChatGPTLogin })
	if len(names) == 1 {
		return names[0], nil
	}
	best := ""
	for _, name := range names {
		if prefix := l.Credentials[name].Prefix; strings.HasPrefix(value, prefix) && len(prefix) > len(l.Credentials[best].Prefix) {
			best = name
		}
	}
	if best == "" {
		kinds := text.Join(names, "or")
		return "", advice.About(advice.Credential, kinds, errors.New("cannot tell which kind of credential that is"), "say which: "+kinds)
	}
	return best, nil
}
