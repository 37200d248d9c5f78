package state

import (
	"fmt"
	"slices"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// Installed is what root has installed in a run. The type of that name in package runner describes the fields.
type Installed struct {
	System   string   `json:"system"`
	Packages []string `json:"packages"`
}

// RootLayerFile returns the name of the file with what root changed in one start of a run. The first has the number 0.
func RootLayerFile(number int) string { return fmt.Sprintf("root-%d.tar", number) }

// NoteRootLayer notes that the next layer has been written, on top of an image.
func (rec *Record) NoteRootLayer(image string, added Installed) {
	rec.RootLayers++
	rec.RootImage = image
	if rec.Installed != nil {
		added.Packages = slices.Concat(rec.Installed.Packages, added.Packages)
	}
	if len(added.Packages) > 0 {
		added.Packages = slices.Compact(slices.Sorted(slices.Values(added.Packages)))
		rec.Installed = &added
	}
}

// DropRootLayers forgets all that root has changed.
func (run *Run) DropRootLayers() error {
	for i := range run.RootLayers {
		if err := fsutil.RemoveAll(run.Path(RootLayerFile(i))); err != nil {
			return err
		}
	}
	run.RootLayers = 0
	run.RootImage = ""
	run.Installed = nil
	return nil
}
