package state

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strconv"

	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/treepath"
)

// A part is the run that holds the changes to a mount with mode "copy". It is shown, applied and discarded
// like any other, and its files lie in the sandbox of its owner.

// IsPart reports whether the record is a part's.
func (rec *Record) IsPart() bool { return rec.OwnerName != "" }

// Parts returns the runs that hold what this one changed in its copied mounts.
func (run *Run) Parts() []*Run {
	if run.parts != nil {
		return run.parts
	}
	for _, name := range run.PartNames {
		part := run.Workspace.run(name)
		if part.Load() == nil && part.OwnerName == run.Name {
			run.parts = append(run.parts, part)
		}
	}
	return run.parts
}

// WithParts returns the run and then its parts.
func (run *Run) WithParts() []*Run { return append([]*Run{run}, run.Parts()...) }

// Owner returns the run whose sandbox this one's files are in. It is the run itself unless that is a part.
func (run *Run) Owner() *Run {
	if !run.IsPart() {
		return run
	}
	owner := run.Workspace.run(run.OwnerName)
	_ = owner.Load() // If it is gone, its record stays empty.
	return owner
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// CreatePart makes the part for a volume that is a copy of source, and returns it with its lock held.
// The owner's record lists it from when that is next saved.
func (run *Run) CreatePart(ctx context.Context, v artifact.Volume, source string) (*Run, io.Closer, error) {
	rec := Record{
		Info: run.Info, ID: NewID(), Number: run.Number, Tree: treepath.Path(source),
		OwnerName: run.Name, VolumeDir: v.Dir, HasSecrets: run.HasSecrets,
	}
	rec.Name = fmt.Sprintf("%.40s.%.20s", run.Name, notInName.ReplaceAllString(path.Base(v.Path), "-"))
	rec.Of = source
	rec.TreePlace = dirs.PlaceOf(source)
	rec.Ports = nil
	rec.Services = nil
	rec.Containers = nil
	rec.Flags = nil
	rec.Temporary = false
	others := run.Parts()
	if slices.ContainsFunc(others, func(other *Run) bool { return other.Name == rec.Name }) {
		rec.Name += strconv.Itoa(len(others) + 1)
	}
	part, lock, err := run.Workspace.Create(ctx, rec)
	if err != nil {
		return nil, nil, err
	}
	run.parts = append(run.parts, part)
	if !slices.Contains(run.PartNames, rec.Name) {
		run.PartNames = append(run.PartNames, rec.Name)
	}
	return part, lock, nil
}

// RemoveWithParts deletes the parts and then the run.
func (run *Run) RemoveWithParts() error {
	var errs []error
	for _, r := range slices.Backward(run.WithParts()) {
		errs = append(errs, r.Remove())
	}
	return errors.Join(errs...)
}
