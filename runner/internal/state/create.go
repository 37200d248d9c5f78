package state

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/dirs"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/treepath"
)

// NewID returns a name for a run or a sandbox that no other on this machine has.
func NewID() string { return "agentspec-" + strings.ToLower(rand.Text()[:12]) }

// Create makes a run that is Preparing, and returns it with its lock held. With no name, its number is its name.
func (w Workspace) Create(ctx context.Context, rec Record) (*Run, io.Closer, error) {
	all, err := w.lock(ctx, lockFile, fsutil.Lock)
	if err != nil {
		return nil, nil, err
	}
	defer all.Close()
	if err := w.nameAndNumber(&rec); err != nil {
		return nil, nil, err
	}
	run := w.run(rec.Name)
	run.Record = rec
	run.Version = version
	run.State = Preparing
	if err := fsutil.RemoveAll(run.Dir); err != nil {
		return nil, nil, err
	}
	if err := os.Mkdir(run.Dir, 0o700); err != nil {
		return nil, nil, err
	}
	own, err := run.Lock(ctx)
	if err != nil {
		return nil, nil, err
	}
	err = run.SetActive()
	if err == nil {
		err = run.saveUnsynced()
	}
	if err != nil {
		return nil, nil, errors.Join(err, run.Remove(), own.Close())
	}
	return run, own, nil
}

// nameAndNumber gives a new record the next number, and a name if it has none. A part has its owner's number.
func (w Workspace) nameAndNumber(rec *Record) error {
	taken := func(name string) bool {
		_, err := os.Stat(w.run(name).Path(RecordFile))
		return err == nil
	}
	counter := filepath.Join(w.Dir, dirs.CounterFile)
	last, _ := os.ReadFile(counter) // It is absent at first.
	number, _ := strconv.Atoi(string(last))
	number++
	for taken(strconv.Itoa(number)) {
		number++
	}
	if rec.Name == "" {
		rec.Name = strconv.Itoa(number)
	}
	if err := dirs.CheckName(rec.Name); err != nil {
		return err
	}
	if taken(rec.Name) {
		hint := "choose another name, or drop that run:  agentspec discard " + rec.Name
		return advice.Errorf(hint, "there is a run %s already", rec.Name)
	}
	if rec.IsPart() {
		return nil
	}
	rec.Number = number
	rec.Tree = treepath.Path(w.Path)
	return os.WriteFile(counter, []byte(strconv.Itoa(number)), 0o600)
}

// Remove deletes the run. It first leaves the list by one rename, so that it is never seen in part.
func (run *Run) Remove() error {
	trash := run.activeLink() + trashSuffix
	if err := os.MkdirAll(filepath.Dir(trash), 0o700); err != nil {
		return fmt.Errorf("cannot remove run %s: %w", run.Name, err)
	}
	if err := os.Rename(run.Dir, trash); err != nil {
		return fmt.Errorf("cannot remove run %s: %w", run.Name, err)
	}
	_ = os.Remove(run.activeLink())
	return fsutil.RemoveAll(trash)
}
