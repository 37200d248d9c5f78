package main

import (
	"fmt"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// A bind mount gives a directory a second name, as another case or a firmlink does on a Mac.
func TestMountGuardsKnowADirectoryByAnyName(t *testing.T) {
	t.Parallel()
	p := testenv.NewProject(t, testenv.Named("runc"), "host")
	alias := testenv.TempDir(t)
	testenv.WriteFile(t, p.Home+"/.gnupg/key", "")
	testenv.WriteFile(t, p.Home+"/data/file", "")
	testenv.WriteFile(t, p.State()+"/file", "")
	check := func(dir string) testenv.Result {
		return p.Start(p.Command("unshare", "-Urm", "sh", "-ec", `mount --bind "$0" "$1"; agentspec check`, dir, alias)).Wait()
	}
	p.Spec(fmt.Sprintf(`mounts: "/m": source: %q`, alias))
	check(p.Home + "/data").OK()
	check(p.Home).Exits(1).Says("it holds your home directory")
	check(p.Dir).Exits(1).Says("it holds the real workspace")
	check(p.Dir + "/.git").Exits(1).Says("this repository's git directory")
	check(p.State()).Exits(1).Says("agentspec keeps its approvals")
	check(p.Home + "/.gnupg").Exits(1).Says("keep their sockets there")
}
