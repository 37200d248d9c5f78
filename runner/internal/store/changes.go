package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/treepath"
)

// Changes lists what differs between two commits, in git's order. Every path has passed [CheckPath].
func (s Store) Changes(ctx context.Context, from, to OID) ([]Change, error) {
	if from == to {
		return nil, nil
	}
	listing, err := s.git().Output(ctx, nil, "diff-tree", "-r", "-z", "--no-renames", "--no-abbrev", string(from), string(to))
	if err != nil {
		return nil, err
	}
	return ParseChanges(listing)
}

// ParseChanges reads what git diff-tree -r -z --no-renames printed. Every path has passed [CheckPath].
func ParseChanges(listing string) ([]Change, error) {
	if listing == "" {
		return nil, nil
	}
	entry := func(mode, oid string) Entry {
		if mode == "000000" {
			return Entry{}
		}
		return Entry{Mode(mode), OID(oid)}
	}
	var changes []Change
	fields := strings.Split(strings.TrimSuffix(listing, "\x00"), "\x00")
	for pair := range slices.Chunk(fields, 2) {
		f := strings.Fields(strings.TrimPrefix(pair[0], ":"))
		if len(pair) != 2 || len(f) != 5 {
			return nil, fmt.Errorf("git diff-tree printed %q", pair)
		}
		if err := treepath.Check(pair[1]); err != nil {
			return nil, err
		}
		changes = append(changes, Change{pair[1], entry(f[0], f[2]), entry(f[1], f[3])})
	}
	return changes, nil
}

// Compose returns the changes that do what first and then second do, in git's order.
func Compose(first, second []Change) []Change {
	byPath := map[string]Change{}
	for _, c := range slices.Concat(first, second) {
		if earlier, ok := byPath[c.Path]; ok {
			c.Old = earlier.Old
		}
		byPath[c.Path] = c
	}
	maps.DeleteFunc(byPath, func(_ string, c Change) bool { return c.Old == c.New })
	return slices.SortedFunc(maps.Values(byPath), func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
}

// Reversed returns the changes that take these back.
func Reversed(changes []Change) []Change {
	reversed := make([]Change, len(changes))
	for i, c := range changes {
		reversed[i] = Change{Path: c.Path, Old: c.New, New: c.Old}
	}
	return reversed
}
