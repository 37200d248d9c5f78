package supervise

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/runner/internal/sandbox"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// A service's files come from the run's store, as the user gave them, and never from the agent's workspace.
// A service may have secrets and egress that the agent lacks, so the agent must not choose what it runs.

// serviceFiles are what a service gets at one path.
type serviceFiles struct {
	at      string
	entries map[string]store.Entry // by their paths below at; "." for a single file
}

// findServiceFiles refuses a source that the sandbox's copy of the workspace lacks.
func (r *run) findServiceFiles(ctx context.Context, role plan.Role) ([]serviceFiles, error) {
	if len(role.Files) == 0 {
		return nil, nil
	}
	commit := r.record.Baseline
	if r.syncPlan != nil {
		commit = r.syncPlan.workTree
	}
	all, err := r.record.Store().Files(ctx, commit)
	if err != nil {
		return nil, err
	}
	var found []serviceFiles
	for _, at := range slices.Sorted(maps.Keys(role.Files)) {
		source := r.job.fromTop(role.Files[at])
		entries := entriesBelow(all, source)
		if len(entries) == 0 {
			return nil, advice.Errorf("name a file or a directory that is not ignored or excluded, with no symlink on the way",
				"service %s is to have %s, which is not in the sandbox's copy of the workspace", role.Name, text.Name(source))
		}
		if entries["."].Mode == store.Symlink {
			return nil, advice.Errorf("name what it leads to", "service %s is to have %s, which is a symlink", role.Name, text.Name(source))
		}
		found = append(found, serviceFiles{at, entries})
	}
	return found, nil
}

// checkFilePlaces refuses files that would land on a mount. They replace all that is at their path, which would
// delete the host's own. The compiler refuses the plain case, but it knows neither the home nor the image's symlinks.
func (b *serviceBox) checkFilePlaces() error {
	for _, at := range slices.Sorted(maps.Keys(b.role.Files)) {
		for _, m := range b.Artifact.Run.Mounts {
			if fsutil.Overlap(at, m.Path) || fsutil.Overlap(b.followLinks(at), b.followLinks(m.Path)) {
				return advice.Errorf("choose another path for one of them",
					"service %s cannot have files at %s: its mount %s is there", b.role.Name, text.Name(at), text.Name(m.Path))
			}
		}
	}
	return nil
}

// followLinks returns where a path of the sandbox leads through the image's symlinks. A loop leads nowhere else.
func (b *serviceBox) followLinks(name string) string {
	root := cmp.Or(b.ImageDir, "/")
	resolved, err := securejoin.SecureJoin(root, name)
	if err != nil {
		return path.Join(root, name)
	}
	return resolved
}

func entriesBelow(all map[string]store.Entry, source string) map[string]store.Entry {
	if entry, ok := all[source]; ok {
		return map[string]store.Entry{".": entry}
	}
	prefix := strings.TrimPrefix(source+"/", "./")
	entries := map[string]store.Entry{}
	for name, entry := range all {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			entries[rest] = entry
		}
	}
	return entries
}

func sendServiceFiles(ctx context.Context, g sandbox.Guest, objects store.Store, all []serviceFiles) error {
	for _, files := range all {
		write := func(w io.Writer) error { return files.write(ctx, w, objects) }
		if err := workspace.SendArchive(g.Files, channel.FileOrder{Put: files.at, ReadOnly: true}, write); err != nil {
			return fmt.Errorf("cannot put its files at %s: %w", files.at, err)
		}
	}
	return nil
}

// write makes an archive whose top is ".".
func (f serviceFiles) write(ctx context.Context, w io.Writer, objects store.Store) error {
	var blobs []store.Change
	for _, entry := range f.entries {
		blobs = append(blobs, store.Change{New: entry})
	}
	sizes, err := objects.Sizes(ctx, blobs)
	if err != nil {
		return err
	}
	reader, err := objects.Reader(ctx)
	if err != nil {
		return err
	}
	defer reader.Close()
	archive := tar.NewWriter(w)
	made := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(f.entries)) {
		for dir := name; dir != "." && !made[path.Dir(dir)]; {
			dir = path.Dir(dir)
			made[dir] = true
			if err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: dir, Mode: 0o755}); err != nil {
				return err
			}
		}
		entry := f.entries[name]
		if err := writeBlob(archive, reader, name, entry, sizes[entry.OID]); err != nil {
			return err
		}
	}
	return archive.Close()
}

func writeBlob(archive *tar.Writer, reader *store.Reader, name string, entry store.Entry, size int64) error {
	h := &tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: size, ModTime: time.Now()}
	switch entry.Mode {
	case store.Symlink:
		target, err := reader.Text(entry.OID)
		if err != nil {
			return err
		}
		return archive.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target})
	case store.Executable:
		h.Mode = 0o755
	}
	if err := archive.WriteHeader(h); err != nil {
		return err
	}
	return reader.Copy(archive, entry.OID)
}
