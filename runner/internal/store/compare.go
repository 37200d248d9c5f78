package store

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// Joined calls use with a store for reading that has the objects of both s and other.
func (s Store) Joined(other Store, use func(Store) error) error {
	if s == other {
		return use(s)
	}
	dir, err := os.MkdirTemp(string(s), "joined-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := os.Mkdir(filepath.Join(dir, "refs"), 0o700); err != nil {
		return err
	}
	for _, name := range []string{"HEAD", "config"} {
		if err := fsutil.CopyFile(filepath.Join(dir, name), filepath.Join(string(s), name), 0o600); err != nil {
			return err
		}
	}
	if err := Store(dir).BorrowAll([]string{filepath.Join(string(s), "objects"), filepath.Join(string(other), "objects")}); err != nil {
		return err
	}
	return use(Store(dir))
}

// BorrowAll is [Store.Borrow] for several directories, and for a store that is gone before any of them can move.
func (s Store) BorrowAll(objects []string) error {
	var alternates strings.Builder
	for i, dir := range objects {
		link := borrowed + strconv.Itoa(i) // A symlink spares the path from being quoted.
		if err := os.Symlink(dir, filepath.Join(string(s), link)); err != nil {
			return err
		}
		alternates.WriteString("../" + link + "\n")
	}
	info := filepath.Join(string(s), "objects", "info")
	if err := os.MkdirAll(info, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(info, "alternates"), []byte(alternates.String()), 0o600)
}

// A Step is what differs between two commits.
type Step struct {
	Files, Added, Removed int
	Paths                 []string // the first few
}

// Steps compares each of the commits with the one before it, and names at most maxPaths files of each step.
func (s Store) Steps(ctx context.Context, commits []OID, maxPaths int) ([]Step, error) {
	var pairs strings.Builder
	for i := 1; i < len(commits); i++ {
		fmt.Fprintln(&pairs, commits[i], commits[i-1])
	}
	out, err := s.git().Output(ctx, strings.NewReader(pairs.String()),
		"diff-tree", "--stdin", "--always", "-r", "-z", "--no-renames", "--numstat")
	if err != nil {
		return nil, err
	}
	var steps []Step
	for line := range strings.SplitSeq(strings.TrimSuffix(out, "\x00"), "\x00") {
		fields := strings.SplitN(line, "\t", 3)
		if len(fields) < 3 || len(steps) == 0 { // A commit's name starts its step.
			steps = append(steps, Step{})
			continue
		}
		step := &steps[len(steps)-1]
		added, _ := strconv.Atoi(fields[0]) // A binary file has dashes.
		removed, _ := strconv.Atoi(fields[1])
		step.Files++
		step.Added += added
		step.Removed += removed
		if len(step.Paths) < maxPaths {
			step.Paths = append(step.Paths, fields[2])
		}
	}
	if len(steps) != len(commits)-1 {
		return nil, fmt.Errorf("git diff-tree compared %d of %d commits", len(steps), len(commits)-1)
	}
	return steps, nil
}
