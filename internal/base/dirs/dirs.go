// Package dirs says where agentspec keeps what it stores for a user.
package dirs

import (
	"cmp"
	"os"
	"os/user"
	"path/filepath"
	"regexp"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// Dirs holds absolute paths with their symlinks resolved. They need not exist.
type Dirs struct {
	Home   string // Home is the user's own directory. It is empty if there is none.
	Config string
	State  string
	Cache  string
}

// Find follows AGENTSPEC_HOME, or else the XDG base directory specification.
func Find() (Dirs, error) { return Below("") }

// Below is [Find] with root in the place of AGENTSPEC_HOME, unless it is empty.
func Below(root string) (Dirs, error) {
	root = cmp.Or(root, os.Getenv("AGENTSPEC_HOME"))
	var d Dirs
	if home := os.Getenv("HOME"); filepath.IsAbs(home) {
		d.Home = fsutil.RealPath(home)
	} else if u, err := user.Current(); err == nil && filepath.IsAbs(u.HomeDir) {
		d.Home = fsutil.RealPath(u.HomeDir)
	}
	for _, dir := range []struct {
		path                     *string
		name, variable, fallback string
	}{
		{&d.Config, "config", "XDG_CONFIG_HOME", ".config"},
		{&d.State, "state", "XDG_STATE_HOME", ".local/state"},
		{&d.Cache, "cache", "XDG_CACHE_HOME", ".cache"},
	} {
		switch xdg := os.Getenv(dir.variable); {
		case root != "":
			*dir.path = filepath.Join(root, dir.name)
		case filepath.IsAbs(xdg):
			*dir.path = filepath.Join(xdg, "agentspec")
		case d.Home != "":
			*dir.path = filepath.Join(d.Home, dir.fallback, "agentspec")
		default:
			return d, advice.Errorf("set HOME or AGENTSPEC_HOME", "there is no directory to keep agentspec's state in")
		}
		*dir.path = fsutil.RealPath(*dir.path)
	}
	return d, nil
}

// Own lists the directories that belong to agentspec.
func (d Dirs) Own() []string { return []string{d.Config, d.State, d.Cache} }

var runName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)

// CheckName reports whether a run or a batch, and so its directory, can be called name.
func CheckName(name string) error {
	if !runName.MatchString(name) {
		return advice.Errorf("use up to 64 letters, digits, dots, dashes and underscores, with a letter or digit first",
			"%q cannot be a run's name", name)
	}
	return nil
}
