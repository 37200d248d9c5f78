package dirs

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
)

// A Place is what one of the user's directories is known by, whatever its path. It is made of what the file system
// gives out, and of nothing that a file says, so neither a clone, an archive nor a copy can have another's.
type Place struct {
	Directory fsutil.Identity `json:"directory"`
	// Repository is the git directory, as for approvals. A linked work tree or a submodule has only a file that names one,
	// which anyone can write, so there it is the top of the work tree. It is empty outside git.
	Repository fsutil.Identity `json:"repository,omitempty"`
	Within     storedPath      `json:"within,omitempty"` // the directory's path below the top of the work tree
}

// PlaceOf returns the place of the directory at a real path. It is the zero value if there is nothing there.
func PlaceOf(path string) Place {
	directory, err := fsutil.IdentityOf(path)
	if err != nil || fsutil.RealPath(path) != path { // A symlink has taken its place.
		return Place{}
	}
	top := git.Top(path)
	if top == "" {
		return Place{Directory: directory}
	}
	anchor := filepath.Join(top, ".git")
	if info, err := os.Lstat(anchor); err != nil || !info.IsDir() {
		anchor = top
	}
	repository, _ := fsutil.IdentityOf(anchor) // Without it, the directory counts alone.
	return Place{Directory: directory, Repository: repository, Within: storedPath(strings.TrimPrefix(path, top))}
}

// Is reports whether p and other are the same workspace. Within a repository, the directory may have been renamed,
// or removed and made again, as by a change of branch.
func (p Place) Is(other Place) bool {
	if p.Repository == "" || other.Repository == "" {
		return p.Directory != "" && p.Directory == other.Directory
	}
	return p.Repository == other.Repository && (p.Within == other.Within || p.Directory == other.Directory)
}

// MovedTo reports whether the workspace that had this place at one path is now at another.
func (p Place) MovedTo(from, to string) bool { return p.movedTo(from, PlaceOf(to)) }

func (p Place) movedTo(from string, now Place) bool {
	// Without a time of birth, the inode may be that of a directory which was deleted, or of one on another disk.
	// A bind mount or a disk's snapshot has the same place, while the original is still there.
	return p.Is(now) && !now.born().IsZero() && !p.Is(PlaceOf(from))
}

// born returns when the directory or its repository was made, whichever came first, or the zero time if that is not known.
func (p Place) born() time.Time {
	if p.Repository != "" && p.Repository.Born().Before(p.Directory.Born()) {
		return p.Repository.Born()
	}
	return p.Directory.Born()
}

// A storedPath keeps its bytes in JSON, also those that are not UTF-8.
type storedPath string

func (p storedPath) MarshalText() ([]byte, error) {
	quoted := strconv.Quote(string(p))
	return []byte(quoted[1 : len(quoted)-1]), nil
}

func (p *storedPath) UnmarshalText(text []byte) error {
	path, err := strconv.Unquote(`"` + string(text) + `"`)
	*p = storedPath(path)
	return err
}
