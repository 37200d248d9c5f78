package main

import (
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentspec/agentspec/test/testenv"
)

var runc = testenv.Runtime{Target: "runc", Program: "runc"}

func TestDiffOnATerminalIsPagedColouredAndEscaped(t *testing.T) {
	p := testenv.NewProject(t, runc, "host")
	p.Run(`printf 'safe\r\033[2Kevil \342\200\256\n' >"$(printf 'f\033[2J')"`).OK().Omits("\x1b")
	p.Env = append(p.Env, "PAGER=sed s/^/paged:/; echo end")
	term := p.OnTerminal(p.Command("agentspec", "diff"))
	term.Await("end")
	term.Wait().OK().Says("paged:\x1b[32m" + `+safe\r\x1b[2Kevil \u202e` + "\x1b[m").Omits("\x1b[2")
}

func TestApprovalIsAskedOnceOnATerminal(t *testing.T) {
	p := testenv.NewProject(t, runc, "host")
	p.Spec(`mounts: "/m": source: "/usr/share"`)
	for _, c := range []struct {
		answer string
		status int
	}{{"\r", 125}, {"y\r", 0}} {
		term := p.OnTerminal(p.Command("agentspec", "run", "--", "true"))
		term.Await("[y/N]")
		term.Type(c.answer)
		term.Wait().Exits(c.status).Says(`read "/usr/share"`)
	}
	p.Agentspec("run", "--", "true").OK()
}

func TestPullShowsABarOnATerminal(t *testing.T) {
	image := testenv.NewRegistry(t).Push(t, "app:1", testenv.Image(t, v1.Config{}, testenv.Busybox(t, "sh")))
	p := testenv.NewProject(t, runc, image)
	term := p.OnTerminal(p.RunCommand("echo done"))
	term.Await("done")
	term.Wait().OK().Says("\rpulling " + image + " [====================]").Says("\runpacking")
}

func TestANulDoesNotHideTextOnATerminal(t *testing.T) {
	p := testenv.NewProject(t, runc, "host")
	p.Write("old", "echo hello\n")
	p.Run(`printf 'echo hidden command\n#\0\n' >script; printf 'echo padded\343\205\244\n' >>old; head -c 500 /dev/zero >>old`).OK()
	p.Sh("agentspec diff | git apply --check")
	p.Agentspec("apply").Exits(1).Says("old: it was text").Omits("script:")
	p.Env = append(p.Env, "PAGER=cat; echo end")
	term := p.OnTerminal(p.Command("agentspec", "diff"))
	term.Await("end")
	term.Wait().OK().Says("+echo hidden command").Says("a NUL makes binary").Says(`+echo padded\u3164`)
}
