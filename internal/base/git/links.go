package git

import (
	"path/filepath"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
)

// CheckTypedPath refuses a path that a symlink leads out of a work tree. The link may have arrived with a clone,
// and then the user who typed the path did not choose where it ends.
func CheckTypedPath(path string) error {
	at := "/"
	if !filepath.IsAbs(path) {
		at = fsutil.RealPath(".")
	}
	for name := range strings.SplitSeq(path, "/") {
		next := filepath.Join(at, name)
		resolved := fsutil.RealPath(next)
		if top := Top(at); resolved != next && top != "" && !fsutil.Within(resolved, top) {
			return advice.Errorf("if you mean that, name it by its real path",
				"%s is a symlink that leads out of its repository, to %s", text.Name(next), text.Name(resolved))
		}
		at = resolved
	}
	return nil
}
