package changes

import (
	"archive/tar"
	"context"
	"io"
	"time"

	"github.com/agentspec/agentspec/internal/wire/tree"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// WriteLayer writes the merged files as a tar archive, with a whiteout for each deletion.
func (m *Merge) WriteLayer(ctx context.Context, w io.Writer) error {
	sizes, err := m.objects.Sizes(ctx, m.Writes)
	if err != nil {
		return err
	}
	blobs, err := m.objects.Reader(ctx)
	if err != nil {
		return err
	}
	defer blobs.Close()
	archive := tar.NewWriter(w)
	for _, c := range store.DeletionsFirst(m.Writes) {
		if err := m.writeEntry(archive, blobs, c, sizes[c.New.OID]); err != nil {
			return err
		}
	}
	return archive.Close()
}

func (m *Merge) writeEntry(archive *tar.Writer, blobs *store.Reader, c store.Change, size int64) error {
	h := &tar.Header{Name: c.Path, Mode: 0o644, Size: size, ModTime: time.Now()}
	switch c.New.Mode {
	case store.Absent:
		return archive.WriteHeader(tree.Whiteout(c.Path))
	case store.Symlink:
		target, err := blobs.Text(c.New.OID)
		if err != nil {
			return err
		}
		h.Typeflag = tar.TypeSymlink
		h.Linkname = target
		h.Size = 0
		return archive.WriteHeader(h)
	case store.Executable:
		h.Mode = 0o755
	}
	merged, isMerged := m.texts[c.Path]
	if isMerged {
		h.Size = int64(len(merged))
	}
	if err := archive.WriteHeader(h); err != nil {
		return err
	}
	if !isMerged {
		return blobs.Copy(archive, c.New.OID)
	}
	_, err := io.WriteString(archive, merged)
	return err
}
