package lives

import (
	"archive/tar"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentspec/agentspec/test/testenv"
)

var (
	firstSeed = flag.Int("seed", 1, "the seed of the first life")
	seedCount = flag.Int("seeds", 0, "how many lives each kind of workspace gets")
	stepCount = flag.Int("steps", 0, "how many steps a life has")
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A way is how the sandbox gets its files.
type way struct {
	name, runtime string
	steps         int // in a short test
}

var ways = []way{{"copy", "runc", 45}, {"overlay", "runc", 45}, {"streamed", "qemu", 12}, {"spare", "runc", 30}}

func TestLives(t *testing.T) {
	for n, w := range ways {
		seeds, steps := 1, w.steps
		if testenv.Long() {
			seeds, steps = 8, 4*w.steps
		}
		for i := range cmp.Or(*seedCount, seeds) {
			seed := *firstSeed + i
			t.Run(fmt.Sprintf("%s/seed%d", w.name, seed), func(t *testing.T) {
				if !testenv.Dealt(n, 2) {
					t.Skip("it runs in the other user's half")
				}
				t.Parallel()
				l := begin(t, w, rand.New(rand.NewPCG(uint64(seed), uint64(n))))
				for range cmp.Or(*stepCount, steps) {
					l.takeStep()
				}
				l.inSandbox("")
			})
		}
	}
}

// A life is one run in one repository, with its model.
type life struct {
	*testenv.Project
	model
	random  *rand.Rand
	deck    []step // the next steps
	run     string // its name
	commits []tree // the files of each of the user's commits
	words   int    // how many have been made up
}

// idle is the command of a run that goes on until it is stopped.
var idle = []string{"--", "sh", "-c", "trap exit TERM; sleep 3600 & wait"}

func begin(t *testing.T, w way, random *rand.Rand) *life {
	rt := testenv.Named(w.runtime)
	image := "host"
	if rt.Streamed {
		image = testenv.NewRegistry(t).Push(t, "busybox:1", testenv.Image(t, v1.Config{}, testenv.Busybox(t)))
	}
	l := &life{Project: testenv.NewProject(t, rt, image), random: random, run: "life"}
	if !rt.Streamed {
		l.Env = append(l.Env, "AGENTSPEC_WORKSPACES="+w.name)
	}
	for i := range len(paths) - 1 {
		l.setWork(i, newFile("first"))
	}
	l.Agentspec("lock").OK()
	l.userCommits()
	l.sandbox = l.work
	l.agreed = l.work
	l.baseline = l.work

	l.agentspec(slices.Concat([]string{"run", "--trust", "--target", w.runtime, "-d", "--name", l.run}, idle)...).OK()
	l.running = true
	t.Cleanup(func() {
		if l.running {
			l.Agentspec("stop", l.run)
		}
	})
	return l
}

// takeStep draws from a deck that has each step as often as its weight says. So even a short life has all kinds.
func (l *life) takeStep() {
	if len(l.deck) == 0 {
		for _, s := range steps {
			l.deck = append(l.deck, slices.Repeat([]step{s}, s.weight)...)
		}
		l.random.Shuffle(len(l.deck), func(i, j int) { l.deck[i], l.deck[j] = l.deck[j], l.deck[i] })
	}
	s := l.deck[0]
	l.deck = l.deck[1:]
	l.T.Log("==", s.name)
	s.take(l)
	l.checkWork()
}

func oneOf[T any](l *life, choices []T) T { return choices[l.random.IntN(len(choices))] }

func (l *life) oneIn(n int) bool { return l.random.IntN(n) == 0 }

// agent returns how the words of this run's agent begin.
func (l *life) agent() string { return l.run + "-agent" }

// word returns one that no file has had.
func (l *life) word(who string) string {
	l.words++
	return fmt.Sprint(who, l.words)
}

// edited returns a file as someone changes it.
func (l *life) edited(f file, who string) file {
	switch {
	case !f.exists:
		return newFile(l.word(who))
	case l.oneIn(8):
		return file{}
	case l.oneIn(4):
		f.executable = !f.executable
	default:
		f.lines[l.random.IntN(len(f.lines))] = l.word(who)
	}
	return f
}

// writing returns the script that makes file i into f.
func (l *life) writing(i int, f file) string {
	l.T.Logf("%s becomes %v", paths[i], f)
	if !f.exists {
		return fmt.Sprintf("rm -f %s; rmdir -p %s 2>/dev/null || true; ", paths[i], path.Dir(paths[i]))
	}
	mode := "644"
	if f.executable {
		mode = "755"
	}
	return fmt.Sprintf("mkdir -p %s; printf '%s' >%s; chmod %s %[3]s; ", path.Dir(paths[i]), f.text(paths[i]), paths[i], mode)
}

func (l *life) setWork(i int, f file) {
	l.work[i] = f
	l.Sh(l.writing(i, f))
}

func (l *life) agentspec(args ...string) testenv.Result {
	result := l.Agentspec(args...)
	l.T.Logf("agentspec %.70q: status %d\n%s", strings.Join(args, " "), result.Status, result.Stderr)
	return result
}

// thenShow returns the arguments that run a script in a sandbox, and then print its files for [life.checkSandbox].
func thenShow(script string) []string {
	return []string{"--", "sh", "-ec", script + "if [ -d t ]; then tar -cf - t; fi"}
}

// inSandbox runs a script as the agent, and checks the files that it leaves. It resumes a run that has ended.
func (l *life) inSandbox(script string) {
	if l.Runtime.Streamed && !l.running { // A machine is slow to start, so it stays up.
		l.stopOrResume()
	}
	command := []string{"run", "--trust", "--resume", l.run}
	if l.running {
		command = []string{"exec", l.run}
	}
	l.checkSandbox(l.agentspec(append(command, thenShow(script)...)...), l.sandbox)
}

func (l *life) checkSandbox(shown testenv.Result, want tree) {
	l.compare("the sandbox", l.unpack(shown.OK().Stdout), want)
}

// unpack describes the files of a tar archive as [testenv.Tree] does.
func (l *life) unpack(data string) map[string]string {
	files := map[string]string{}
	archive := tar.NewReader(strings.NewReader(data))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		testenv.Check(l.T, err)
		content, err := io.ReadAll(archive)
		testenv.Check(l.T, err)
		switch {
		case header.Typeflag != tar.TypeReg:
		case header.Mode&0o100 != 0:
			files[header.Name] = "exec " + string(content)
		default:
			files[header.Name] = "file " + string(content)
		}
	}
}

func (l *life) checkWork() { l.compare("the work tree", testenv.Tree(l.T, l.Dir), l.work) }

var labels = regexp.MustCompile(`(?m)(<{7}|>{7}) .*$`)

func (l *life) compare(place string, got map[string]string, model tree) {
	delete(got, "agent.cue")
	delete(got, "agent.lock")
	want := model.onDisk()
	both := maps.Clone(want)
	maps.Copy(both, got)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if labels.ReplaceAllString(got[name], "$1") != want[name] {
			l.T.Fatalf("%s has %s as\n%s\nand should have\n%s", place, name, cmp.Or(got[name], "absent"), cmp.Or(want[name], "none"))
		}
	}
}

// names returns the paths of some files.
func names(which []int) []string {
	var all []string
	for _, i := range which {
		all = append(all, paths[i])
	}
	return all
}

// inOrder returns the files that conflict, in an order that the seed can rely on.
func inOrder(conflicts map[int]outcome) []int { return slices.Sorted(maps.Keys(conflicts)) }

// wantNamed wants a command to have named each file that conflicts.
func wantNamed(result testenv.Result, conflicts map[int]outcome) {
	for i := range conflicts {
		result.Says(paths[i])
	}
}
