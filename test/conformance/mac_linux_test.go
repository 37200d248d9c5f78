package conformance

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// Each step of a launch fails in turn. The stand-ins note their calls.
func TestAFailedStepLeavesNothing(t *testing.T) {
	testenv.OnceOnly(t)
	for _, c := range []struct{ target, program, step, words, want, last string }{
		{"tart", "tart", "list", "no home", "Tart does not answer", "list"},
		{"tart", "tart", "clone", "no space left", "no space left", "delete"},
		{"tart", "tart", "set", "too little memory", "too little memory", "delete"},
		{"tart", "tart", "run", "The number of VMs exceeds the system limit", "two macOS machines at a time", "delete"},
		{"tart", "tart", "run", "root privileges are required to run Softnet", "without Softnet the machine would have the network", "delete"},
		{"apple", "container", "system", "not registered", "container system start", "system"},
		{"apple", "container", "image", "XPC connection error", "container system start", "image"},
		{"apple", "container", "run", "no kernel", "no kernel", "delete"},
		{"apple", "container", "exec", "not running", "not running", "delete"},
		{"seatbelt", "sandbox-exec", "-f", "sandbox_apply: Operation not permitted", "does not nest", "-f"},
	} {
		t.Run(c.target+"/"+c.step, func(t *testing.T) {
			t.Parallel()
			rt, registry := testenv.Named(c.target), testenv.NewRegistry(t)
			s := sandbox{testenv.NewProject(t, rt, imageFor(t, rt, registry)), registry}
			s.skipIfRefused()
			testenv.WriteFile(t, filepath.Join(s.Root, c.program, "fail-"+c.step), c.words)
			s.Sh(fmt.Sprintf(`mkdir ../bin; printf '#!/bin/sh\nSTANDIN_DIR=%s exec %s "$@"' >../bin/%s; chmod +x ../bin/*`, s.Root, rt.Program, c.program))
			s.Env = append(s.Env, "PATH="+s.Root+"/bin:"+filepath.Dir(rt.Program)+":"+testenv.Path())
			s.Run("true").Exits(125).Says(c.want)
			s.Sh(fmt.Sprintf(`tail -1 ../%s/calls | grep -e '^%s'; ! grep the-users-own ../%[1]s/calls`, c.program, c.last))
			s.Agentspec("ls").OK().Says("no runs")
		})
	}
}

func TestTartIsRefusedWithoutSoftnet(t *testing.T) {
	rt := testenv.Named("tart")
	s := testenv.NewProject(t, rt, imageFor(t, rt, testenv.NewRegistry(t)))
	s.Sh("mkdir ../bin; ln -s " + rt.Program + " ../bin")
	s.Env = append(s.Env, "PATH="+s.Root+"/bin:"+testenv.Path())
	s.Run("true").Exits(125).Says("this needs softnet")
}
