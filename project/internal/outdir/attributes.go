package outdir

import (
	"bytes"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// attributes has GitHub and GitLab fold the files that repeat access.md, or that are the same for every spec.
const attributes = `# Written by agentspec build. Reviewers read access.md and the sandbox's own profile.
run.json linguist-generated gitlab-generated
seccomp.json linguist-generated gitlab-generated
`

// WriteAttributes gives agentspec's own directory a .gitattributes. Lines that the user has there stay, and still win.
func (d Dir) WriteAttributes() error {
	if d.Sub == "" {
		return nil
	}
	file := filepath.Join(d.Base, ownDir, ".gitattributes")
	old, err := fsutil.ReadRegular(file, maxFileSize)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return advice.Wrap(err, "remove it")
	}
	old = fsutil.Text(old)
	if bytes.Contains(old, []byte(attributes)) {
		return nil
	}
	return fsutil.WriteFile(file, append([]byte(attributes), old...), 0o666)
}
