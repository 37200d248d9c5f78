package family

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

const repository = "localhost/agentspec:"

// ImageParameter stands for the name of a loaded image.
const ImageParameter = repository + "${image}"

// Load returns the image that an engine is given for a run, with no argument list yet.
// Its name differs whenever its content does.
func Load(run artifact.Run, h artifact.Host, uid, gid int) *artifact.Load {
	l := &artifact.Load{UID: uid, GID: gid, Dirs: ownDirs(run, h)}
	digest := strings.TrimPrefix(string(run.Variant(h.Platform).Digest), "sha256:")
	additions := sha256.Sum256(fmt.Appendf(nil, "%d:%d %s %q", uid, gid, h.GuestStamp, l.Dirs))
	l.Name = fmt.Sprintf("%s%s-%.8x", repository, digest, additions)
	return l
}

// ownDirs lists the directories that must be the guest's.
// An engine gives to root both "/" and any parent that it makes for a mount.
func ownDirs(run artifact.Run, h artifact.Host) []string {
	dirs := []string{"/etc", "/tmp", "/var", "/run", inside.Workspace, run.Env["HOME"]}
	for _, b := range run.Binds("", h.Source) {
		if fsutil.Within(b.Path, inside.Workspace) {
			continue
		}
		if h.Files[b.Source] {
			dirs = append(dirs, path.Dir(b.Path))
		} else {
			dirs = append(dirs, b.Path)
		}
	}
	for _, s := range slices.Concat(run.Secrets, run.Prepare.Secrets) {
		// The secrets' own directory is left out, since a runtime would give its mode to the tmpfs.
		if s.File != "" && path.Dir(s.File) != inside.SecretsDir {
			dirs = append(dirs, path.Dir(s.File))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(dirs)))
}
