package store

import (
	"bufio"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/internal/base/git"
)

// A Reader reads blobs, one at a time.
type Reader struct {
	process *git.Process
	in      io.WriteCloser
	out     *bufio.Reader
}

// Reader starts a reader, which must be closed.
func (s Store) Reader(ctx context.Context) (*Reader, error) {
	p := s.git().Command(ctx, "cat-file", "--batch")
	in, err := p.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := p.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := p.Start(); err != nil {
		return nil, p.Explain(err)
	}
	return &Reader{process: p, in: in, out: bufio.NewReaderSize(out, 64<<10)}, nil
}

// Close ends the reader.
func (r *Reader) Close() {
	_ = r.process.Process.Kill()
	_ = r.process.Wait()
}

// Copy writes a blob to w, and fails if its bytes are not those that were stored.
func (r *Reader) Copy(w io.Writer, oid OID) error {
	fmt.Fprintln(r.in, oid)
	header, _ := r.out.ReadString('\n')
	var size int64
	if _, err := fmt.Sscanf(header, string(oid)+" blob %d", &size); err != nil {
		return fmt.Errorf("the run's store has lost object %s", oid)
	}
	got, err := Hash(io.TeeReader(r.out, w), size, oid)
	if err != nil {
		return err
	}
	if got != oid {
		return fmt.Errorf("object %s of the run's store is damaged", oid)
	}
	_, err = r.out.Discard(1)
	return err
}

// Commit returns the text of a commit of at most limit bytes.
func (r *Reader) Commit(oid OID, limit int) (string, error) {
	fmt.Fprintln(r.in, oid)
	header, _ := r.out.ReadString('\n')
	var size int
	if _, err := fmt.Sscanf(header, string(oid)+" commit %d", &size); err != nil || size > limit {
		return "", fmt.Errorf("%s is not a commit of at most %d KiB", oid, limit>>10)
	}
	data := make([]byte, size+1)
	_, err := io.ReadFull(r.out, data)
	return string(data[:size]), err
}

// Text returns a small blob, such as a symlink's target.
func (r *Reader) Text(oid OID) (string, error) {
	var b strings.Builder
	err := r.Copy(&b, oid)
	return b.String(), err
}

// Hash returns the id of a blob of size bytes, in the object format of like.
func Hash(content io.Reader, size int64, like OID) (OID, error) {
	h := sha1.New()
	if len(like) == 2*sha256.Size {
		h = sha256.New()
	}
	fmt.Fprintf(h, "blob %d\x00", size)
	_, err := io.CopyN(h, content, size)
	return OID(hex.EncodeToString(h.Sum(nil))), err
}

// Sizes returns the size of each blob that the changes name. It is negative for one that the store lacks.
func (s Store) Sizes(ctx context.Context, changes []Change) (map[OID]int64, error) {
	var query strings.Builder
	for _, c := range changes {
		for _, e := range []Entry{c.Old, c.New} {
			if e.Mode != Absent {
				query.WriteString(string(e.OID) + "\n")
			}
		}
	}
	const format = "--batch-check=%(objectname) %(objectsize)"
	out, err := s.git().Output(ctx, strings.NewReader(query.String()), "cat-file", "--buffer", format)
	sizes := map[OID]int64{}
	for line := range strings.Lines(out) {
		oid, size, _ := strings.Cut(strings.TrimSpace(line), " ")
		if size == "missing" {
			sizes[OID(oid)] = -1
		} else {
			sizes[OID(oid)], _ = strconv.ParseInt(size, 10, 64)
		}
	}
	return sizes, err
}

// PatchOptions shape a patch.
type PatchOptions struct {
	Binary  bool // Without Binary, a binary file is only named, and git apply cannot use the patch.
	Renames bool
	Prefix  string   // Prefix goes before each path, since git apply reads paths from the top of the repository.
	AsText  []string // If AsText is set, the patch has only these paths, and shows them as text whatever they hold.
	Only    []string // If Only is set, the patch has only these files and directories.
	Without []string // These paths are left out.
}

// Patch writes the difference between two commits.
func (s Store) Patch(ctx context.Context, w io.Writer, from, to OID, o PatchOptions) error {
	args := []string{"diff-tree", "-r", "--patch", "--no-ext-diff", "--no-textconv"}
	args = append(args, "--src-prefix=a/"+o.Prefix, "--dst-prefix=b/"+o.Prefix)
	if o.Binary {
		args = append(args, "--binary")
	}
	if o.Renames {
		args = append(args, "--find-renames")
	}
	if len(o.AsText) > 0 {
		args = append(args, "--text")
	}
	args = append(args, diffArgs(from, to, o.Without)...)
	for _, path := range slices.Concat(o.AsText, o.Only) {
		args = append(args, ":(literal)"+path)
	}
	p := s.git().Command(ctx, args...)
	p.Stdout = w
	return p.Explain(p.Run())
}

// diffArgs returns the last arguments of a git command that compares two commits, apart from some paths.
func diffArgs(from, to OID, without []string) []string {
	args := []string{string(from), string(to), "--"}
	for _, path := range without {
		args = append(args, ":(exclude,literal)"+path)
	}
	return args
}

// A Count is the lines that a change adds and removes. A binary file has none.
type Count struct {
	Added, Removed int
	Binary         bool
}

// Counts returns the count for each changed path that is not in without.
func (s Store) Counts(ctx context.Context, from, to OID, without []string) (map[string]Count, error) {
	args := append([]string{"diff-tree", "-r", "-z", "--no-renames", "--numstat"}, diffArgs(from, to, without)...)
	lines, err := s.git().List(ctx, args...)
	counts := make(map[string]Count, len(lines))
	for _, line := range lines {
		if f := strings.SplitN(line, "\t", 3); len(f) == 3 {
			added, _ := strconv.Atoi(f[0])
			removed, _ := strconv.Atoi(f[1])
			counts[f[2]] = Count{Added: added, Removed: removed, Binary: f[0] == "-"}
		}
	}
	return counts, err
}
