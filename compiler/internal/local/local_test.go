package local

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/internal/host/exposure"
	"github.com/agentspec/agentspec/test/testenv"
)

func TestInstallationIsMountedWithWhatItNeeds(t *testing.T) {
	dir := testenv.TempDir(t)
	testenv.WriteFile(t, dir+"/venv/pyvenv.cfg", "version = 3.12\nhome = "+dir+"/python/bin\n")
	for file, want := range map[string][]string{
		"/versions/2.1":                          {"/versions"},
		"/bin/codex":                             {"/bin/codex"},
		"/lib/node_modules/a/node_modules/b/cli": {"/lib/node_modules"},
		"/venv/bin/aider":                        {"/venv", "/python"},
	} {
		if got := installation(dir + file); strings.ReplaceAll(fmt.Sprint(got), dir, "") != fmt.Sprint(want) {
			t.Errorf("%s needs %v, want %v", file, got, want)
		}
	}
}

func TestASocketIsNotMounted(t *testing.T) {
	dir := testenv.TempDir(t)
	testenv.Check(t, syscall.Mknod(filepath.Join(dir, "s"), syscall.S_IFSOCK|0o600, 0))
	for _, source := range []string{dir, dir + "/s"} {
		s, _, err := spec.Compile(t.Context(), spec.Name, fmt.Appendf(nil, "image: \"host\"\nmounts: \"/m\": source: %q", source))
		testenv.Check(t, err)
		if _, diags := ResolveMounts(s, exposure.Host{Home: "/nowhere"}, Thorough); diags.Err() == nil || !strings.Contains(diags.Error(), "is a socket") {
			t.Errorf("%s: got %v", source, diags)
		}
	}
}
