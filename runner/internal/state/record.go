package state

import (
	"time"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/treepath"
	"github.com/agentspec/agentspec/internal/uses"
	"github.com/agentspec/agentspec/runner/internal/apply"
	"github.com/agentspec/agentspec/runner/internal/conversation"
	"github.com/agentspec/agentspec/runner/internal/risk"
	"github.com/agentspec/agentspec/runner/internal/store"
	"github.com/agentspec/agentspec/runner/internal/tokens"
	"github.com/agentspec/agentspec/runner/internal/workspace"
)

// version covers all of a run's directory.
const version = 1

// Info is what a listing shows of a run. The type of that name in package runner describes the fields.
type Info struct {
	Name       string            `json:"name"`
	State      State             `json:"state"`
	Target     plan.Target       `json:"target"`
	Agent      string            `json:"agent,omitempty"`
	Command    []string          `json:"command"`
	Started    time.Time         `json:"started"`
	Ended      time.Time         `json:"ended,omitzero"`
	Exit       *int              `json:"exit,omitempty"`
	Ports      map[uint16]uint16 `json:"ports,omitempty"`
	Of         string            `json:"of,omitempty"`
	Files      int               `json:"files"`
	Unprepared bool              `json:"unprepared,omitempty"`
	Flags      []string          `json:"flags,omitempty"`
	Temporary  bool              `json:"temporary,omitempty"`
	Services   []Service         `json:"services,omitempty"`
	Processes  []Process         `json:"processes,omitempty"`
	Containers []Container       `json:"containers,omitempty"`
	Installed  *Installed        `json:"installed,omitempty"`
	Denials    Denials           `json:"-"`
	Tokens     tokens.Count      `json:"tokens,omitzero"`

	OutOfTokens bool `json:"outOfTokens,omitempty"`
}

// A Record is all that is stored of a run besides files.
type Record struct {
	Version int `json:"version"`
	Info
	ID     string        `json:"id"`
	Number int           `json:"number"`
	Tree   treepath.Path `json:"workspace"` // the user's directory that the changes are to
	Spec   treepath.Path `json:"spec"`

	// These are set while there may be sandboxes to remove. See [Record.Sandboxes].
	MainSandbox    *artifact.Commands `json:"commands,omitempty"`
	OtherSandboxes []Sandbox          `json:"sandboxes,omitempty"`

	Watched   risk.Watched  `json:"watched,omitempty"`
	Uses      []uses.Use    `json:"uses,omitempty"`     // what each of its specs uses with more rights than the agent has
	Prefix    treepath.Path `json:"prefix,omitempty"`   // of the tree within its repository
	Head      string        `json:"head,omitempty"`     // the user's commit that it started from
	OnBranch  string        `json:"onBranch,omitempty"` // the user's branch at that commit, if there was one
	Untrusted bool          `json:"foreign,omitempty"`  // the tree is someone else's, so nothing is kept for later runs
	Retained  bool          `json:"kept,omitempty"`     // it is dropped only by age, or when the user asks

	Terms   Terms  `json:"terms,omitzero"`
	Access  Access `json:"access,omitzero"`
	Widened bool   `json:"widened,omitempty"` // it has had a grant of its own; see [Run.WasWidened]

	PartNames []string `json:"parts,omitempty"`
	OwnerName string   `json:"owner,omitempty"`  // set for a part
	VolumeDir string   `json:"volume,omitempty"` // a part's directory in its owner's sandbox

	// TreePlace is what a part's tree is known by after a move.
	TreePlace dirs.Place `json:"place,omitzero"`

	PreparedPaths []string          `json:"fetched,omitempty"`       // the ignored paths that prepare made
	Caches        map[string]string `json:"caches,omitempty"`        // the pool of each volume that is a cache
	SecretPrepare bool              `json:"secretPrepare,omitempty"` // prepare has secrets, so the agent may leave it nothing in a cache
	CachesSaved   bool              `json:"cachesKept,omitempty"`

	RootLayers int    `json:"rootLayers,omitempty"` // how many there are: see [RootLayerFile]
	RootImage  string `json:"rootImage,omitempty"`  // the image that they lie on

	HasSecrets bool              `json:"hasSecrets,omitempty"`
	Leaks      map[string]string `json:"leaks,omitempty"`      // why a change may hold a secret, by a hash of the change
	HandedOver []string          `json:"handedOver,omitempty"` // the names of the secrets whose values its sandbox ever had

	Conversations conversation.Source `json:"conversations,omitzero"` // where its agent keeps them

	Lost        []string `json:"lost,omitempty"`        // notices of what never reached the host
	LeftOut     []string `json:"leftOut,omitempty"`     // notices of what was not recorded
	OtherRefs   bool     `json:"otherRefs,omitempty"`   // the sandbox has commits that are not among the changes
	MayHoldWork bool     `json:"mayHoldWork,omitempty"` // some of what was left out may be work

	// These are commits of its store.
	Origin   store.OID          `json:"origin,omitempty"`   // the files that the sandbox first got
	Baseline store.OID          `json:"baseline,omitempty"` // the same, with all that is not the agent's doing
	Result   store.OID          `json:"result,omitempty"`   // the files as they were last recorded
	Applied  store.OID          `json:"applied,omitempty"`  // the baseline, with what has been applied
	Seen     store.OID          `json:"seen,omitempty"`     // the work tree as the run last knew it
	Branched store.OID          `json:"branched,omitempty"` // the last result that was put on a branch
	Commits  []workspace.Commit `json:"commits,omitempty"`  // the agent's own

	// Written is the last writing of the work tree that counts. See [Run.FinishApply].
	Written apply.Transaction `json:"written,omitempty"`
	Applies []Apply           `json:"applies,omitempty"` // those that can be undone, oldest first

	Prompt string  `json:"prompt,omitempty"` // the latest that the agent was given, with secrets masked
	Rounds []Round `json:"rounds,omitempty"` // oldest first
	Syncs  []Sync  `json:"syncs,omitempty"`  // oldest first

	// ChangedSinceShown says that it was shown while it ran, and changed more before it ended.
	ChangedSinceShown bool `json:"outgrown,omitempty"`
	// Pending counts the files in which the result differs from what has been applied.
	Pending int `json:"pending,omitempty"`
	// ShownAt is when the result of a run that is going on was recorded, unless that has been applied since.
	ShownAt time.Time `json:"shown,omitzero"`
}

// A Sandbox is what it takes to remove one of a run's sandboxes, also after its supervisor was killed.
type Sandbox struct {
	Dir      string            `json:"dir"` // within the run's directory
	Commands artifact.Commands `json:"commands"`
}

// Sandboxes lists those that may still be there, the main one first.
func (rec *Record) Sandboxes() []Sandbox {
	if rec.MainSandbox == nil {
		return rec.OtherSandboxes
	}
	return append([]Sandbox{{MainSandboxDir, *rec.MainSandbox}}, rec.OtherSandboxes...)
}

// MayHoldMore reports whether a run's files may hold work that is not among its changes.
func (rec *Record) MayHoldMore() bool { return rec.MayHoldWork || rec.OtherRefs }

// Onto returns the user's commit on which the agent's commits lie, or nil if that is the one that the run began at.
func (rec *Record) Onto() *workspace.Onto {
	if len(rec.Commits) == 0 {
		return nil
	}
	return rec.Commits[0].Onto
}
