package supervise

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/agentspec/agentspec/runner/internal/docker"
)

// An engine gives "/" to root, so an ordinary user's guest can add nothing directly in it. What a container needs there
// must be in the image that the engine is given. This file adds it.

// maxVariants bounds the copies of images that a run's agent can have an engine store in that way.
const maxVariants = 32

// imageVariants are the images that a run has added to. The zero value has none.
type imageVariants struct {
	mu   sync.Mutex
	seen []string
}

// addTopEntries notes in a box's facts what its image lacks directly in "/", unless its guest can make that.
func (v *imageVariants) addTopEntries(b *box, config docker.SandboxConfig) error {
	launch, err := b.Artifact.Bind(b.Host)
	if err != nil {
		return err
	}
	if launch.Load == nil || launch.Load.UID == 0 {
		return nil
	}
	var dirs, files []string
	for _, name := range slices.Concat(config.Dirs, config.Files) {
		top, _, _ := strings.Cut(name[1:], "/")
		if _, err := os.Lstat(filepath.Join(b.ImageDir, top)); err == nil || slices.Contains(launch.Load.Dirs, "/"+top) {
			continue
		}
		if path.Dir(name) == "/" && slices.Contains(config.Files, name) {
			files = append(files, name)
		} else {
			dirs = append(dirs, "/"+top)
		}
	}
	if len(dirs)+len(files) == 0 {
		return nil
	}
	b.Host.ServiceDirs = slices.Compact(slices.Sorted(slices.Values(dirs)))
	b.Host.ServiceFiles = slices.Sorted(slices.Values(files))
	return v.count(fmt.Sprintf("%s %q %q", config.Image.ID, b.Host.ServiceDirs, b.Host.ServiceFiles))
}

func (v *imageVariants) count(variant string) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if slices.Contains(v.seen, variant) {
		return nil
	}
	if len(v.seen) == maxVariants {
		return fmt.Errorf("on this target a run can add paths directly in / to at most %d images; use paths below /tmp or /var", maxVariants)
	}
	v.seen = append(v.seen, variant)
	return nil
}
