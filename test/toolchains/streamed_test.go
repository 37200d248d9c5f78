package toolchains_test

import (
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestAStreamedRunKeepsACacheOutOfItsChangesAndForAResume(t *testing.T) {
	if !testenv.Long() {
		t.Skip("a machine is slow to start; make test LONG=1 runs it")
	}
	image := testenv.NewRegistry(t).Push(t, "app:1", testenv.Image(t, v1.Config{}, testenv.Busybox(t)))
	p := testenv.NewProject(t, testenv.Named("qemu"), image)
	p.Run(`mkdir .cache; echo '*' >.cache/.gitignore; echo kept >.cache/x; echo work >notes`).
		OK().Says("left out by its own .gitignore: .cache/ (2 files)")
	p.Agentspec("diff", "--name-only").OK().Prints("notes\n")
	p.Agentspec("run", "--resume", "1", "--target", "qemu", "--", "cat", ".cache/x").OK().Prints("kept\n")
	p.Agentspec("apply").OK()
	p.Sh("test -f notes; test ! -e .cache")
}
