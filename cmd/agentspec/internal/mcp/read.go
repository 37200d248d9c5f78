package mcp

import (
	"context"

	"github.com/agentspec/agentspec/cmd/agentspec/internal/wording"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/runner/audit"
)

type outputInput struct {
	runInput
	offsetInput
}

type outputOutput struct {
	Text string `json:"text"`
	more
}

func (s *server) output(ctx context.Context, in outputInput) (out outputOutput, err error) {
	_, run, err := s.find(ctx, in.Run)
	if err != nil {
		return out, err
	}
	page := newTextPage(in.Offset)
	if err := run.Output(ctx, page, false); err != nil && !page.isFull() {
		return out, err
	}
	out.Text, out.more = page.text()
	return out, nil
}

type diffInput struct {
	runInput
	offsetInput
	Checkpoint int      `json:"checkpoint,omitempty" jsonschema:"that of an earlier reply, so that its pages fit together; by default, the run as it is now"`
	Paths      []string `json:"paths,omitempty" jsonschema:"only these files and directories"`
}

type diffOutput struct {
	Checkpoint int          `json:"checkpoint,omitempty"`
	Files      int          `json:"files" jsonschema:"how many have changed"`
	Changes    []fileChange `json:"changes,omitempty" jsonschema:"the first of those, with the first page"`
	Patch      string       `json:"patch"`
	more
}

type fileChange struct {
	Path    string            `json:"path"`
	Kind    runner.ChangeKind `json:"kind"`
	Added   int               `json:"added"`
	Removed int               `json:"removed"`
	Mark    string            `json:"mark,omitempty" jsonschema:"why the change could act on the user's machine"`
}

// diff reads a checkpoint. A diff of the present would count as what the user has seen, and so as what their apply writes.
func (s *server) diff(ctx context.Context, in diffInput) (out diffOutput, err error) {
	runs, _, err := s.find(ctx, in.Run)
	if err != nil {
		return out, err
	}
	point, err := runs.Pin(ctx, runner.Point{Run: in.Run, Checkpoint: in.Checkpoint})
	if err != nil {
		return out, err
	}
	diff, err := runs.Diff(ctx, runner.Point{}, point, in.Paths...)
	if err != nil {
		return out, err
	}
	page := newTextPage(in.Offset)
	if err := diff.Patch(ctx, page, false); err != nil && !page.isFull() {
		return out, err
	}
	out = diffOutput{Checkpoint: point.Checkpoint, Files: len(diff.Changes)}
	out.Patch, out.more = page.text()
	if in.Offset == 0 {
		out.Changes = firstChanges(diff.Changes)
	}
	return out, nil
}

func firstChanges(changes []runner.Change) []fileChange {
	page := newItemPage[fileChange](0)
	for _, c := range changes {
		if page.add(fileChange{Path: c.Path, Kind: c.Kind, Added: c.Added, Removed: c.Removed, Mark: c.Mark}) != nil {
			break
		}
	}
	return page.items
}

type logInput struct {
	runInput
	offsetInput
	Denied bool `json:"denied,omitempty" jsonschema:"only the requests that were denied"`
}

type logOutput struct {
	Lines []string `json:"lines"`
	more
}

func (s *server) log(ctx context.Context, in logInput) (logOutput, error) {
	_, run, err := s.find(ctx, in.Run)
	if err != nil {
		return logOutput{}, err
	}
	page := newItemPage[string](in.Offset)
	err = run.Log(ctx, false, func(e audit.Entry) error {
		if in.Denied && e.Verdict != audit.Deny {
			return nil
		}
		return page.add(wording.Entry(e))
	})
	if err != nil && !page.More {
		return logOutput{}, err
	}
	return logOutput{page.items, page.more}, nil
}
