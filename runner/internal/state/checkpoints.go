package state

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"time"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// CheckpointsFile lists a run's checkpoints. It is apart from the record, which every listing of runs reads.
const CheckpointsFile = "checkpoints.json"

// MaxCheckpoints is how many a run keeps.
const MaxCheckpoints = 200

// A Point is a run's files at one time. The type of that name in package runner describes the fields.
type Point struct {
	Run        string
	Checkpoint int
}

func (p Point) String() string {
	if p.Checkpoint == 0 {
		return p.Run
	}
	return p.Run + "@" + strconv.Itoa(p.Checkpoint)
}

// A Checkpoint is how a run stood at one time. The fields that a [Record] has too mean the same.
type Checkpoint struct {
	Number int       `json:"number"`
	Time   time.Time `json:"time"`

	Result   store.OID `json:"result"`
	Baseline store.OID `json:"baseline"`
	Applied  store.OID `json:"applied"`
	Seen     store.OID `json:"seen"`
	Head     string    `json:"head,omitempty"`
	OnBranch string    `json:"onBranch,omitempty"`
	Syncs    int       `json:"syncs,omitempty"`   // how many there had been
	Commits  int       `json:"commits,omitempty"` // how many the agent had made

	// These are commits of the store too, so that checkpoints share what they have in common.
	Conversation store.OID `json:"conversation,omitempty"`
	Details      store.OID `json:"details,omitempty"` // the agent's commits, and what may hold a secret
}

// Own returns the commits that were made for the checkpoint.
func (c Checkpoint) Own() []store.OID {
	return slices.DeleteFunc([]store.OID{c.Result, c.Conversation, c.Details}, func(oid store.OID) bool { return oid == "" })
}

// Checkpoints are those of one run. Only the holder of its edit lock may save them.
type Checkpoints struct {
	Version int          `json:"version"`
	Kept    []Checkpoint `json:"kept"`              // oldest first
	Dropped []store.OID  `json:"dropped,omitempty"` // the commits of the others, until the store is rid of them
}

// Checkpoints reads those of the run. A run that an earlier release stored has none.
func (run *Run) Checkpoints() (Checkpoints, error) {
	all, err := fsutil.ReadJSON[Checkpoints](run.Path(CheckpointsFile), version, maxRecordBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return Checkpoints{Version: version}, nil
	}
	return all, err
}

// SaveCheckpoints writes them durably.
func (run *Run) SaveCheckpoints(all Checkpoints) error {
	return fsutil.WriteJSON(run.Path(CheckpointsFile), all, 0o600)
}

// Latest returns the newest checkpoint. If there is none, its number is zero.
func (all *Checkpoints) Latest() Checkpoint {
	if len(all.Kept) == 0 {
		return Checkpoint{}
	}
	return all.Kept[len(all.Kept)-1]
}

// Add gives c the next number. No number is used twice, since the latest checkpoint is never dropped.
func (all *Checkpoints) Add(c Checkpoint) {
	c.Number = all.Latest().Number + 1
	all.Kept = append(all.Kept, c)
}

// Thin drops checkpoints until at most keep are left, which must be at least two. The first and the newer half stay.
// Among the rest, the gaps come to grow with their age.
func (all *Checkpoints) Thin(keep int) {
	latest := all.Latest().Number
	gapForItsAge := func(i int) float64 {
		gap := all.Kept[i+1].Number - all.Kept[i-1].Number
		return float64(gap) / float64(latest-all.Kept[i].Number)
	}
	for len(all.Kept) > keep {
		drop := 1
		for i := 2; i < len(all.Kept)-keep/2; i++ {
			if gapForItsAge(i) < gapForItsAge(drop) {
				drop = i
			}
		}
		all.Dropped = append(all.Dropped, all.Kept[drop].Own()...)
		all.Kept = slices.Delete(all.Kept, drop, drop+1)
	}
}

// Find returns the checkpoint that p names, or an error that says which there are.
func (all *Checkpoints) Find(p Point) (Checkpoint, error) {
	next := slices.IndexFunc(all.Kept, func(c Checkpoint) bool { return c.Number >= p.Checkpoint })
	switch {
	case len(all.Kept) == 0:
		return Checkpoint{}, advice.Errorf("name the run alone, as "+p.Run, "run %s has no checkpoints", p.Run)
	case next >= 0 && all.Kept[next].Number == p.Checkpoint:
		return all.Kept[next], nil
	case next > 0:
		hint := fmt.Sprintf("the nearest are %s@%d and %[1]s@%[3]d", p.Run, all.Kept[next-1].Number, all.Kept[next].Number)
		return Checkpoint{}, advice.Errorf(hint, "checkpoint %d of run %s was dropped to make room", p.Checkpoint, p.Run)
	}
	hint := "its latest is " + Point{p.Run, all.Latest().Number}.String()
	return Checkpoint{}, advice.Errorf(hint, "run %s has no checkpoint %d", p.Run, p.Checkpoint)
}
