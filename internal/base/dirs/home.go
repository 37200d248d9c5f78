package dirs

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

const (
	// CounterFile is the file of a [Home] that is written whenever a run is made.
	CounterFile = "counter"

	ownerFile    = "workspace.json"
	ownerVersion = 1
	maxOwnerSize = 1 << 20
	// maxFormerPaths is how many of a workspace's earlier paths are remembered.
	maxFormerPaths = 32
)

// A Home is the directory that holds the runs, batches and caches of one workspace. It never moves, since sandboxes
// have it mounted. A file in it says whose it is and where that was last seen. The first release wrote no such file.
type Home struct {
	Dir   string
	owner owner
}

type owner struct {
	Version int          `json:"version"` // zero if the home has no owner yet
	Path    storedPath   `json:"path"`
	Former  []storedPath `json:"former,omitempty"` // the latest first
	Place   Place        `json:"place"`
}

// HomeDir returns the directory of the home with that [Home.ID].
func (d Dirs) HomeDir(id string) string { return filepath.Join(d.State, "workspaces", id) }

// ReadHome returns the home in dir, which need not exist. If its owner cannot be read, it has none.
func ReadHome(dir string) Home {
	o, err := fsutil.ReadJSON[owner](filepath.Join(dir, ownerFile), ownerVersion, maxOwnerSize)
	if err != nil {
		return Home{Dir: dir}
	}
	return Home{Dir: dir, owner: o}
}

// Homes returns the homes of all workspaces.
func (d Dirs) Homes() []Home {
	entries, _ := os.ReadDir(d.HomeDir("")) // It is absent at first.
	homes := make([]Home, len(entries))
	for i, e := range entries {
		homes[i] = ReadHome(d.HomeDir(e.Name()))
	}
	return homes
}

// StateOf returns the directory of the home of the workspace at a real path. It need not exist yet.
// If the workspace has been moved there, its home is told so.
func (d Dirs) StateOf(path string) string {
	place := PlaceOf(path)
	home := d.homeOf(path, place)
	if home.isUsed() && home.belongsTo(place) {
		_ = home.settle(path, place) // If the state cannot be written, its runs can still be read.
	}
	return home.Dir
}

func (d Dirs) homeOf(path string, place Place) Home {
	isHere := func(h Home) bool { return h.Path() == path && (h.owner.Place.Is(place) || place == Place{}) }
	hasMovedHere := func(h Home) bool { return h.owner.Place.movedTo(h.Path(), place) }
	home := d.homeNamedFor(path)
	if isHere(home) {
		return home
	}
	all := d.Homes()
	if i := slices.IndexFunc(all, isHere); i >= 0 {
		return all[i]
	}
	if i := slices.IndexFunc(all, hasMovedHere); i >= 0 {
		return all[i]
	}
	// Every process must arrive at the same name for a new home.
	for n := 1; home.hasOwner() || (place != Place{} && !home.belongsTo(place)); n++ {
		home = d.homeNamedFor(fmt.Sprintf("%s\x00%s\x00%d", path, place.Directory, n))
	}
	return home
}

func (d Dirs) homeNamedFor(key string) Home {
	return ReadHome(d.HomeDir(fmt.Sprintf("%.10x", sha256.Sum256([]byte(key)))))
}

// WorkspacesIn returns the path of each workspace that has work and lies in the work tree with that top,
// wherever the work tree was before. A change of branch may have removed the directory.
func (d Dirs) WorkspacesIn(top string) []string {
	repository := PlaceOf(top).Repository
	var paths []string
	for _, h := range d.Homes() {
		if place := h.owner.Place; repository != "" && place.Repository == repository && HoldsWork(h.Dir) {
			paths = append(paths, top+string(place.Within))
		}
	}
	return paths
}

