package apply

import (
	"context"
	"strings"

	"github.com/agentspec/agentspec/runner/internal/store"
)

// MaxMergeSize bounds a file that is merged in memory. A larger one that both sides changed is a conflict.
const MaxMergeSize = 32 << 20

// combine plans a change to a file that the user has changed too, or returns why it conflicts.
func (p *Plan) combine(ctx context.Context, c store.Change, s step) (conflict Reason, err error) {
	bothFiles := s.here.Mode.IsFile() && c.New.Mode.IsFile()
	switch {
	case c.Old.Mode == store.Absent && bothFiles && p.options.ThreeWay:
		return p.merge(ctx, c, s, UserAdded)
	case c.Old.Mode == store.Absent:
		return UserAdded, nil
	case s.old == nil:
		return p.leaveUnresolved(s, UserDeleted), nil
	case c.New.Mode == store.Absent:
		return AgentDeleted, nil
	case !bothFiles || !c.Old.Mode.IsFile():
		return BothChanged, nil
	}
	return p.merge(ctx, c, s, SamePart)
}

// merge combines two changes to one regular file, mode and content each by itself. If they overlap, that is the reason.
func (p *Plan) merge(ctx context.Context, c store.Change, s step, overlap Reason) (conflict Reason, err error) {
	if c.New.Mode == c.Old.Mode {
		s.new.Mode = s.here.Mode
	}
	if c.Old.Mode == store.Absent && c.New.Mode != s.here.Mode { // Both added it, and one side's execute bit must not be lost.
		s.new.Mode = store.Executable
		if s.here.OID == c.New.OID {
			return p.leaveUnresolved(s, overlap), nil
		}
	}
	if s.here.OID == c.Old.OID || s.here.OID == c.New.OID {
		if s.new != s.here {
			p.steps = append(p.steps, s)
		}
		return "", nil
	}
	if max(s.old.Size(), p.sizes[c.Old.OID], p.sizes[c.New.OID]) > MaxMergeSize {
		return overlap, nil
	}
	ours, err := p.tree.Text(c.Path)
	if err != nil {
		return "", err
	}
	merged := store.Merged{Outcome: store.Clean, Text: ours}
	if c.New.OID != c.Old.OID {
		merged, err = p.store.Merge(ctx, p.blobs, strings.NewReader(ours), c.Old.OID, c.New.OID, p.options.Labels)
		if err != nil {
			return "", err
		}
	}
	s.merged = &merged.Text
	switch merged.Outcome {
	case store.NotText:
		return overlap, nil
	case store.Markers:
		return p.leaveUnresolved(s, overlap), nil
	}
	p.Merged = append(p.Merged, c.Path)
	if merged.Text != ours || s.new.Mode != s.here.Mode {
		p.steps = append(p.steps, s)
	}
	return "", nil
}

// leaveUnresolved plans a step that the user must look at afterwards. Without ThreeWay, it returns the conflict.
func (p *Plan) leaveUnresolved(s step, reason Reason) (conflict Reason) {
	if !p.options.ThreeWay {
		return reason
	}
	p.steps = append(p.steps, s)
	p.Unresolved = append(p.Unresolved, Conflict{s.path, reason})
	return ""
}
