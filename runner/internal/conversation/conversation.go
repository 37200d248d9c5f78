// Package conversation copies an agent's conversations from its home into a run's store, and from there into a fork.
//
// Begin with [Source.Save]. The home is hostile and holds credentials. So only regular files beside the agent's
// conversations are read, no symlink is followed, and the values of secrets are masked.
package conversation

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/secret"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// A saved conversation is a commit with these entries.
const (
	filesDir  = "home/"
	orderFile = "order" // It has the paths, oldest first, each ended by a NUL. An agent goes on with the newest.
)

// A Source says where an agent keeps its conversations. The zero Source has none.
type Source struct {
	Home     string   `json:"home"`               // relative to the sandbox's directory
	Pattern  string   `json:"pattern"`            // relative to the home
	Settings []string `json:"settings,omitempty"` // The spec writes these files, some with credentials. They are never saved.
}

// Save commits the conversations that are in a sandbox's directory. It returns "" if there are none.
// The same conversations give the same commit.
func (s Source) Save(ctx context.Context, sandboxDir string, secrets secret.Needles, to store.Store) (store.OID, error) {
	if s.Pattern == "" {
		return "", nil
	}
	sandbox, err := os.OpenRoot(sandboxDir)
	if err != nil {
		return "", err
	}
	defer sandbox.Close()
	home, err := sandbox.OpenRoot(s.Home)
	if err != nil {
		return "", err
	}
	defer home.Close()
	files := slices.DeleteFunc(s.find(home), func(f file) bool { return secrets.MaskString(f.path) != f.path })
	if len(files) == 0 {
		return "", nil
	}
	return to.Commit(ctx, "", func(w store.Writer) error {
		var order strings.Builder
		for _, f := range files {
			if err := put(w, home, f, secrets); err != nil {
				return err
			}
			order.WriteString(f.path + "\x00")
		}
		return w.Put(orderFile, store.Regular, int64(order.Len()), strings.NewReader(order.String()))
	})
}

// put stores as much of a file as it had when it was found.
func put(w store.Writer, home *os.Root, f file, secrets secret.Needles) error {
	open, err := home.OpenFile(f.path, fsutil.NoFollow, 0)
	if err != nil {
		return err
	}
	defer open.Close()
	if info, err := open.Stat(); err != nil || !os.SameFile(info, f.info) {
		return errors.Join(err, errors.New("a conversation was replaced while it was read"))
	}
	return w.Put(filesDir+f.path, store.Regular, f.info.Size(), &maskedReader{from: open, secrets: secrets})
}

const chunkSize = 1 << 20

// A maskedReader overwrites each secret with as many asterisks, which leaves a database or a line of JSON whole.
type maskedReader struct {
	from    io.Reader
	secrets secret.Needles

	ready, held string // A secret may have begun in what is held.
	err         error
}

func (m *maskedReader) Read(p []byte) (int, error) {
	for m.ready == "" {
		if m.err != nil {
			return 0, m.err
		}
		m.fill()
	}
	n := copy(p, m.ready)
	m.ready = m.ready[n:]
	return n, nil
}

func (m *maskedReader) fill() {
	var chunk strings.Builder
	chunk.WriteString(m.held)
	_, m.err = io.CopyN(&chunk, m.from, chunkSize)
	masked := m.secrets.MaskString(chunk.String())
	end := len(masked)
	if m.err == nil {
		end = max(0, end-m.secrets.Window())
	}
	m.ready = masked[:end]
	m.held = masked[end:]
}

// A Saved is the files of a commit that [Source.Save] made. The zero Saved has none.
type Saved struct {
	objects store.Store
	files   []store.Change // oldest first
	pattern string
}

// Load returns those files of a commit that are conversations by s. So another agent's are left out.
func (s Source) Load(ctx context.Context, objects store.Store, commit store.OID) (Saved, error) {
	if commit == "" || s.Pattern == "" {
		return Saved{}, nil
	}
	entries, err := objects.Files(ctx, commit)
	if err != nil {
		return Saved{}, err
	}
	blobs, err := objects.Reader(ctx)
	if err != nil {
		return Saved{}, err
	}
	defer blobs.Close()
	order, err := blobs.Text(entries[orderFile].OID)
	if err != nil {
		return Saved{}, err
	}
	saved := Saved{objects: objects, pattern: s.Pattern}
	for _, p := range s.choose(strings.Split(strings.TrimSuffix(order, "\x00"), "\x00")) {
		saved.files = append(saved.files, store.Change{Path: p, New: entries[filesDir+p]})
	}
	return saved, nil
}

// Files returns each file, by its path in the home.
func (s Saved) Files() []store.Change { return s.files }

// Newest returns the name of the latest conversation, less its extension, or "" if there is none.
func (s Saved) Newest() string {
	for _, f := range slices.Backward(s.files) {
		if match := matchingPart(s.pattern, f.Path); match != "" {
			name := path.Base(match)
			return cmp.Or(strings.TrimSuffix(name, path.Ext(name)), name)
		}
	}
	return ""
}

// WriteLayer writes the files as a tar archive for a home. Their times have the order that they had.
func (s Saved) WriteLayer(ctx context.Context, w io.Writer) error {
	sizes, err := s.objects.Sizes(ctx, s.files)
	if err != nil {
		return err
	}
	blobs, err := s.objects.Reader(ctx)
	if err != nil {
		return err
	}
	defer blobs.Close()
	archive := tar.NewWriter(w)
	now := time.Now()
	for i, f := range s.files {
		age := time.Duration(len(s.files)-i) * time.Second
		if err := archive.WriteHeader(&tar.Header{Name: f.Path, Mode: 0o600, Size: sizes[f.New.OID], ModTime: now.Add(-age)}); err != nil {
			return err
		}
		if err := blobs.Copy(archive, f.New.OID); err != nil {
			return err
		}
	}
	return archive.Close()
}
