package conformance

import (
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestVerifyFailsIfTheSpecsSandboxGivesNoReport(t *testing.T) {
	testenv.OnceOnly(t)
	t.Parallel()
	s := sandbox{Project: testenv.NewProject(t, testenv.Named("runc"), "host")}
	s.Sh(`mkdir ../bin; printf '#!/bin/sh\nkill -9 $PPID' >../bin/gemini; chmod +x ../bin/*`)
	s.Env = append(s.Env, "PATH="+s.Root+"/bin:"+testenv.Path())
	s.Spec(`agent: "gemini"`)
	s.Agentspec("verify", "--target", "runc").OK().Says("not tried").Says("agentspec trust")
	s.Agentspec("trust").OK()
	s.Agentspec("verify", "--target", "runc").Exits(1).Says("BROKEN the spec's agent starts: the probes gave no report")
}

func TestVerifyStartsNoServiceAndNeedsNoSecret(t *testing.T) {
	testenv.OnceOnly(t)
	t.Parallel()
	rt, registry := testenv.Named("runc"), testenv.NewRegistry(t)
	s := sandbox{testenv.NewProject(t, rt, "host"), registry}
	s.Spec(`services: db: {image: "` + imageFor(t, rt, registry) + `", command: ["false"]}
		secrets: UNSET: {}
		prepare: run: ["false"]`)
	s.Agentspec("trust").OK()
	s.Sh("cat agent.lock >../before 2>/dev/null || true")
	s.Agentspec("verify", "--target", "runc").OK().Says("held   git works")
	s.Sh("cat agent.lock 2>/dev/null | cmp - ../before")
	s.Agentspec("ls").OK().Says("no runs")
}
