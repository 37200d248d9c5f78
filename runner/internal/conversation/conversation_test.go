package conversation

import (
	"archive/tar"
	"bytes"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/test/testenv"
)

// newHome returns a home whose files have the order of age in which they are named.
func newHome(t *testing.T, files ...string) string {
	home := filepath.Join(testenv.TempDir(t), "home")
	testenv.Check(t, os.Mkdir(home, 0o700))
	for i, name := range files {
		testenv.WriteFile(t, filepath.Join(home, name), name)
		when := time.Unix(int64(1000+i), 0)
		testenv.Check(t, os.Chtimes(filepath.Join(home, name), when, when))
	}
	return home
}

// carry returns the files that a fork gets of home, and the name of the conversation that it continues.
func carry(t *testing.T, s Source, home string, secrets secret.Needles) (map[string]string, string) {
	t.Helper()
	objects := store.Store(filepath.Join(testenv.TempDir(t), "store"))
	testenv.Check(t, objects.Create("sha1"))
	s.Home = filepath.Base(home)
	commit, err := s.Save(t.Context(), filepath.Dir(home), secrets, objects)
	testenv.Check(t, err)
	if commit == "" {
		return nil, ""
	}
	saved, err := s.Load(t.Context(), objects, commit)
	testenv.Check(t, err)
	var layer bytes.Buffer
	testenv.Check(t, saved.WriteLayer(t.Context(), &layer))
	files := map[string]string{}
	archive := tar.NewReader(&layer)
	for h, err := archive.Next(); err == nil; h, err = archive.Next() {
		content, err := io.ReadAll(archive)
		testenv.Check(t, err)
		files[h.Name] = string(content)
	}
	if stored, err := objects.Files(t.Context(), commit); err != nil || len(stored) != len(files)+1 {
		t.Errorf("the store has more than the fork gets: %v, %v", stored, err)
	}
	return files, saved.Newest()
}

func TestOnlyConversationsAreSaved(t *testing.T) {
	for _, c := range []struct{ pattern, saved, others, newest string }{
		{".c/projects/*/*.jsonl", ".c/projects/w/b.jsonl .c/projects/w/a.jsonl .c/projects/w/a/tool.txt",
			".c/key .c/projects/key .c/projects/other/key .c/projects/w/.git/config .c/projects/w/settings", "a"},
		{".o/o*.db", ".o/o.db .o/o.db-wal", ".o/auth.json .o/o.db-shm", "o"},
		{".g/chats/*", ".g/chats/1/talk .g/chats/0/talk", ".g/key", "0"},
		{"*/talk", ".a/talk", ".a/key .ssh/key", "talk"},
		{".history.md", ".history.md", ".netrc", ".history"},
		{".a/*.jsonl", "", ".a/key", ""},
	} {
		want := strings.Fields(c.saved)
		home := newHome(t, append(want, strings.Fields(c.others)...)...)
		files, newest := carry(t, Source{Pattern: c.pattern, Settings: []string{".c/projects/w/settings"}}, home, nil)
		if got := slices.Sorted(maps.Keys(files)); !slices.Equal(got, slices.Sorted(slices.Values(want))) || newest != c.newest {
			t.Errorf("%s: saved %q, and the newest is %q", c.pattern, got, newest)
		}
	}
}

func TestAHostileHome(t *testing.T) {
	home := newHome(t, "chats/w/talk", "private/key", "../outside/key")
	for link, target := range map[string]string{"chats/w/file": "../../private/key", "chats/in": "../private", "chats/out": "../../outside"} {
		testenv.Check(t, os.Symlink(target, filepath.Join(home, link)))
	}
	testenv.Check(t, syscall.Mkfifo(filepath.Join(home, "chats/w/pipe"), 0o600))
	testenv.WriteFile(t, filepath.Join(home, "chats/w/huge"), "")
	testenv.Check(t, os.Truncate(filepath.Join(home, "chats/w/huge"), maxBytes+1))
	testenv.WriteFile(t, filepath.Join(home, "chats/w", strings.Repeat("d/", maxDepth), "deep"), "")
	if files, _ := carry(t, Source{Pattern: "chats/*/*"}, home, nil); len(files) != 1 || files["chats/w/talk"] == "" {
		t.Errorf("saved %q", slices.Sorted(maps.Keys(files)))
	}
}

func TestSecretsAreMaskedWhereverTheyLie(t *testing.T) {
	const value = "a value\nof two lines"
	t.Setenv("VALUE", value)
	sources := map[string]plan.SecretSource{"S": {Env: "VALUE"}}
	vault, err := secret.Open(t.Context(), []plan.Secret{{Name: "S"}}, sources, testenv.TempDir(t), "run")
	testenv.Check(t, err)
	text := value + strings.Repeat("x", chunkSize-len(value)-5) + value + "y" + value
	home := newHome(t, "chats/"+value)
	testenv.WriteFile(t, filepath.Join(home, "chats/talk"), text)
	files, _ := carry(t, Source{Pattern: "chats/*"}, home, vault.Needles())
	if len(files) != 1 || files["chats/talk"] != strings.ReplaceAll(text, value, strings.Repeat("*", len(value))) {
		t.Errorf("saved %q, with %d values", slices.Sorted(maps.Keys(files)), strings.Count(files["chats/talk"], value))
	}
}
