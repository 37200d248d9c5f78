// Package testenv sets up real things for tests: the built programs, scratch
// repositories, images and a registry on loopback.
package testenv

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// What make test sets.
const (
	binVariable      = "AGENTSPEC_TEST_BIN"      // a directory with the built programs
	enginesVariable  = "AGENTSPEC_TEST_ENGINES"  // the directory of scripts/engines.sh
	clusterVariable  = "AGENTSPEC_TEST_CLUSTER"  // the directory of scripts/cluster.sh
	clientsVariable  = "AGENTSPEC_TEST_CLIENTS"  // the directory of scripts/clients.sh
	hardwareVariable = "AGENTSPEC_TEST_HARDWARE" // the targets' own programs are installed, and no stand-in is used
	halvesVariable   = "AGENTSPEC_TEST_HALVES"
	secondVariable   = "AGENTSPEC_TEST_SECOND"
	unitVariable     = "AGENTSPEC_TEST_UNIT"   // tests that need a runtime skip
	strictVariable   = "AGENTSPEC_TEST_STRICT" // a missing program is a failure
)

// Main is the TestMain of a package whose tests run the real programs.
func Main(m *testing.M) {
	// Under nohup, or in a script's background, the programs would inherit that these are ignored. They do not inherit a handler.
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
	if os.Getenv(binVariable) != "" {
		os.Exit(m.Run())
	}
	dir, err := os.MkdirTemp("", "agentspec-bin-")
	if err == nil {
		build := exec.Command("go", "build", "-o", dir, "github.com/agentspec/agentspec/cmd/...")
		build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		err = build.Run()
	}
	status := 1
	if err == nil && os.Setenv(binVariable, dir) == nil {
		status = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, "cannot build agentspec:", err)
	}
	_ = os.RemoveAll(dir)
	os.Exit(status)
}

// Halves reports whether make test shares out the slow tests between its run as root and its run as an ordinary user.
func Halves() bool { return os.Getenv(halvesVariable) != "" }

// SecondHalf reports whether this is the ordinary user that root's make test made up, who has no caches and no network.
func SecondHalf() bool { return os.Getenv(secondVariable) != "" }

// Long reports whether the slow tests were asked for, by make test LONG=1.
func Long() bool { return os.Getenv("LONG") != "" }

// LongOnly leaves a slow test to make test LONG=1.
func LongOnly(t testing.TB) {
	if !Long() {
		t.Skip("it runs under make test LONG=1")
	}
}

// Top returns the directory of the module's go.mod.
func Top() string {
	dir := fsutil.RealPath(".")
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}

// OnceOnly leaves a slow test, to which the user makes little difference, to the ordinary user's half.
// Among the long tests, root has it.
func OnceOnly(t testing.TB) {
	if Long() && SecondHalf() {
		t.Skip("it runs in root's half")
	}
	if Halves() && os.Geteuid() == 0 {
		t.Skip("it runs in the ordinary user's half")
	}
}

// Dealt reports whether case i of a slow test is to run. With Halves, one in every n is root's and another the ordinary user's.
func Dealt(i, n int) bool {
	if os.Geteuid() != 0 {
		i += n / 2
	}
	return !Halves() || i%n == 0
}

// Bin returns the directory that holds the built programs.
func Bin() string { return os.Getenv(binVariable) }

// Path returns the PATH for tests, with the built programs first.
func Path() string { return Bin() + ":" + os.Getenv("PATH") + ":/usr/sbin" }

// Missing skips a test for want of something, or fails it under make test.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv(strictVariable) != "" {
		t.Fatalf("%s is not installed", what)
	}
	t.Skipf("%s is not installed; make test installs it", what)
}

// Shared returns the path of outside data, which is kept in ../shared beside the checkout. It skips the test if that is absent.
func Shared(t testing.TB, name string) string {
	t.Helper()
	path, found := findShared(name)
	if !found {
		t.Skipf("../shared/%s is not beside the checkout; it is other people's data, and is not part of the project", name)
	}
	return path
}

func findShared(name string) (path string, found bool) {
	here := fsutil.RealPath(".")
	for dir := cmp.Or(os.Getenv("CHECKOUT"), here); dir != "/"; dir = filepath.Dir(dir) {
		path := filepath.Join(dir, "..", "shared", name)
		if _, err := os.Stat(path); err == nil {
			return path, true
		}
	}
	return "", false
}

// Require returns the path of a program that the test cannot do without.
func Require(t testing.TB, program string) string {
	t.Helper()
	if os.Getenv(unitVariable) != "" && slices.ContainsFunc(Runtimes(), func(rt Runtime) bool { return rt.Program == program }) {
		t.Skip("make unit starts no sandbox")
	}
	for _, name := range []string{program, "/usr/sbin/" + program} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	Missing(t, program)
	return ""
}

// TempDir is t.TempDir with a real path, for trees that may have lost their permissions.
func TempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "agentspec-test-")
	Check(t, err)
	t.Cleanup(func() {
		// The process that makes a spare copy may still be adding files.
		if !Eventually(func() bool { return fsutil.RemoveAll(dir) == nil }) {
			Check(t, fsutil.RemoveAll(dir))
		}
	})
	return fsutil.RealPath(dir)
}

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WriteFile writes a file and its parents.
func WriteFile(t testing.TB, path, content string) {
	t.Helper()
	Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Check(t, os.WriteFile(path, []byte(content), 0o644))
}

// Tree describes each file and symlink below dir, but for .git, by its kind and content.
func Tree(t testing.TB, dir string) map[string]string {
	t.Helper()
	tree := map[string]string{}
	Check(t, filepath.Walk(dir, func(path string, info os.FileInfo, err error) error {
		switch {
		case err != nil:
			return err
		case info.IsDir() && info.Name() == ".git":
			return filepath.SkipDir
		case info.Mode()&os.ModeSymlink != 0:
			target, err := os.Readlink(path)
			tree[path[len(dir)+1:]] = "link " + target
			return err
		case info.Mode().IsRegular():
			data, err := os.ReadFile(path)
			kind := "file "
			if info.Mode()&0o100 != 0 {
				kind = "exec "
			}
			tree[path[len(dir)+1:]] = kind + string(data)
			return err
		}
		return nil
	}))
	return tree
}
