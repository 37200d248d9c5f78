package conformance

import (
	"testing"

	"github.com/agentspec/agentspec/compiler/plan"
)

// sudoGivesRoot changes the image as root, as a package manager does, and finds that again after a resume.
func sudoGivesRoot(_ *testing.T, s sandbox) {
	s.Spec("sudo: true")
	if !s.enforces(plan.Sudo) {
		s.Run("echo ran").Exits(125).Prints("").Says("cannot enforce sudo")
		return
	}
	const install = `mkdir -p /usr/lib/tool /opt/tool && id -u >/usr/lib/tool/id && chown 5:5 /usr/lib/tool/id && echo new >/opt/tool/file && rm /bin/wc`
	s.Run("sudo sh -c '" + install + "' && echo piped | sudo tee made").OK().Prints("piped\n")
	s.Agentspec("diff").OK().Says("+piped")

	cmd := s.Command("agentspec", "run", "--trust", "--resume", "1", "--", "sh", "-c",
		"cat /usr/lib/tool/id /opt/tool/file; test -e /bin/wc || echo gone; read -r _ || true")
	stdin, _ := cmd.StdinPipe()
	p := s.Start(cmd)
	p.Await("gone")
	s.Agentspec("exec", "1", "--root", "--", "id", "-u").OK().Prints("0\n")
	stdin.Close()
	p.Wait().OK().Prints("0\nnew\ngone\n")
	s.Agentspec("verify", "--target", string(s.Runtime.Target)).OK().Says("the root of sudo")
}
