package runner

import (
	"context"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/runner/internal/changes"
	"github.com/agentspec/agentspec/runner/internal/state"
)

// A Point is a run's files at one time.
type Point struct {
	Run        string // its name
	Checkpoint int    // the number of one of its checkpoints, or zero for the files as they are now
}

// ParsePoint reads "N" or "N@K", where N is a run's name and K is the number of a checkpoint.
func ParsePoint(s string) (Point, error) {
	name, number, hasNumber := strings.Cut(s, "@")
	checkpoint, err := strconv.ParseUint(number, 10, 31)
	if name == "" || hasNumber && (err != nil || checkpoint == 0) {
		const hint = "name a run, as 3, or one of its checkpoints, as 3@2; they count from 1"
		return Point{}, advice.Errorf(hint, "%q is neither a run nor a checkpoint", s)
	}
	return Point{Run: name, Checkpoint: int(checkpoint)}, nil
}

// String returns what [ParsePoint] reads, or "" for the zero Point.
func (p Point) String() string { return state.Point(p).String() }

// A Checkpoint is how a run stood at one time. Its counts and paths are of what differs from the checkpoint before it
// in the list, or for the first from the run's baseline.
type Checkpoint struct {
	Number       int       `json:"number"`       // from 1, and never used twice in a run
	Time         time.Time `json:"time"`         // when it was taken
	Files        int       `json:"files"`        // how many changed
	Added        int       `json:"added"`        // lines
	Removed      int       `json:"removed"`      // lines
	Paths        []string  `json:"paths"`        // the first ten of those files
	Commits      int       `json:"commits"`      // how many the agent had made in all
	Conversation bool      `json:"conversation"` // it holds the agent's conversation
}

// Checkpoints lists those that the run keeps, oldest first. It takes no new one.
func (run *Run) Checkpoints(ctx context.Context) ([]Checkpoint, error) {
	all, err := changes.Checkpoints(run.logged(ctx), run.stored)
	public := make([]Checkpoint, len(all))
	for i, c := range all {
		public[i] = Checkpoint{
			Number: c.Number, Time: c.Time, Files: c.Files, Added: c.Added, Removed: c.Removed,
			Paths: append([]string{}, c.Paths...), Commits: c.Commits, Conversation: c.Conversation,
		}
	}
	return public, err
}

// Pin returns a point that stays as p is now. If p names no checkpoint, a run that is going on keeps one for it,
// and what [Run.Apply] would write stays as it is. The answer names none if the run has ended without one.
func (r *Runner) Pin(ctx context.Context, p Point) (Point, error) {
	_, pinned, err := changes.Pin(r.logged(ctx), r.workspace(), state.Point(p))
	return Point(pinned), publicError(err)
}

// A Diff is the way from one point to another.
type Diff struct {
	// Changes are in git's order, and marked as they would be in the later point's run.
	Changes []Change

	runner     *Runner
	comparison *changes.Comparison
}

// Diff compares two points of one run or of two. If from is the zero Point, it stands for the baseline of to.
// With paths, only those files and directories of the workspace are compared.
//
// From the baseline to the present, it records a run that is going on as [Run.Changes] does.
// No other comparison changes what [Run.Apply] would write.
func (r *Runner) Diff(ctx context.Context, from, to Point, paths ...string) (*Diff, error) {
	ctx = r.logged(ctx)
	only, err := cleanPaths(paths)
	if err != nil {
		return nil, err
	}
	var c *changes.Comparison
	if from == (Point{}) {
		c, err = changes.CompareWithBaseline(ctx, r.workspace(), state.Point(to), only)
	} else {
		c, err = changes.Compare(ctx, r.workspace(), state.Point(from), state.Point(to), only)
	}
	if err != nil {
		return nil, publicError(err)
	}
	list, err := c.List(ctx)
	if err != nil {
		return nil, err
	}
	return &Diff{Changes: changesOf(list), runner: r, comparison: c}, nil
}

// cleanPaths returns nil if one of the paths is the whole workspace.
func cleanPaths(paths []string) (clean []string, err error) {
	for _, p := range paths {
		if !filepath.IsLocal(p) {
			return nil, fmt.Errorf("%q is not a path inside the workspace", p)
		}
		clean = append(clean, path.Clean(p))
	}
	if slices.Contains(clean, ".") {
		return nil, nil
	}
	return clean, nil
}

// Patch writes the changes as [Run.Patch] does. The bytes are the agent's: escape them for a terminal.
func (d *Diff) Patch(ctx context.Context, w io.Writer, binary bool) error {
	if d.comparison == nil {
		return nil
	}
	return d.comparison.Patch(d.runner.logged(ctx), w, shownChanges(d.Changes), binary)
}
