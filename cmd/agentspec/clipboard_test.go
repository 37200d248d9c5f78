package main

import (
	"path/filepath"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

const (
	// copying writes the clipboard on standard output, and asks for it on standard error.
	copying   = `printf 'out<\033]5'; printf '2;c;eA==\a>'; printf 'err<\033]52;c;?\a>' >&2`
	copiedOut = "out<\x1b]52;c;eA==\a>"
	copiedErr = "err<\x1b]52;c;?\a>"
)

func TestTheClipboardIsKeptFromOutputUnlessAllowed(t *testing.T) {
	p := testenv.NewProject(t, runc, "host")
	p.Env = append(p.Env, "COPYING="+copying)
	p.Agentspec("run", "-d", "--name", "ended", "--", "sh", "-c", copying+"; touch changed").OK()
	p.Agentspec("wait", "ended").OK()
	p.Agentspec("run", "-d", "--name", "going", "--", "sh", "-c", "echo ready; while read line; do "+copying+"; done").OK()
	defer p.Agentspec("stop", "going")

	check := func(out, err string) {
		t.Helper()
		for line, wanted := range map[string][]string{
			`agentspec run -- sh -c "$COPYING"`:                   {out, err},
			`agentspec run -- sh -c "$COPYING" </dev/null`:        {out, err},
			`agentspec run -- sh -c "$COPYING" >/dev/null`:        {err},
			`agentspec run -- sh -c "$COPYING" 2>/dev/null`:       {out},
			`agentspec exec going -- sh -c "$COPYING"`:            {out, err},
			`agentspec exec going -- sh -c "$COPYING" </dev/null`: {out, err},
			`agentspec log ended --output`:                        {out, err},
			`agentspec attach ended`:                              {out, err},
			`agentspec run -- sh -c "$COPYING" 2>/dev/null | cat`: {copiedOut},
		} {
			term := p.OnTerminal(p.Command("sh", "-c", line))
			for _, text := range wanted {
				term.Await(text)
			}
			term.Wait().OK()
		}
		attached := p.OnTerminal(p.Command("agentspec", "attach", "going"))
		attached.Await("ready")
		attached.Type("\r")
		attached.Await(out + err)
		attached.Type("\x1d")
		attached.Wait().OK()
	}
	check("out<>", "err<>")
	p.Run(copying).OK().Prints(copiedOut).Says(copiedErr)
	p.Agentspec("exec", "going", "--", "sh", "-c", copying).OK().Prints(copiedOut).Says(copiedErr)
	p.Agentspec("log", "ended", "--output").OK().Prints(copiedOut + copiedErr)

	config := filepath.Join(p.Home, ".config/agentspec/config.cue")
	testenv.WriteFile(t, config, "terminal: clipboard: true\n")
	check(copiedOut, copiedErr)

	testenv.WriteFile(t, config, "terminal: clipboard: true\nmistake: 1\n")
	term := p.OnTerminal(p.Command("agentspec", "log", "ended", "--output"))
	term.Await("out<>")
	term.Wait().OK().Says("cannot use the clipboard")
}

func TestPrepareCannotUseTheClipboard(t *testing.T) {
	p := testenv.NewProject(t, runc, "host")
	p.Write("copying", copying+"; echo; exit 1")
	p.Spec(`prepare: run: ["sh copying"]`)
	term := p.OnTerminal(p.RunCommand("true"))
	term.Await("hint:")
	term.Wait().Says(`err<\x1b]52;c;?\a>`).Omits("\x1b]")
}
