package family

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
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
	l := &artifact.Load{UID: uid, GID: gid, Dirs: ownDirs(run, h), Files: ownFiles(run, h)}
	digest := strings.TrimPrefix(string(run.Variant(h.Platform).Digest), "sha256:")
	additions := sha256.Sum256(fmt.Appendf(nil, "%d:%d %s %q %q", uid, gid, h.GuestStamp, l.Dirs, l.Files))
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
	if run.Sudo { // These are where software is installed, and a small image may lack them.
		dirs = append(dirs, "/opt", "/srv", "/usr")
	}
	if run.Service != nil {
		dirs = append(dirs, serviceDirs(run.Service.Settled(run.Variant(h.Platform)), h)...)
	}
	return slices.Compact(slices.Sorted(slices.Values(dirs)))
}

// serviceDirs lists the directories directly in "/" that the guest would have to make for a service.
func serviceDirs(role plan.Role, h artifact.Host) []string {
	dirs := []string{topOf(inside.DefaultHome), topOf(role.Dir)}
	dirs = append(dirs, h.ServiceDirs...)
	if role.Root {
		dirs = append(dirs, "/root")
	}
	for at := range role.Files {
		if slices.Contains(h.ServiceFiles, at) {
			at = path.Dir(at)
		}
		dirs = append(dirs, topOf(at))
	}
	return dirs
}

// topOf returns the entry of "/" that leads to a path.
func topOf(name string) string {
	top, _, _ := strings.Cut(path.Join("/", name)[1:], "/")
	return "/" + top
}

// ownFiles lists the files directly in "/" that the guest may be sent. It can fill such a file, but cannot make one.
func ownFiles(run artifact.Run, h artifact.Host) []string {
	files := slices.Clone(h.ServiceFiles)
	for _, m := range run.Mounts {
		if h.Files[h.Source(m)] {
			files = append(files, m.Path)
		}
	}
	slices.Sort(files)
	return slices.DeleteFunc(files, func(file string) bool { return path.Dir(file) != "/" })
}
