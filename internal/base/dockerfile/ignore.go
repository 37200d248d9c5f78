package dockerfile

import (
	"bytes"
	"errors"
	"io/fs"
	"path"

	"github.com/moby/patternmatcher/ignorefile"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// IgnoreFiles returns the paths in the workspace at which a build looks for its .dockerignore, in order.
func IgnoreFiles(b plan.Recipe) []string {
	return []string{b.Dockerfile + ".dockerignore", path.Join(b.Context, ".dockerignore")}
}

// ReadIgnoreFile returns the text of a build's .dockerignore, which is empty if there is none.
func ReadIgnoreFile(workspace string, b plan.Recipe) ([]byte, error) {
	for _, name := range IgnoreFiles(b) {
		data, err := fsutil.ReadWithin(workspace, name, MaxSize)
		if !errors.Is(err, fs.ErrNotExist) {
			return fsutil.DecodeText(data), err
		}
	}
	return nil, nil
}

// IgnoreRules returns the patterns of a build's .dockerignore. A file that cannot be read has none.
func IgnoreRules(workspace string, b plan.Recipe) []string {
	data, err := ReadIgnoreFile(workspace, b)
	if err != nil {
		return nil
	}
	patterns, _ := ignorefile.ReadAll(bytes.NewReader(data))
	return patterns
}
