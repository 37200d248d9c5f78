package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/volume"
)

const (
	maxCommits     = 500
	maxMessage     = 64 << 10
	maxObjectBytes = 4 << 30
	commitsTimeout = 2 * time.Minute
)

// A Commit is a commit that the agent made, rebuilt in the store by the baseline's rules.
type Commit struct {
	OID     store.OID `json:"oid"`
	Message string    `json:"message"`
	Time    int64     `json:"time"`
	Onto    *Onto     `json:"onto,omitempty"` // Only the first commit can have one.

	theirs store.OID // This is the name of the commit in the sandbox.
}

var (
	objectName = regexp.MustCompile(`^[0-9a-f]{40}([0-9a-f]{24})?$`)
	objectFile = regexp.MustCompile(`^objects/([0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-[0-9a-f]+\.pack)$`)
)

// Commits returns the commits that lead from the baseline to the sandbox's HEAD, by first parents and oldest first.
// With history they may lead from another of the user's commits, as after a rebase.
//
// git never runs on the sandbox's .git. Its objects are copied to a repository of agentspec's
// own, as a fetch would bring them, and only files that pass every check go on to the store.
func (b *Baseline) Commits(ctx context.Context, dir volume.Dir, s store.Store) ([]Commit, error) {
	top, err := os.OpenRoot(dir.Top())
	if err != nil {
		return nil, err
	}
	defer top.Close()
	tip := b.headOf(top)
	if tip == "" || tip == b.Tip {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, commitsTimeout)
	defer cancel()
	theirs, err := b.fetchTheirs(ctx, top, s)
	defer os.RemoveAll(string(theirs))
	if err != nil {
		return nil, err
	}
	commits, from, err := b.walkCommits(ctx, theirs, tip, s)
	if err != nil || len(commits) == 0 {
		return nil, err
	}
	sc := b.newScan(s)
	defer sc.close()
	parent := b.Commit // This is the agent's previous commit, from, as it was rebuilt.
	if from != b.Tip {
		parent, err = sc.rebuildOnto(ctx, theirs, from, tip, s)
		if err != nil {
			return nil, err
		}
		commits[0].Onto = &Onto{Commit: from, Files: parent}
	}
	for i := range commits {
		to := commits[i].OID
		changes, err := theirs.Changes(ctx, from, to)
		if err == nil && commits[0].Onto != nil {
			err = b.History.checkRebuildable(changes)
		}
		if err != nil {
			return nil, err
		}
		commits[i].OID, err = sc.rebuild(ctx, theirs, changes, s, parent)
		if err != nil {
			return commits, err
		}
		from = to
		parent = commits[i].OID
	}
	return commits, nil
}

// fetchTheirs makes a scratch store with the objects of the sandbox and of s. The caller removes it, also after an error.
func (b *Baseline) fetchTheirs(ctx context.Context, top *os.Root, s store.Store) (store.Store, error) {
	scratch, err := os.MkdirTemp(string(s), "theirs-")
	if err != nil {
		return "", err
	}
	theirs := store.Store(scratch)
	if err := theirs.Create(string(b.manifest.Format)); err != nil {
		return theirs, err
	}
	if err := theirs.Borrow(filepath.Join(string(s), "objects")); err != nil {
		return theirs, err
	}
	if err := b.lendHistory(s, theirs); err != nil {
		return theirs, err
	}
	return theirs, b.fetchObjects(ctx, top, theirs)
}

// readSmallFile returns the trimmed text of a regular file of the sandbox's, or "" if it cannot be read.
func readSmallFile(root *os.Root, name string) string { return readFile(root, name, 1<<20) }

