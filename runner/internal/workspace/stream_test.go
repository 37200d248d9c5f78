package workspace

import (
	"archive/tar"
	"bytes"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/tree"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/volume"
	"github.com/agentspec/agentspec/test/testenv"
)

// A far sandbox is a directory, which answers as the guest does unless tamper says otherwise.
type far struct {
	*Stream
	*testenv.Project
	tamper func(order channel.FileOrder, reply []byte) []byte
}

func newFar(t *testing.T, script string) *far {
	p := testenv.NewProject(t, testenv.Runtime{Program: "git"}, "host")
	p.Sh(script)
	repo, err := git.Discover(t.Context(), p.Dir)
	testenv.Check(t, err)
	s := &Stream{At: "/workspace", Dir: p.Root + "/copy", Store: store.Store(p.Root + "/store")}
	s.Baseline, err = Provide(t.Context(), Source{Dir: p.Dir, Repo: repo}, volume.Dir(s.Dir), s.Store)
	testenv.Check(t, err)
	p.Dir = p.Root + "/sandbox"
	f := &far{Stream: s, Project: p}
	testenv.Check(t, fsutil.CopyTree(p.Dir, s.Dir))
	testenv.Check(t, s.Send(t.Context(), f.answer))
	return f
}

func (f *far) answer(order channel.FileOrder) (io.ReadWriteCloser, error) {
	var reply bytes.Buffer
	var err error
	switch {
	case order.Put != "":
		reply.WriteString(channel.Done)
	case order.List != "":
		err = tree.List(&reply, f.Project.Dir, order.Skip, order.Final)
	default:
		err = tree.SendFiles(&reply, f.Project.Dir, order.Get)
	}
	data := reply.Bytes()
	if f.tamper != nil {
		data = f.tamper(order, data)
	}
	return struct {
		io.ReadCloser
		io.Writer
	}{io.NopCloser(bytes.NewReader(data)), io.Discard}, err
}

func TestTransfersFollowRandomEdits(t *testing.T) {
	for seed := range uint64(8) {
		e := testenv.Editor{Rand: rand.New(rand.NewPCG(seed, 2))}
		f := newFar(t, e.Script(20))
		for round := range 4 {
			f.Sh(e.Script(12))
			testenv.Check(t, f.Transfer(t.Context(), f.answer, round == 3))
			if got, want := testenv.Tree(t, f.Stream.Dir), testenv.Tree(t, f.Project.Dir); !maps.Equal(got, want) {
				t.Fatalf("seed %d, round %d:\n%q\nwant:\n%q", seed, round, got, want)
			}
		}
	}
}

func TestIgnoredFilesStayBehind(t *testing.T) {
	f := newFar(t, "printf 'build/\n*.log\n' >.gitignore; echo a >tracked.log; git add -f tracked.log")
	f.Sh("mkdir -p build/deep sub/.git; echo x | tee build/deep/f new.log tracked.log sub/.git/config .git/COMMIT_EDITMSG >.gitignore; mkfifo pipe")
	for _, final := range []bool{false, true} {
		testenv.Check(t, f.Transfer(t.Context(), f.answer, final))
		if got := slices.Concat(f.Left.Ignored, f.Left.Special); !slices.Equal(got, []string{"build/", "new.log", "pipe", "sub/.git"}) {
			t.Errorf("left %q", got)
		}
	}
	if got := f.Sh("cd ../copy; ls -A . sub; cat tracked.log .git/COMMIT_EDITMSG"); got != ".:\n.git\n.gitignore\nagent.cue\nsub\ntracked.log\n\nsub:\nx\nx\n" {
		t.Errorf("the copy has %q", got)
	}
}

func TestAStreamThatIsCutShortChangesNothing(t *testing.T) {
	f := newFar(t, "mkdir d; echo 1 >d/a; echo 2 >b; echo 3 >c")
	before := testenv.Tree(t, f.Stream.Dir)
	f.Sh("rm -r d; seq 1000 >b; mv c z")
	for _, cutListing := range []bool{true, false} {
		for _, kept := range []float64{0, 0.1, 0.4, 0.7, 0.79} {
			f.tamper = func(order channel.FileOrder, reply []byte) []byte {
				if cutListing == (order.List != "") {
					return reply[:int(kept*float64(len(reply)))/512*512+int(kept*10)%2]
				}
				return reply
			}
			if err := f.Transfer(t.Context(), f.answer, true); err == nil || !maps.Equal(before, testenv.Tree(t, f.Stream.Dir)) {
				t.Fatalf("cut at %v: %v, and the copy has %q", kept, err, testenv.Tree(t, f.Stream.Dir))
			}
		}
	}
}

func TestAHostileStreamWritesNothingOutside(t *testing.T) {
	f := newFar(t, "echo 1 >a")
	outside := filepath.Join(f.Root, "outside")
	testenv.Check(t, os.Mkdir(outside, 0o755))
	end := testenv.Entry{Header: tar.Header{Typeflag: tree.End, Name: "."}}
	for listing, files := range map[string][]testenv.Entry{
		"f ../outside/x":      {testenv.File("../outside/x", "x")},
		"f " + outside + "/x": {testenv.File(outside+"/x", "x")},
		"f l|f l/x":           {testenv.Symlink("l", outside), testenv.File("l/x", "x")},
		"f l|d l|f l/x":       {testenv.Symlink("l", outside), testenv.File("l/x", "x")},
		"f a":                 {testenv.File("../outside/x", "x")},
		"f h":                 {testenv.HardLink("h", f.Home+"/.gitconfig")},
	} {
		f.tamper = func(order channel.FileOrder, _ []byte) []byte {
			if order.List != "" {
				return []byte(strings.ReplaceAll("d .|"+listing+"||", "|", "\x00"))
			}
			return testenv.Tar(t, append(files, end)...)
		}
		if err := f.Transfer(t.Context(), f.answer, true); err == nil || len(testenv.Tree(t, outside)) > 0 || testenv.Tree(t, f.Stream.Dir)["h"] != "" {
			t.Errorf("%s: %v, and outside is %q", listing, err, testenv.Tree(t, outside))
		}
	}
}
