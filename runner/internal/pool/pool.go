// Package pool keeps directories that never change once they are made: the latest, and older ones for as long as they are in use.
package pool

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

const (
	latestLink  = "latest"
	usersDir    = "users"
	entryPrefix = "entry-"
	trashPrefix = "trash-"
)

// A Pool is a directory whose lock is held. It must be closed.
type Pool struct {
	dir  string
	lock *flock.Flock
}

// Open waits for the pool in dir, which it makes if need be.
func Open(ctx context.Context, dir string) (*Pool, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := fsutil.Lock(ctx, filepath.Join(dir, "lock"))
	return &Pool{dir, lock}, err
}

// Close releases the lock.
func (p *Pool) Close() { p.lock.Close() }

// Latest returns the path of the latest entry, or "".
func (p *Pool) Latest() string {
	name, err := os.Readlink(filepath.Join(p.dir, latestLink))
	if err != nil {
		return ""
	}
	return filepath.Join(p.dir, name)
}

// Add makes an empty entry. Unless it is published or used before the Pool is closed, it will be swept away.
func (p *Pool) Add() (string, error) {
	entry := filepath.Join(p.dir, entryPrefix+strings.ToLower(rand.Text()[:10]))
	return entry, os.MkdirAll(filepath.Join(entry, usersDir), 0o700)
}

// Publish makes an entry the latest.
func (p *Pool) Publish(entry string) error {
	next := filepath.Join(p.dir, latestLink+".next")
	_ = os.Remove(next)
	if err := os.Symlink(filepath.Base(entry), next); err != nil {
		return err
	}
	return os.Rename(next, filepath.Join(p.dir, latestLink))
}

// Use keeps an entry for as long as there is something at the path user.
func (p *Pool) Use(entry, user string) error {
	target, err := filepath.Rel(filepath.Join(entry, usersDir), user)
	if err != nil {
		return err
	}
	return os.Symlink(target, filepath.Join(entry, usersDir, rand.Text()))
}

// LastUse returns when the latest entry was last taken into use.
func (p *Pool) LastUse() time.Time {
	info, err := os.Stat(filepath.Join(p.dir, latestLink, usersDir))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// Forget leaves the pool without a latest entry.
func (p *Pool) Forget() { _ = os.Remove(filepath.Join(p.dir, latestLink)) }

// Sweep deletes the entries that are neither the latest nor in use, and closes the pool.
// The entries are only renamed while the lock is held, since deleting them is slow.
func (p *Pool) Sweep() error {
	latest := p.Latest()
	// One entry may use another, so each removal can free more.
	for again := true; again; {
		again = false
		entries, _ := filepath.Glob(filepath.Join(fsutil.QuoteGlob(p.dir), entryPrefix+"*"))
		for _, entry := range entries {
			if entry == latest || inUse(entry) {
				continue
			}
			if err := os.Rename(entry, filepath.Join(p.dir, trashPrefix+filepath.Base(entry))); err == nil {
				again = true
			}
		}
	}
	p.Close()
	trash, _ := filepath.Glob(filepath.Join(fsutil.QuoteGlob(p.dir), trashPrefix+"*"))
	var errs []error
	for _, dir := range trash {
		errs = append(errs, fsutil.RemoveAll(dir))
	}
	return errors.Join(errs...)
}

func inUse(entry string) bool {
	links, _ := os.ReadDir(filepath.Join(entry, usersDir))
	return slices.ContainsFunc(links, func(link os.DirEntry) bool {
		_, err := os.Stat(filepath.Join(entry, usersDir, link.Name()))
		return !errors.Is(err, fs.ErrNotExist)
	})
}
