// Package ownsettings copies a user's own instructions, skills and settings for their agent into a sandbox's home,
// without the logins and keys that may lie among them.
package ownsettings

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/host/exposure"
	"github.com/agentspec/agentspec/internal/secret"
)

// The limits of all that is copied.
const (
	maxFiles = 20_000
	maxBytes = 256 << 20
	maxDepth = 32
)

// A Source is the user's home.
type Source struct {
	Home      string
	Forbidden []string      // real paths to which no symlink may lead
	Secrets   *secret.Vault // No file that holds one of its brokered values is copied.

	// Skipped is told of each file that is left out, by its path below the home.
	Skipped func(name, why string)
}

// Copy writes the settings that are plain files into home, where nothing is in their way. It puts each of the others
// below the preset's file of that name in files, which the caller writes.
func (s Source) Copy(settings []plan.AgentSetting, home *os.Root, files map[string]string) error {
	c := &copier{Source: s, home: home, presets: files}
	for _, setting := range settings {
		if !setting.Merged {
			if err := c.copy(setting.Path, nil); err != nil {
				return advice.Wrap(fmt.Errorf("cannot copy ~/%s: %w", setting.Path, err), "move what is large out of it, or turn off copyAgentSettings")
			}
			continue
		}
		merged, err := s.merged(setting, files[setting.Path])
		if err != nil {
			s.Skipped(setting.Path, err.Error())
			continue
		}
		files[setting.Path] = merged
	}
	return nil
}

type copier struct {
	Source
	home    *os.Root
	presets map[string]string
	files   int
	bytes   int64
}

var (
	// byProducts are left out without a word.
	byProducts = []string{".git", ".venv", "__pycache__", ".DS_Store"}
	loginName  = regexp.MustCompile(`(?i)^(\.env(\.(local|prod\w*|dev\w*))?|.*\.env|\.netrc|\.npmrc|\.?(auth|credentials?|secrets?|tokens?)(\.(json|ya?ml|toml|txt))?|.*\.(p12|pfx))$`)
)

// copy copies one file or directory. It follows symlinks, since many people keep these files elsewhere. above holds the real
// paths of the directories that led to it.
func (c *copier) copy(name string, above []string) error {
	source := fsutil.RealPath(filepath.Join(c.Home, name))
	info, err := os.Stat(source)
	_, isPresets := c.presets[name]
	if err != nil || isPresets || slices.Contains(byProducts, path.Base(name)) || slices.Contains(above, source) {
		return nil //nolint:nilerr // A symlink that leads nowhere has nothing to copy.
	}
	if why := c.objection(name, source, info); why != "" {
		c.Skipped(name, why)
		return nil
	}
	c.files++
	c.bytes += info.Size()
	if c.files > maxFiles || c.bytes > maxBytes || len(above) > maxDepth {
		return fmt.Errorf("your agent's files are more than %d, over %d MiB, or more than %d deep", maxFiles, maxBytes>>20, maxDepth)
	}
	if !info.IsDir() {
		return c.copyFile(name, source, info.Mode())
	}
	entries, err := os.ReadDir(source)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := c.copy(path.Join(name, entry.Name()), append(above, source)); err != nil {
			return err
		}
	}
	return nil
}

// objection says why a path is left out, or returns "". source is where it really is.
func (s Source) objection(name, source string, info fs.FileInfo) string {
	isForbidden := func(dir string) bool { return fsutil.Overlap(source, dir) }
	switch {
	case !info.IsDir() && !info.Mode().IsRegular():
		return "it is not a regular file"
	case !info.IsDir() && (loginName.MatchString(path.Base(name)) || loginName.MatchString(filepath.Base(source))):
		return "such a file holds keys"
	case fsutil.Within(s.Home, source) || slices.ContainsFunc(s.Forbidden, isForbidden) || exposure.InGitDir(source) || fsutil.Within(source, "/proc"):
		return "it leads to " + source
	case exposure.IsPrivateKey(source):
		return "it is a private key"
	}
	if login, found := exposure.LoginAt(source, s.Home); found {
		return "it holds " + login.Problem
	}
	return ""
}

func (c *copier) copyFile(name, source string, mode fs.FileMode) error {
	data, err := fsutil.ReadRegular(source, maxBytes)
	if err != nil {
		return err
	}
	if held := c.Secrets.BrokeredIn(data); held != "" {
		c.Skipped(name, "it holds the value of "+held)
		return nil
	}
	if secret.HoldsKey(data) {
		c.Skipped(name, "it seems to hold a key")
		return nil
	}
	if c.home.MkdirAll(path.Dir(name), 0o700) != nil {
		c.Skipped(name, "the image has a file in its way")
		return nil
	}
	_ = c.home.Remove(name) // The image's own may share its inode with the cached image.
	file, err := c.home.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600|mode&0o100)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}
