package mounts

import (
	"errors"
	"io/fs"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestAVolumesLife(t *testing.T) {
	r := newRig(t)
	first := newDisk("/data/seed=image")
	writer := r.start(first, named("store", "/data"))
	idle := newDisk()
	bystander := r.start(idle, named("store", "/data"))
	other, warnings, err := r.attach(named("store", "/data"))
	if err != nil || len(warnings) != 1 {
		t.Errorf("sharing a volume gives %v and the warnings %q", err, warnings)
	}
	first.put("/data/row=1")
	testenv.Check(t, writer.CopyOut(t.Context(), first))
	testenv.Check(t, bystander.CopyOut(t.Context(), idle))

	next := newDisk("/elsewhere/hidden=image")
	reader := r.start(next, named("store", "/elsewhere"))
	next.holds(t, "/elsewhere/row=1 /elsewhere/seed=image")

	if err := r.Remove("store"); !errors.Is(err, ErrInUse) {
		t.Errorf("removing a volume in use: %v", err)
	}
	for _, set := range []*Set{writer, bystander, other, reader} {
		set.Release()
	}
	testenv.Check(t, r.Remove("store"))
	if err := r.Remove("store"); !errors.Is(err, fs.ErrNotExist) || r.bytes != 0 {
		t.Errorf("after its removal: %v, and %d bytes", err, r.bytes)
	}
}

func TestARestartEmptiesOnlyATmpfs(t *testing.T) {
	container := newDisk("/own/a=image", "/bare/a=image", "/tmp/a=image")
	set := newRig(t).start(container, named("", "/own"), Mount{Kind: Volume, Target: "/bare", NoCopy: true}, Mount{Kind: Tmpfs, Target: "/tmp"})
	container.holds(t, "/own/a=image")
	container.put("/own/b=1", "/bare/b=1", "/tmp/b=1")
	testenv.Check(t, set.CopyOut(t.Context(), container))
	testenv.Check(t, set.CopyIn(t.Context(), container))
	container.holds(t, "/bare/b=1 /own/a=image /own/b=1")
}

func TestAFullStoreLosesNothing(t *testing.T) {
	r := newRig(t)
	r.limit = 16 << 10
	container := newDisk("/data/seed=image")
	set := r.start(container, named("store", "/data"))
	container.put("/data/big=" + strings.Repeat("x", 16<<10))
	fails(t, set.CopyOut(t.Context(), container), "at their limit")
	testenv.Check(t, set.CopyIn(t.Context(), container))
	if _, kept := container.files["/data/big"]; !kept {
		t.Error("the next start replaced the only copy")
	}
	next := newDisk()
	r.start(next, named("store", "/data"))
	next.holds(t, "/data/seed=image")
}

func TestTheNamesAndTheNumberOfVolumes(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"..", "../up", "a/b", "/etc", "a", "name\n", "-flag", strings.Repeat("n", 256)} {
		_, err := r.Create(name, nil)
		fails(t, err, "not a volume's name")
	}
	for range maxVolumes {
		_, err := r.Create("", nil)
		testenv.Check(t, err)
	}
	_, _, err := r.attach(named("another", "/data"))
	fails(t, err, "at most 256 volumes")
}
