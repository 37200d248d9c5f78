package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// The owner in the index differs inside the sandbox, so only times and sizes are compared.
const repositoryConfig = `	checkStat = minimal
	trustCtime = false
[gc]
	auto = 0
`

// The baseline holds files as they are on disk. Converting them would make all look modified.
const repositoryAttributes = "* -text -filter -ident -working-tree-encoding\n"

// baselineMessage is what an agent finds when it looks for the history and has none.
const baselineMessage = `Baseline

This commit holds the files as they were copied into the sandbox. Earlier
commits, other branches and tags were withheld. For the workspace, the user
can grant them in agent.cue, with workspace.history and workspace.branches.`

const (
	defaultBranch = "main"
	defaultRef    = "refs/heads/" + defaultBranch
)

func packDir(gitDir string) string { return filepath.Join(gitDir, "objects", "pack") }

// initRepository gives the sandbox a .git of its own. config holds further sections of its configuration.
func initRepository(gitDir, format, branch, config string) error {
	if err := git.Init(gitDir, format, branch, repositoryConfig+config); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(gitDir, "info", "attributes"), []byte(repositoryAttributes), 0o644)
}

func setRef(gitDir, ref string, object store.OID) error {
	file := filepath.Join(gitDir, ref)
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	return os.WriteFile(file, []byte(object+"\n"), 0o644)
}

// copyPacks copies the packs of a repository of agentspec's own. A link would let the sandbox change them.
func copyPacks(gitDir string, from store.Store) error {
	return copyPackDir(packDir(gitDir), packDir(string(from)))
}

func copyPackDir(dir, from string) error {
	packs, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	for _, pack := range packs {
		err := fsutil.CopyFile(filepath.Join(dir, pack.Name()), filepath.Join(from, pack.Name()), 0o444)
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}
