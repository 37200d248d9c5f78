package workspace

import (
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentspec/agentspec/runner/internal/volume"
	"github.com/agentspec/agentspec/test/testenv"
)

// record transfers the sandbox's files and records them. It returns the paths that have changed.
func (f *far) record(t *testing.T) (Result, []string) {
	t.Helper()
	testenv.Check(t, f.Transfer(t.Context(), f.answer, true))
	return f.recordCopy(t)
}

func (f *far) recordCopy(t *testing.T) (Result, []string) {
	t.Helper()
	result, err := f.Baseline.Record(t.Context(), volume.Dir(f.Stream.Dir), f.Store, false)
	testenv.Check(t, err)
	changes, err := f.Store.Changes(t.Context(), f.Baseline.Commit, result.Commit)
	testenv.Check(t, err)
	var paths []string
	for _, c := range changes {
		paths = append(paths, c.Path)
	}
	return result, paths
}

// randomFilesAndRules returns a script that writes files, and writes or removes ignore files.
func randomFilesAndRules(r *rand.Rand, content string, rules int) string {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	dir := func() string { return path.Join(".", pick("", "a", "b"), pick("", "a", "b"), pick("", "", "c")) }
	var script strings.Builder
	for range 14 {
		fmt.Fprintf(&script, "d=%s; mkdir -p $d; echo %s >$d/%s\n", dir(), content, pick("x", "y.o", "z.o"))
	}
	for range rules {
		pattern := pick("*", "*.o", "/x", "a/", "b", "c/*", "**/c", "a/**/x", ".gitignore", "!y.o", "!a/", "!.gitignore")
		fmt.Fprintf(&script, "d=%s; mkdir -p $d; echo '%s' >>$d/.gitignore\n", dir(), pattern)
	}
	fmt.Fprintf(&script, "rm -f %s/.gitignore\n", dir())
	return script.String()
}

func TestChangesAreWhatGitShowsLessWhatWasIgnoredAtTheStart(t *testing.T) {
	keptOut := 0
	for seed := range uint64(10) {
		r := rand.New(rand.NewPCG(seed, 5))
		f := newFar(t, randomFilesAndRules(r, "old", 3))
		f.Sh(randomFilesAndRules(r, "new", 6))
		want := strings.Fields(f.Sh(`git status --porcelain -uall | cut -c4- | sort >../shown
			git ls-files --others | { git -C ../repo check-ignore --no-index --stdin || true; } | sort | comm -23 ../shown -`))
		result, got := f.record(t)
		slices.Sort(got)
		slices.Sort(want)
		if !slices.Equal(got, want) {
			t.Errorf("seed %d: changed %q, want %q", seed, got, want)
		}
		keptOut += len(result.KeptOut)
	}
	if keptOut < 10 {
		t.Errorf("new rules kept out only %d paths", keptOut)
	}
}

func TestAStreamKeepsWhatNewRulesKeepOut(t *testing.T) {
	f := newFar(t, "echo 1 >a")
	f.Sh("mkdir -p cache/v; echo 2 | tee a cache/v/1 cache/v/2")
	if _, changed := f.record(t); len(changed) != 3 {
		t.Errorf("before the rule, changed %q", changed)
	}
	f.Sh("echo '*' >cache/.gitignore")
	result, changed := f.record(t)
	want := []KeptOut{
		{Path: "cache/.gitignore", By: "cache/.gitignore", NewDir: true, Files: 1},
		{Path: "cache/v/", By: "cache/.gitignore", NewDir: true, Files: 2},
	}
	if !slices.Equal(changed, []string{"a"}) || !slices.Equal(result.KeptOut, want) {
		t.Errorf("changed %q, and kept out %+v", changed, result.KeptOut)
	}
	f.Sh("test -f ../copy/cache/v/2")
}

func TestNewRulesKeepToTheirRepository(t *testing.T) {
	f := newFar(t, "git init -q lib; echo 1 >lib/f")
	f.Sh("echo '*.o' >.gitignore; echo '/*.a' >lib/.gitignore; touch x.o x.a lib/x.o lib/x.a")
	if _, changed := f.record(t); !slices.Equal(changed, []string{".gitignore", "lib/.gitignore", "lib/x.o", "x.a"}) {
		t.Errorf("changed %q", changed)
	}
}

func TestHostileIgnoreFiles(t *testing.T) {
	const megabyte = "{ echo new; yes '#' | head -c 1048000; }"
	for name, c := range map[string]struct {
		script, unused string
		hides          bool
	}{
		"a symlink":    {script: "echo new >rules; ln -s rules .gitignore"},
		"a link out":   {script: "echo new >../rules; ln -s $PWD/../rules .gitignore"},
		"a named pipe": {script: "mkfifo .gitignore"},
		"a directory":  {script: "mkdir .gitignore d; echo new >.gitignore/.gitignore; touch .gitignore/x"},
		"unreadable":   {script: "echo new >.gitignore; chmod 0 .gitignore", hides: true},
		"binary":       {script: `printf '\377\0[\\\nnew\n' >.gitignore`, hides: true},
		"large":        {script: megabyte + " >.gitignore", hides: true},
		"too large":    {script: "echo new >.gitignore; truncate -s 2M .gitignore", unused: ".gitignore has more than 1 MiB"},
		"too much": {
			script: megabyte + " >.gitignore; for d in $(seq 16); do mkdir $d; ln .gitignore $d; done",
			unused: "hold more than 16 MiB",
		},
		"deep": {
			script: "echo new >.gitignore; d=$(printf '%0198d/' $(seq 20)); mkdir -p $d; echo '*' >${d}.gitignore",
			hides:  true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFar(t, "echo 1 >old")
			f.Sh("cd ../copy; echo 2 | tee old new; " + c.script)
			result, changed := f.recordCopy(t)
			if !slices.Contains(changed, "old") || slices.Contains(changed, "new") == c.hides || c.hides && len(changed) != 2 {
				t.Errorf("changed %.300q", changed)
			}
			if (result.UnusedRules == nil) != (c.unused == "") || !strings.Contains(fmt.Sprint(result.UnusedRules), c.unused) {
				t.Errorf("the rules are unused since %v, want %q", result.UnusedRules, c.unused)
			}
		})
	}
}

func TestSlowPatternsAreGivenUp(t *testing.T) {
	defer func(was time.Duration) { matchingTime = was }(matchingTime)
	matchingTime = 100 * time.Millisecond
	f := newFar(t, "echo 1 >old")
	// These are slow even where git matches in polynomial time.
	f.Sh(`cd ../copy; yes '*0*0*0*0*[x]' | head -70000 >.gitignore; echo new >>.gitignore; touch new $(printf '%0200d ' $(seq 300))`)
	result, changed := f.recordCopy(t)
	if !slices.Contains(changed, "new") || !strings.Contains(fmt.Sprint(result.UnusedRules), "too long") {
		t.Errorf("changed %d files, and the rules are unused since %v", len(changed), result.UnusedRules)
	}
}
