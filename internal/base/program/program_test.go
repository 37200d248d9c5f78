package program

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func output(t *testing.T, c Context, script string) string {
	t.Helper()
	out, err := c.Command(t.Context(), "/bin/sh", "-c", script).Output()
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}

func TestNothingIsInherited(t *testing.T) {
	t.Setenv("CANARY", "leaked")
	if got := output(t, Context{}, `pwd; echo "[$CANARY]"`); got != "/\n[]\n" {
		t.Errorf("got %q", got)
	}
	if got := output(t, Context{Env: UserEnv()}, `pwd; echo "[$CANARY]"`); got != "/\n[leaked]\n" {
		t.Errorf("with the user's variables, got %q", got)
	}
}

func TestNoProgramIsFoundByARelativePath(t *testing.T) {
	clone := t.TempDir()
	if err := os.WriteFile(filepath.Join(clone, "planted"), []byte("#!/bin/sh\necho planted\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Chdir(clone)
	for _, path := range []string{".:/usr/bin:/bin", ":/usr/bin:/bin", "/usr/bin:/bin:", "."} {
		t.Setenv("PATH", path)
		if _, err := Find("planted"); !errors.Is(err, exec.ErrNotFound) {
			t.Errorf("PATH=%s: Find gives %v", path, err)
		}
		if got := output(t, Context{Dir: clone, Env: BareEnv()}, "planted 2>/dev/null || echo absent"); got != "absent\n" {
			t.Errorf("PATH=%s: got %q", path, got)
		}
	}
}
