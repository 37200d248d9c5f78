package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/secret/login"
	"github.com/agentspec/agentspec/internal/specfile"
)

// maxCredential is within what every keyring takes.
const maxCredential = 2048

type loginFlags struct {
	as                string
	remove, noKeyring bool
}

var loginCommand = command{
	name: "login", arguments: "AGENT [--as NAME] [--no-keyring] [--remove]",
	summary: "Store an agent's API key or long-lived token, which no sandbox sees",
	example: "agentspec login claude",
	maxArgs: 1,
	define: func(flags *pflag.FlagSet) action {
		var f loginFlags
		flags.StringVar(&f.as, "as", "", "it is the credential `NAME` (default: the one whose values start like it)")
		flags.BoolVar(&f.noKeyring, "no-keyring", false, "keep it in a file that only you can read")
		flags.BoolVar(&f.remove, "remove", false, "delete what is stored for the agent")
		return f.login
	},
}

func (f *loginFlags) login(ctx context.Context, in invocation) error {
	d, err := dirs.Find()
	if err != nil {
		return err
	}
	config, err := specfile.LoadConfig(ctx, d.Config, d.Home)
	if err != nil {
		return err
	}
	agent, store := in.name(), login.In(d.State)
	if agent == "" {
		return usagef("the agents are "+text.Join(config.AgentNames(), "and"), "login needs an agent's name")
	}
	// A spec's own agents are left out: it would choose the hosts that a stored key is good for.
	credentials, err := config.Credentials(agent)
	if err != nil {
		return usageError{err}
	}
	names := slices.Sorted(maps.Keys(credentials))
	switch {
	case len(names) == 0:
		return advice.Errorf("add  credentials  to its definition if it needs some", "agent %s has no credentials", agent)
	case f.as != "" && !slices.Contains(names, f.as):
		return usagef("it has "+text.Join(names, "and"), "agent %s has no credential of that name", agent)
	case f.as != "":
		names = []string{f.as}
	}
	if f.remove {
		return logOut(ctx, store, names)
	}
	value, err := readCredential(ctx, names, credentials)
	if err != nil {
		return err
	}
	name, err := kindOf(value, names, credentials)
	if err != nil {
		return err
	}
	var hosts []egress.Pattern
	for _, host := range credentials[name].Hosts {
		pattern, err := egress.ParsePattern(host)
		if err != nil {
			return advice.Wrap(err, "correct the credential's hosts in "+filepath.Join(d.Config, specfile.ConfigName))
		}
		hosts = append(hosts, pattern)
	}
	source, err := store.Save(ctx, name, value, hosts, !f.noKeyring)
	if err != nil {
		return err
	}
	notifyf("stored %s in %v, for %s only", name, source, text.Join(hosts, "and"))
	if bound, ok := config.Secrets[name]; ok {
		notifyf("warning: your config.cue has it read from %v instead", bound)
	} else if os.Getenv(name) != "" {
		notifyf("warning: while the variable %s is set, that is used instead", name)
	}
	return nil
}

func logOut(ctx context.Context, store login.Store, names []string) error {
	stored := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !store.Has(name) })
	if len(stored) == 0 {
		notifyf("nothing is stored as %s", text.Join(names, "or"))
	}
	for _, name := range stored {
		if err := store.Remove(ctx, name); err != nil {
			return err
		}
		notifyf("removed %s", name)
	}
	return nil
}

// readCredential takes it from standard input, and on a terminal does not show it.
func readCredential(ctx context.Context, names []string, credentials map[string]specfile.Credential) (string, error) {
	read := func() ([]byte, error) { return fsutil.ReadAll(os.Stdin, 2*maxCredential) }
	if state, err := term.GetState(int(os.Stdin.Fd())); err == nil {
		defer func() { _ = term.Restore(int(os.Stdin.Fd()), state); fmt.Fprintln(os.Stderr) }()
		for _, name := range names {
			labelled(name, cmp.Or(credentials[name].About, "a credential"))
		}
		fmt.Fprint(os.Stderr, "Paste it (it is not shown): ")
		read = func() ([]byte, error) { return term.ReadPassword(int(os.Stdin.Fd())) }
	}
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = read()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err := <-done:
		if err != nil && !errors.Is(err, fsutil.ErrTooLarge) && !errors.Is(err, io.EOF) {
			return "", err
		}
		value := strings.TrimSpace(string(fsutil.Text(data)))
		return value, checkCredential(value, errors.Is(err, fsutil.ErrTooLarge))
	}
}

func checkCredential(value string, tooLarge bool) error {
	const hint = "give the API key or the long-lived token alone"
	switch {
	case strings.HasPrefix(value, "{") || strings.HasPrefix(value, "sk-ant-ort"):
		return advice.Errorf(hint, "that is a saved session or its refresh token, whose use would log you out on this machine")
	case tooLarge || len(value) > maxCredential:
		return advice.Errorf(hint, "that is longer than %d bytes", maxCredential)
	case value == "":
		return advice.Errorf("paste it at the prompt, or pipe it to standard input", "no credential was given")
	case strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\'' }):
		return advice.Errorf(hint, "that holds a space, a quote or a character that no key does")
	}
	return nil
}

// kindOf returns the only one of names, or else the one with the longest prefix that value has.
func kindOf(value string, names []string, credentials map[string]specfile.Credential) (string, error) {
	if len(names) == 1 {
		return names[0], nil
	}
	best := ""
	for _, name := range names {
		if prefix := credentials[name].Prefix; strings.HasPrefix(value, prefix) && len(prefix) > len(credentials[best].Prefix) {
			best = name
		}
	}
	if best == "" {
		return "", advice.Errorf("say which with --as "+text.Join(names, "or"), "cannot tell which kind of credential that is")
	}
	return best, nil
}