func readFile(root *os.Root, name string, limit int64) string {
	f, err := root.OpenFile(name, fsutil.NoFollow, 0)
	if err != nil {
		return ""
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	data, _ := fsutil.ReadAll(f, limit)
	return strings.TrimSpace(string(data))
}

// packedRefs yields the name and the object of each of the sandbox's packed refs. The history's tags are among them.
func packedRefs(top *os.Root) iter.Seq2[string, string] {
	return func(yield func(name, oid string) bool) {
		for line := range strings.Lines(readFile(top, ".git/packed-refs", 64<<20)) {
			oid, name, _ := strings.Cut(strings.TrimSpace(line), " ")
			if !yield(name, oid) {
				return
			}
		}
	}
}

// headOf returns the commit of the sandbox's HEAD, or "" if it finds none.
// An overlay's upper layer holds only the refs that have moved, so HEAD itself may be missing.
func (b *Baseline) headOf(top *os.Root) store.OID {
	head := cmp.Or(readSmallFile(top, ".git/HEAD"), "ref: refs/heads/"+b.Branch)
	if ref, symbolic := strings.CutPrefix(head, "ref: "); symbolic {
		head = readSmallFile(top, path.Join(".git", ref))
		for name, packed := range packedRefs(top) {
			if name == ref && head == "" {
				head = packed
			}
		}
	}
	if !objectName.MatchString(head) {
		return ""
	}
	return store.OID(head)
}

func (b *Baseline) fetchObjects(ctx context.Context, top *os.Root, to store.Store) error {
	left := int64(maxObjectBytes)
	return fs.WalkDir(top.FS(), ".git/objects", func(p string, e fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		name := strings.TrimPrefix(p, ".git/")
		inBaseline := slices.Contains(b.manifest.Shards, strings.TrimSuffix(e.Name(), ".pack"))
		if !e.Type().IsRegular() || !objectFile.MatchString(name) || inBaseline {
			return nil
		}
		if _, err := os.Lstat(filepath.Join(string(to), name)); err == nil {
			return nil // It is a pack of the history.
		}
		f, err := top.OpenFile(p, fsutil.NoFollow, 0)
		if err != nil {
			return err
		}
		defer f.Close()
		info, err := f.Stat()
		if err != nil {
			return err
		}
		left -= min(info.Size(), left+1)
		if left < 0 {
			return fmt.Errorf("their objects hold more than %d GiB", maxObjectBytes>>30)
		}
		if strings.HasSuffix(name, ".pack") {
			_, err = git.Private(string(to)).Output(ctx, io.LimitReader(f, info.Size()), "index-pack", "--stdin")
			return err
		}
		name = filepath.Join(string(to), name)
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			return err
		}
		return fsutil.Create(name, io.LimitReader(f, info.Size()), 0o400)
	})
}

// walkCommits returns the agent's commits up to tip, and the commit that they start from.
func (b *Baseline) walkCommits(
	ctx context.Context, theirs store.Store, tip store.OID, s store.Store,
) (commits []Commit, from store.OID, err error) {
	objects, err := theirs.Reader(ctx)
	if err != nil {
		return nil, "", err
	}
	defer objects.Close()
	var given *store.Reader // It reads the store's copy of the history, which no sandbox can change.
	if b.History != nil {
		given, err = store.Store(historyGitDir(s)).Reader(ctx)
		if err != nil {
			return nil, "", err
		}
		defer given.Close()
	}
	for tip != b.Tip {
		if !objectName.MatchString(string(tip)) {
			return nil, "", errors.New("they do not start from the baseline")
		}
		if given != nil && given.HasCommit(tip) {
			break
		}
		if len(commits) == maxCommits {
			return nil, "", fmt.Errorf("there are more than %d", maxCommits)
		}
		raw, err := objects.Commit(tip, maxMessage)
		if err != nil {
			return nil, "", err
		}
		headers, message, _ := strings.Cut(raw, "\n\n")
		c := Commit{OID: tip, theirs: tip, Message: message}
		tip = ""
		for line := range strings.Lines(headers) {
			if words := strings.Fields(line); len(words) == 2 && words[0] == "parent" && tip == "" {
				tip = store.OID(words[1])
			} else if len(words) > 2 && words[0] == "author" {
				c.Time, _ = strconv.ParseInt(words[len(words)-2], 10, 33)
			}
		}
		commits = append(commits, c)
	}
	slices.Reverse(commits)
	return commits, tip, nil
}

// rebuild commits, on top of parent, the changes between two of the sandbox's commits.
func (sc *scan) rebuild(
	ctx context.Context, theirs store.Store, changes []store.Change, s store.Store, parent store.OID,
) (_ store.OID, err error) {
	// The store has a submodule's files, which moving it to another commit does not change.
	changes = slices.DeleteFunc(changes, func(c store.Change) bool { return c.Old.Mode == submoduleMode && c.New.Mode == submoduleMode })
	var added []store.Change
	for _, c := range changes {
		if sc.History != nil && c.New.Mode.IsFile() {
			c.New.OID = cmp.Or(sc.History.OnDisk[c.New.OID], c.New.OID)
		}
		kept := []string{c.Path}
		if !sc.has(c.Path) {
			kept, err = sc.unignored(ctx, c.Path, kept)
			if err != nil {
				return "", err
			}
		}
		if len(kept) > 0 && (c.New.Mode.IsFile() || c.New.Mode == store.Symlink) {
			added = append(added, c)
		}
	}
	sizes, err := theirs.Sizes(ctx, added)
	for _, size := range sizes {
		sc.bytes += min(size, maxChangedBytes+1)
		if sc.bytes > maxChangedBytes {
			err = fmt.Errorf("their files hold more than %d GiB", maxChangedBytes>>30)
		}
	}
	if err != nil {
		return "", err
	}
	blobs, err := theirs.Reader(ctx)
	if err != nil {
		return "", err
	}
	defer blobs.Close()
	return s.Commit(ctx, parent, func(w store.Writer) error {
		for _, c := range changes {
			w.Set(c.Path, store.Entry{})
		}
		for _, c := range added {
			if err := w.Copy(c.Path, c.New, sizes[c.New.OID], blobs); err != nil {
				return err
			}
		}
		return nil
	})
}
