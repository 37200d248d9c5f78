package conformance

import (
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// forked takes a fork from a checkpoint that a run kept by itself, while that run goes on and after it is gone.
func forked(t *testing.T, s sandbox) {
	s.Env = append(s.Env, "AGENTSPEC_CHECKPOINT_INTERVAL=200ms")
	s.Write("gone", "x")
	s.Spec(`agent: {name: "acme", conversations: "~/chats/*", commands: interactive: ["sh"]}`)
	const work = "mkdir ~/chats; echo said >~/chats/1; rm gone; echo one >~/a; cp ~/a a; touch last; exec sleep 600"
	s.start("-d", "--name", "bg", "--", "sh", "-c", work).OK()
	t.Cleanup(func() { s.Agentspec("stop", "bg") })
	var point string
	if !testenv.Eventually(func() bool {
		for line := range strings.Lines(s.Agentspec("checkpoints", "bg").OK().Stdout) {
			if strings.HasSuffix(line, " last\n") {
				point = strings.Fields(line)[0]
			}
		}
		return point != ""
	}) {
		t.Fatal("the run kept no checkpoint")
	}
	s.Agentspec("exec", "bg", "--", "sh", "-c", "echo more >>~/chats/1; echo two >a").OK()
	s.start("--fork", "bg", "--", "sh", "-c", "cat a ~/chats/1; echo fork >a").OK().Prints("two\nsaid\nmore\n")
	s.Agentspec("exec", "bg", "--", "cat", "a").OK().Prints("two\n")
	s.start("--fork", point, "--name", "old", "--", "sh", "-c", "cat a ~/chats/1; test ! -e ~/a; test ! -e gone").OK().Prints("one\nsaid\n")
	s.Agentspec("stop", "bg").OK()
	s.Agentspec("discard", "bg").OK()
	s.start("--resume", "old", "--", "sh", "-c", "cat ~/chats/1 >b").OK()
	s.Agentspec("apply", "old").OK()
	if got := s.Sh("cat a b; test ! -e gone"); got != "one\nsaid\n" {
		t.Errorf("the files hold %q", got)
	}
}
