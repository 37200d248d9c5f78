package faults

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// The disk is a small tmpfs in a mount namespace of the test's own, and is filled to leave a random amount free.
func TestAFullDisk(t *testing.T) {
	const (
		work  = `for i in 1 2 3 4 5 6; do head -c 100000 /dev/urandom >new$i; done; md5sum new*`
		whole = `free; agentspec apply; md5sum new* | cmp - ../../sums`
		run   = `agentspec run --target runc -- sh -c`
	)
	for stage, script := range map[string]string{
		"pull":     `fill $((FREE * 3)); fails ` + run + ` true; free; ` + run + ` true`,
		"snapshot": run + ` true; head -c 700000 /dev/urandom >big; fill $FREE; fails ` + run + ` true; free; ` + run + ` 'md5sum big' >../../sums; md5sum big | cmp - ../../sums`,
		"run":      run + ` '` + work + `; cat /dev/zero >~/hog' >../../sums 2>../../said || true; grep -q 'No space' ../../said; rm $STATE/workspaces/*/runs/*/sandbox/home/hog; ` + whole,
		"record": `mkfifo ../../go; ` + run + ` '` + work + `; read -r _' <../../go >../../sums 2>../../said & exec 3>../../go
			until grep -q new6 ../../sums; do sleep 0.05; done; fill $FREE; exec 3>&-; ! wait $!; grep -q 'nothing is lost: make room' ../../said || { cat ../../said; false; }; fails agentspec diff; agentspec prune --all || true; ` + whole,
		"apply": run + ` '` + work + `' >../../sums; fill $FREE; fails agentspec apply; test -z "$(ls -A | grep -e new -e apply)"; ` + whole,
	} {
		for seed := range uint64(scale(2, 10)) {
			t.Run(fmt.Sprint(stage, seed), func(t *testing.T) {
				t.Parallel()
				p := testenv.NewProject(t, testenv.Named("runc"), testenv.NewRegistry(t).Push(t, "busybox:1", testenv.Image(t, v1.Config{}, testenv.Busybox(t))))
				p.Env = append(p.Env, fmt.Sprint("FREE=", seed*uint64(rand.New(rand.NewPCG(seed, 4)).IntN(50))), "AGENTSPEC_WORKSPACES="+[]string{"copy", "overlay", "spare"}[seed%3])
				p.Start(p.Command("unshare", "-Urm", "sh", "-ec", `agentspec lock; mkdir ../disk; mount -t tmpfs -o size=12m none ../disk; cp -r . ../disk/repo; cd ../disk/repo
					export AGENTSPEC_HOME=$PWD/../home; STATE=$AGENTSPEC_HOME/state
					fill() { cat /dev/zero >../filler || true; truncate -s -$1K ../filler; }
					free() { rm -f ../filler; }
					fails() { if "$@" 2>../../said; then exit 1; fi; cat ../../said >&2; grep -qi -e 'no space left' -e diskspace ../../said; grep -q 'hint: .*make room' ../../said; }
					`+script)).Wait().OK()
			})
		}
	}
}
