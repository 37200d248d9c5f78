package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/project"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
)

type loginFlags struct {
	as                         string
	remove, noKeyring, chatGPT bool
}

var loginCommand = command{
	name:      "login",
	arguments: "AGENT [--as NAME | --chatgpt] [--no-keyring] [--remove]",
	summary:   "Store an agent's API key, token or sign-in, which no sandbox sees",
	example:   "agentspec login claude",
	maxArgs:   1,
	define: func(flags *pflag.FlagSet) action {
		var f loginFlags
		flags.StringVar(&f.as, "as", "", "it is the credential `NAME` (default: the one whose values start like it)")
		flags.BoolVar(&f.chatGPT, "chatgpt", false, "sign in to a ChatGPT plan, for codex")
		flags.BoolVar(&f.noKeyring, "no-keyring", false, "keep it in a file that only you can read")
		flags.BoolVar(&f.remove, "remove", false, "delete what is stored for the agent")
		return f.login
	},
}

func (f *loginFlags) login(ctx context.Context, in invocation) error {
	config, err := compiler.LoadConfig(ctx, "")
	if err != nil {
		return err
	}
	agent := in.argument()
	if agent == "" {
		return usagef("the agents are "+text.Join(config.Agents(), "and"), "login needs an agent's name")
	}
	login, err := project.OpenLogin(config, agent, in.options())
	if err != nil {
		return usageError{err}
	}
	names := slices.Sorted(maps.Keys(login.Credentials))
	hasPlan := slices.Contains(names, plan.ChatGPTLogin)
	switch {
	case f.chatGPT && (!hasPlan || f.as != ""):
		return usagef("use  agentspec login codex --chatgpt", "--chatgpt is for codex alone, and takes no --as")
	case f.chatGPT:
		names = []string{plan.ChatGPTLogin}
	case len(names) == 0:
		return advice.Errorf("add  credentials  to its definition if it needs some", "agent %s has no credentials", agent)
	case f.as != "" && !slices.Contains(names, f.as):
		return usagef("it has "+text.Join(names, "and"), "agent %s has no credential of that name", agent)
	case f.as != "":
		names = []string{f.as}
	}
	if f.remove {
		return logOut(ctx, login, names)
	}
	if slices.Equal(names, []string{plan.ChatGPTLogin}) {
		return login.SignIn(ctx, showDeviceCode)
	}
	value, err := readCredential(ctx, names, login.Credentials)
	if err != nil {
		return err
	}
	if value == "" && hasPlan && f.as == "" && term.IsTerminal(int(os.Stdin.Fd())) {
		return login.SignIn(ctx, showDeviceCode)
	}
	if f.noKeyring {
		return login.Save(ctx, f.as, value, project.InFile)
	}
	return login.Save(ctx, f.as, value, project.InKeyring)
}

func showDeviceCode(page, code string) {
	notifyf("open %s, and enter the code %s; it is good for 15 minutes", page, text.Escape(code))
}

func logOut(ctx context.Context, login *project.Login, names []string) error {
	found := false
	for _, name := range names {
		removed, err := login.Remove(ctx, name)
		if err != nil {
			return err
		}
		if removed {
			found = true
			notifyf("removed %s", name)
		}
	}
	if !found {
		notifyf("nothing is stored as %s", text.Join(names, "or"))
	}
	return nil
}

// readCredential reads a credential from standard input. A terminal does not echo it.
func readCredential(ctx context.Context, names []string, credentials map[string]compiler.Credential) (string, error) {
	read := func() ([]byte, error) { return fsutil.ReadAll(os.Stdin, 2*project.MaxCredential) }
	if state, err := term.GetState(int(os.Stdin.Fd())); err == nil {
		defer func() {
			_ = term.Restore(int(os.Stdin.Fd()), state)
			fmt.Fprintln(os.Stderr)
		}()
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
		if errors.Is(err, fsutil.ErrTooLarge) {
			return "", project.ErrLongCredential
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return "", err
		}
		return strings.TrimSpace(string(fsutil.Text(data))), nil
	}
}
