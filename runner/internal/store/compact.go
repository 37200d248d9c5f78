package store

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// Each commit is written as a pack of its own, with whole files and whole listings of directories.
// Merging packs stores those as differences, and leaves out what is no longer needed.
const (
	// Packs are merged once there are this many, or the smaller ones have this many bytes.
	manyPacks     = 32
	manyPackBytes = 512 << 10
	// A pack is left alone while it is this many times as large as all smaller ones. That bounds how often a byte is copied.
	growthFactor = 8
)

// A Compaction says what [Store.Compact] may do.
type Compaction struct {
	Origin OID      // the commit that holds most of the store's files
	Fixed  []string // the names of the packs that hold its blobs, which stay as they are
	// Unwanted commits go, unless another commit leads to them. Every other commit of the store stays.
	Unwanted []OID
}

type packFile struct {
	name string
	size int64
}

// Added returns how many bytes the packs have that are not among the fixed ones.
func (s Store) Added(fixed []string) (int64, error) {
	packs, err := s.packsBySize(fixed)
	return totalSize(packs), err
}

func totalSize(packs []packFile) (total int64) {
	for _, p := range packs {
		total += p.size
	}
	return total
}

// packsBySize lists the packs, smallest first, apart from some.
func (s Store) packsBySize(without []string) ([]packFile, error) {
	files, err := s.Packs()
	var packs []packFile
	for _, file := range files {
		name, isPack := strings.CutSuffix(filepath.Base(file), ".pack")
		if info, err := os.Stat(file); err == nil && isPack && !slices.Contains(without, name) {
			packs = append(packs, packFile{name, info.Size()})
		}
	}
	slices.SortFunc(packs, func(a, b packFile) int { return cmp.Compare(a.size, b.size) })
	return packs, err
}

// Compact merges packs, if that is worth its time. It reports whether the store is now rid of the unwanted commits.
// Nothing may write to the store meanwhile. Whenever it is cut short, the store is whole.
func (s Store) Compact(ctx context.Context, c Compaction) (rid bool, err error) {
	packs, err := s.packsBySize(c.Fixed)
	if err != nil {
		return false, err
	}
	merge := worthMerging(packs)
	if len(merge)+len(c.Unwanted) == 0 {
		return false, nil
	}
	wanted, err := s.commitsBut(ctx, c.Unwanted)
	if err != nil {
		return false, err
	}
	if len(c.Unwanted) > 0 {
		needed, err := s.diskUse(ctx, wanted+"^"+treeOf(c.Origin)+"\n")
		if err != nil {
			return false, err
		}
		if total := totalSize(packs); total-needed > max(total/growthFactor, manyPackBytes/2) {
			merge = packs
		}
	}
	if len(merge) == 0 {
		return false, nil
	}
	return len(merge) == len(packs), s.mergePacks(ctx, merge, wanted)
}

func treeOf(commit OID) string { return string(commit) + "^{tree}" }

// worthMerging returns the smallest few of the packs, or none.
func worthMerging(packs []packFile) (merge []packFile) {
	var smaller int64
	for i, p := range packs {
		if p.size <= growthFactor*smaller && (smaller > manyPackBytes || i >= manyPacks) {
			merge = packs[:i+1]
		}
		smaller += p.size
	}
	return merge
}

// commitsBut lists the store's commits, one on each line, apart from some.
func (s Store) commitsBut(ctx context.Context, without []OID) (string, error) {
	const format = "--batch-check=%(objecttype) %(objectname)"
	all, err := s.git().Output(ctx, nil, "cat-file", "--batch-all-objects", "--unordered", "--buffer", format)
	var commits strings.Builder
	for line := range strings.Lines(all) {
		if oid, ok := strings.CutPrefix(line, "commit "); ok && !slices.Contains(without, OID(strings.TrimSpace(oid))) {
			commits.WriteString(oid)
		}
	}
	return commits.String(), err
}

// diskUse returns how many bytes the objects of some revisions take.
func (s Store) diskUse(ctx context.Context, revisions string) (int64, error) {
	out, err := s.git().Output(ctx, strings.NewReader(revisions), "rev-list", "--objects", "--disk-usage", "--stdin")
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(strings.TrimSpace(out), 10, 64)
}

// mergePacks replaces some packs with one, which has those of their objects that the wanted commits lead to.
func (s Store) mergePacks(ctx context.Context, merge []packFile, wanted string) error {
	var names []string
	for _, p := range merge {
		names = append(names, p.name)
	}
	others, err := s.packsBySize(names)
	if err != nil {
		return err
	}
	flags := []string{"--local", "--depth=250", "--threads=1", "--window-memory=64m"}
	for _, p := range others {
		flags = append(flags, "--keep-pack="+p.name+".pack")
	}
	made, err := s.writePack(ctx, s.packDir(), wanted, flags...)
	if err != nil {
		return err
	}
	if err := s.Sync(); err != nil {
		return err
	}
	if err := fsutil.Sync(s.packDir()); err != nil {
		return err
	}
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return name == made }) {
		for _, extension := range []string{".idx", ".pack", ".rev", ".keep"} {
			if err := os.Remove(filepath.Join(s.packDir(), name+extension)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

func (s Store) packDir() string { return filepath.Join(string(s), "objects", "pack") }

// writePack writes the objects of some revisions to dir, and returns the name of the pack.
func (s Store) writePack(ctx context.Context, dir, revisions string, flags ...string) (string, error) {
	args := slices.Concat([]string{"pack-objects", "--quiet", "--revs", "--delta-base-offset"}, flags)
	sum, err := s.git().Output(ctx, strings.NewReader(revisions), append(args, filepath.Join(dir, "pack"))...)
	return "pack-" + strings.TrimSpace(sum), err
}

// ExportCommits gives some commits to another store, which has the files of the commit shared.
func (s Store) ExportCommits(ctx context.Context, to Store, commits []OID, shared OID) error {
	var revisions strings.Builder
	for _, commit := range commits {
		revisions.WriteString(string(commit) + "\n")
	}
	if _, err := s.writePack(ctx, to.packDir(), revisions.String()+"^"+treeOf(shared)+"\n", "--window=0"); err != nil {
		return err
	}
	return to.Sync()
}
