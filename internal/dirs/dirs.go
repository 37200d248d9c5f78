// Package dirs says where agentspec keeps what it stores for a user.
package dirs

import (
	"os"
	"os/user"
	"path/filepath"

	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/fsutil"
)

// Dirs holds absolute paths with their symlinks resolved. They need not exist.
type Dirs struct {
	Home   string // the user's own; empty if there is none
	Config string
	State  string
	Cache  string
}

// Find follows AGENTSPEC_HOME, or else the XDG base directory specification.
func Find() (Dirs, error) {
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
		switch root, xdg := os.Getenv("AGENTSPEC_HOME"), os.Getenv(dir.variable); {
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
