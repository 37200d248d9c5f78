package fsutil

import (
	"context"
	"os"
	"path/filepath"
)

// Once makes the entry of a cache at path, unless it exists. build is given the path
// at which to make a file or a directory, and may leave more files beside it.
//
// One process builds at a time, and the entry appears by one rename. So a killed
// build leaves only a scratch directory, which the next one removes.
func Once(ctx context.Context, path string, build func(scratch string) error) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	lock, err := Lock(ctx, path+".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	dir := path + ".partial"
	if err := RemoveAll(dir); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	defer func() { _ = RemoveAll(dir) }()
	scratch := filepath.Join(dir, "entry")
	if err := build(scratch); err != nil {
		return err
	}
	if err := SyncFS(dir); err != nil {
		return err
	}
	return os.Rename(scratch, path)
}
