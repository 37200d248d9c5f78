package mounts

import (
	"archive/tar"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

func TestABindStaysInTheWorkspace(t *testing.T) {
	r := newRig(t, "/secret=key", "/workshop/a=1", "/work/out->/secret", "/work/hop->/work/out", "/work/loop->/work/loop", "/work/up->/work/..")
	r.agent.add(testenv.Entry{Header: tar.Header{Name: "/work/pipe", Typeflag: tar.TypeFifo}})
	for source, words := range map[string]string{
		"/":                    "outside the workspace",
		"/secret":              "outside the workspace",
		"/absent":              "outside the workspace",
		"/workshop":            "outside the workspace",
		"/work/..":             "outside the workspace",
		"/work/a/../../secret": "outside the workspace",
		"/work/out":            "outside the workspace",
		"/work/hop":            "outside the workspace",
		"/work/up":             "outside the workspace",
		"/work/loop":           "too many levels",
		"/work/pipe":           "must be a file or a directory",
		"/work/docker.sock":    "cannot have the Docker socket",
		"/work/podman.sock":    "cannot have the Docker socket",
		"work":                 "absolute path",
		"/work/a\x00":          "absolute path",
	} {
		_, _, err := r.attach(Mount{Kind: Bind, Source: source, Target: "/data", MakeSource: true})
		fails(t, err, words)
		if !errors.Is(err, ErrInvalid) {
			t.Errorf("%q: the request is not blamed for %v", source, err)
		}
	}
	if slices.ContainsFunc(r.agent.asked, func(name string) bool { return !strings.HasPrefix(name, "/work/") }) {
		t.Errorf("the guest was asked about %q", r.agent.asked)
	}
}

func TestASourceIsJudgedAgainAtTheStart(t *testing.T) {
	r := newRig(t, "/secret=key", "/work/a=1")
	set, _, err := r.attach(bind("/work/a", "/a"))
	testenv.Check(t, err)
	r.agent.put("/work/a->/secret")
	fails(t, set.CopyIn(t.Context(), newDisk()), "outside the workspace")
}

func TestAMissingSourceIsMadeOnlyOnRequest(t *testing.T) {
	r := newRig(t, "/work/")
	m := bind("/work/new", "/data")
	_, _, err := r.attach(m)
	fails(t, err, "bind source path does not exist")
	m.MakeSource = true
	container := newDisk()
	set := r.start(container, m)
	container.put("/data/result=1")
	testenv.Check(t, set.CopyOut(t.Context(), container))
	r.agent.holds(t, "/work/new/result=1")
}

func TestAnImagesSymlinksLeadATargetOnlyWhereAMountCanBe(t *testing.T) {
	r := newRig(t, "/work/a=1")
	for link, words := range map[string]string{
		"/proc/sys": "nothing can be mounted", "/": "nothing can be mounted", "/data": "too many levels", "/other": "the same place",
	} {
		set, _, err := r.attach(bind("/work", "/data"), bind("/work", "/other"))
		testenv.Check(t, err)
		fails(t, set.CopyIn(t.Context(), newDisk("/data->"+link)), words)
	}
	container := newDisk("/var/run->/run", "/run/app/hidden=image")
	r.start(container, bind("/work", "/var/run/app"))
	container.holds(t, "/run/app/a=1 /var/run->/run")
}

func TestABindIsMergedWithTheAgentsWork(t *testing.T) {
	type step func(agent, container *disk)
	agent := func(files ...string) step { return func(a, _ *disk) { a.put(files...) } }
	container := func(files ...string) step { return func(_, c *disk) { c.put(files...) } }
	removes := func(name string) step { return func(_, c *disk) { c.remove(name) } }
	for name, c := range map[string]struct {
		steps []step
		want  string
	}{
		"each writes its own":        {[]step{agent("/work/a=agent"), container("/work/d/c=new")}, "/work/a=agent /work/d/b=1 /work/d/c=new"},
		"the container writes later": {[]step{agent("/work/a=agent"), container("/work/a=new")}, "/work/a=new /work/d/b=1"},
		"the agent writes later":     {[]step{container("/work/a=new"), agent("/work/a=agent")}, "/work/a=agent /work/d/b=1"},
		"a removal":                  {[]step{removes("/work/d")}, "/work/a=1"},
		"a removal of all":           {[]step{agent("/work/a=agent", "/work/d/c=agent"), removes("/work")}, "/work/a=agent /work/d/c=agent"},
		"kinds are swapped":          {[]step{container("/work/a/", "/work/a/x=new", "/work/d=new")}, "/work/a/x=new /work/d=new"},
		"a directory in use becomes a file": {
			[]step{agent("/work/d/c=agent"), container("/work/d=new", "/work/e=new")}, "/work/a=1 /work/d/c=agent /work/e=new",
		},
		"the agent puts a symlink in the way": {[]step{agent("/work/d->/etc"), container("/work/d/b=new")}, "/work/a=1 /work/d->/etc"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "/work/a=1", "/work/d/b=1")
			files := newDisk()
			set := r.start(files, bind("/work", "/work"))
			for _, step := range c.steps {
				step(r.agent, files)
			}
			testenv.Check(t, set.CopyOut(t.Context(), files))
			r.agent.holds(t, c.want)
		})
	}
}

func TestOnlyWritableBindsGoBack(t *testing.T) {
	r := newRig(t, "/work/app/modules/m=agent", "/work/conf=1", "/work/notes=1")
	readOnly := bind("/work/conf", "/app/conf")
	readOnly.ReadOnly = true
	container := newDisk("/app/modules/m=image")
	set := r.start(container, readOnly, named("", "/app/modules"), bind("/work/app", "/app"), bind("/work/notes", "/etc/renamed"))
	container.holds(t, "/app/conf=1 /app/modules/m=image /etc/renamed=1")
	container.put("/app/conf=2", "/app/modules/m=2", "/app/out=2", "/etc/renamed=2")
	testenv.Check(t, set.CopyOut(t.Context(), container))
	r.agent.holds(t, "/work/app/modules/m=agent /work/app/out=2 /work/conf=1 /work/notes=2")
}

func TestAContainerCannotTurnItsSourceIntoASymlink(t *testing.T) {
	r := newRig(t, "/work/notes=1")
	container := newDisk()
	set := r.start(container, bind("/work/notes", "/notes"))
	container.put("/notes->/secret")
	fails(t, set.CopyOut(t.Context(), container), "another kind of file")
	r.agent.holds(t, "/work/notes=1")
}

func TestNothingGoesBackThroughASourceThatHasBecomeASymlink(t *testing.T) {
	r := newRig(t, "/secret/a=key", "/work/src/a=1")
	container := newDisk()
	set := r.start(container, bind("/work/src", "/data"))
	container.put("/data/a=2")
	r.agent.put("/work/src->/secret")
	fails(t, set.CopyOut(t.Context(), container), "no longer the same kind of file")
	r.agent.holds(t, "/secret/a=key /work/src->/secret")
}

func TestABindsOwnModeDoesNotGoBack(t *testing.T) {
	r := newRig(t, "/work/a=1")
	before := r.agent.files["/work"].Mode
	container := newDisk()
	set := r.start(container, bind("/work", "/data"))
	closed := container.files["/data"]
	closed.Mode = 0o500
	container.add(closed)
	testenv.Check(t, set.CopyOut(t.Context(), container))
	if got := r.agent.files["/work"].Mode; got != before {
		t.Errorf("the workspace has the mode %o", got)
	}
}
