package risk

import (
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// treeWithLinks makes a work tree that holds only some symlinks, given as targets by name.
func treeWithLinks(t *testing.T, links map[string]string) string {
	t.Helper()
	tree := testenv.TempDir(t)
	for name, target := range links {
		file := filepath.Join(tree, name)
		testenv.Check(t, os.MkdirAll(filepath.Dir(file), 0o755))
		testenv.Check(t, os.Symlink(target, file))
	}
	return tree
}

func TestWatchingAPathWatchesTheLinksOnTheWay(t *testing.T) {
	tree := treeWithLinks(t, map[string]string{"hooks": "tools/current", "tools/current": "v2", "away": "../elsewhere"})
	watched := Watched{}
	watched.Add(tree, tree+"/hooks/pre-commit", Hook)
	watched.Add(tree, tree+"/away/config", Control)
	watched.Add(tree, tree+"/.git/config", Control)
	watched.Add(tree, tree+"/hooks", Control) // The first reason for a path stays.
	want := Watched{"hooks": Hook, "tools/current": Hook, "tools/v2/pre-commit": Hook, "tools/v2": Control, "away": Control}
	if !maps.Equal(watched, want) {
		t.Errorf("got %q, want %q", watched, want)
	}
}

func TestAWatchedDirectoryCoversItsFilesAndItsParentsAsLinks(t *testing.T) {
	rules := Rules{Tree: "/tree", Watched: Watched{"tools/checks": Hook, "etc/team/settings": Control}}
	checkNames(t, rules, "tools/checks/a Tools/CHECKS/b etc@", "tools/checks.md tools/other tool@")
}

func TestWhatAMarkedLinkLeadsToIsWatched(t *testing.T) {
	links := map[string]string{".envrc": "scripts/env.sh", ".husky": "shared", "shared/pre-push": "../bin/check", "latest": "v2"}
	tree := treeWithLinks(t, links)
	watched := Watched{}
	watched.AddLinks(tree, []string{"shared/pre-push", "latest", ".husky", ".envrc"})
	if watched["scripts/env.sh"] != onEntry || watched["bin/check"] != Hook || watched["v2"] != "" {
		t.Errorf("got %q", watched)
	}
}

func TestASymlinkIsMarkedIfItMayLeaveTheWorkspace(t *testing.T) {
	tree := treeWithLinks(t, map[string]string{"ignored": "../outside", "replaced": "../outside"})
	after := files{
		"src/main.go": "", "replaced/file": "",
		"inside@": "src/main.go", "src/up@": "../inside", "dangling@": "none", "into-replaced@": "replaced/file",
		"parent@": "..", "absolute@": tree + "/src", "repository@": ".git/config", "loop@": "loop",
		"chained@": "parent/x", "detour@": "src/../inside", "through-the-host@": "ignored/x",
	}
	want := map[string]string{}
	for _, name := range []string{"parent", "absolute", "repository", "loop", "chained", "detour", "through-the-host"} {
		want[name] = outward
	}
	if got := newFixture(t, nil, after).marks(t, Rules{Tree: tree}); !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAPlantedRepositoryIsMarked(t *testing.T) {
	before := files{"old/HEAD": "ref: refs/heads/main\n"}
	after := files{"old/HEAD": before["old/HEAD"], "old/config": "x", "new/head": "x", "new/commondir": "x", "app/config": "x"}
	want := map[string]string{"old/config": Control, "new/head": Control, "new/commondir": Control}
	if got := newFixture(t, before, after).marks(t, Rules{Tree: "/tree"}); !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAChangeWithTwoReasonsGivesBoth(t *testing.T) {
	marks := newFixture(t, nil, files{".vscode/.nvmrc": "./node\n"}).marks(t, Rules{Tree: "/tree"})
	if got, want := marks[".vscode/.nvmrc"], editor+", and "+namesProgram; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
