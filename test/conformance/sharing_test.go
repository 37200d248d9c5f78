package conformance

import (
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// gVisor remembers the sandbox's own files. It must hold back no write, and must not remember the user's.
func bothSidesSeeWritesAtOnce(t *testing.T, s sandbox) {
	if s.Runtime.Streamed {
		t.Skip("a streamed sandbox has copies")
	}
	s.Sh("mkdir ../data; echo old >../data/f")
	s.Write("notes", "old\n")
	s.Spec(`mounts: "/data": source: "../data"`)
	cmd := s.RunCommand(`cat /data/f /data/later; exec 3>>notes; echo first >&3; mkdir d; echo made >d/f; mv d moved; echo ready
		read _; cat /data/f /data/later; echo second >&3; echo written; read _`)
	stdin, err := cmd.StdinPipe()
	testenv.Check(t, err)
	p := s.Start(cmd)
	p.Await("ready")
	s.Agentspec("diff").OK().Says("+first\n").Says("moved/f")
	s.Sh("echo replaced >../data/new; mv ../data/new ../data/f; echo appeared >../data/later")
	_, _ = stdin.Write([]byte("\n"))
	p.Await("replaced\nappeared\nwritten")
	testenv.Check(t, p.Process.Kill())
	stdin.Close()
	p.Wait()
	s.Agentspec("diff").OK().Says("+first\n+second\n")
}