// HoldsWork reports whether the home in dir has a run or a batch.
func HoldsWork(dir string) bool {
	return slices.ContainsFunc([]string{"runs", "batches"}, func(name string) bool {
		entries, _ := os.ReadDir(filepath.Join(dir, name)) // It is absent at first.
		return len(entries) > 0
	})
}

// ID returns the name by which a workspace is known when its path no longer leads to it.
func (h Home) ID() string { return filepath.Base(h.Dir) }

// Path returns where the workspace was last seen, or "" if the home has no owner.
func (h Home) Path() string { return string(h.owner.Path) }

// FormerPaths returns where the workspace was before, the latest first.
func (h Home) FormerPaths() []string {
	paths := make([]string, len(h.owner.Former))
	for i, p := range h.owner.Former {
		paths[i] = string(p)
	}
	return paths
}

// Follow returns where a file is now that was in the workspace at one of its former paths. Any other path stays as it is.
func (h Home) Follow(file string) string {
	if _, err := os.Lstat(file); err == nil && fsutil.Within(file, h.Path()) {
		return file
	}
	var closest string
	for _, former := range h.FormerPaths() {
		if fsutil.Within(file, former) && len(former) > len(closest) {
			closest = former
		}
	}
	if closest == "" {
		return file
	}
	return h.Path() + strings.TrimPrefix(file, closest)
}

func (h Home) hasOwner() bool { return h.owner.Version != 0 }

func (h Home) isUsed() bool {
	_, err := os.Stat(filepath.Join(h.Dir, CounterFile))
	return err == nil || h.hasOwner()
}

// IsOf reports whether the directory at a real path is the home's workspace, or may become that.
func (h Home) IsOf(path string) bool { return !h.isUsed() || h.belongsTo(PlaceOf(path)) }

// belongsTo gives a home without an owner to any directory that was there when its last run was made.
func (h Home) belongsTo(place Place) bool {
	if h.hasOwner() {
		return h.owner.Place.Is(place)
	}
	counter, err := os.Stat(filepath.Join(h.Dir, CounterFile))
	if err != nil || place == (Place{}) {
		return place != Place{}
	}
	born := place.born()
	return born.IsZero() || born.UnixNano() <= fsutil.StampOf(counter).Changed
}

// Claim makes the directory at a real path the owner of a home that has none.
func (h Home) Claim(path string) error {
	if h.hasOwner() {
		return nil
	}
	return h.settle(path, PlaceOf(path))
}

// HandOver makes the directory at the real path to the home's workspace, in the place of the one that was at from.
func (h Home) HandOver(from, to string) error {
	h.owner.Path = storedPath(from)
	h.owner.Place = Place{}
	return h.settle(to, PlaceOf(to))
}

// Retire leaves the home to no workspace. Its snapshots stay, since a run elsewhere may lie on one.
func (h Home) Retire() error {
	if !h.isUsed() {
		return nil
	}
	return h.save(owner{})
}

// settle notes where the workspace is, unless that is known.
func (h Home) settle(path string, place Place) error {
	o := h.owner
	if place == (Place{}) {
		return nil
	}
	if place.Repository == "" { // A repository that is made there later is still another one.
		place.Repository = o.Place.Repository
		place.Within = o.Place.Within
	}
	if h.Path() == path && o.Place == place {
		return nil
	}
	if h.Path() != "" && h.Path() != path {
		others := slices.DeleteFunc(slices.Clone(o.Former), func(p storedPath) bool { return p == o.Path })
		o.Former = slices.Insert(others[:min(len(others), maxFormerPaths-1)], 0, o.Path)
	}
	o.Path = storedPath(path)
	o.Place = place
	return h.save(o)
}

func (h Home) save(o owner) error {
	file := filepath.Join(h.Dir, ownerFile)
	if _, err := fsutil.ReadJSON[owner](file, ownerVersion, maxOwnerSize); errors.Is(err, fsutil.ErrNewerFormat) {
		return err
	}
	o.Version = ownerVersion
	return fsutil.WriteJSON(file, o, 0o600)
}
