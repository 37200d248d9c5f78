package conformance

import "testing"

func filesInAndOut(_ *testing.T, s sandbox) {
	s.Write(".gitignore", ".env\nout\n")
	s.Write(".env", "API_KEY=k3Jx9-Qm2Lp7\n")
	s.Spec(`workspace: include: [".env"]`)
	s.start("-d", "--", "sh", "-c", "until [ -e ~/end ]; do sleep 0.1; done; cp .env leak").OK()
	s.Agentspec("exec", "--", "sh", "-c", "mkdir out; cp .env out/a").OK()
	s.Agentspec("cp", "1:out", "../fetched").OK()
	s.Sh("cmp .env ../fetched/a")
	s.Agentspec("cp", ".gitignore", "1:~/end") // The run may end before this does.
	s.Agentspec("wait").OK().Says("API_KEY in .env")
	s.Agentspec("diff", "--name-only").OK().Prints("leak\n")
	s.Agentspec("cp", ".gitignore", "1:later").OK()
	s.start("--resume", "1", "--", "cat", ".env", "later").OK().Prints("API_KEY=k3Jx9-Qm2Lp7\n.env\nout\n")
}
