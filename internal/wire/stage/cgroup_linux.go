package stage

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// removeCgroups removes those of that name, in every tree below root. Where a runtime
// puts them depends on who started it, so they are searched for. One that is in use stays.
func removeCgroups(root, name string) (err error) {
	var found []string
	_ = filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && strings.Contains(path+"/", "/"+name+"/") {
			found = append(found, path)
		}
		return nil // others come and go meanwhile
	})
	end := time.Now().Add(2 * time.Second) // for its last process to die
	for _, dir := range slices.Backward(found) {
		failure := unix.Rmdir(dir)
		for ; failure == unix.EBUSY && time.Now().Before(end); failure = unix.Rmdir(dir) {
			time.Sleep(20 * time.Millisecond)
		}
		if failure != unix.ENOENT {
			err = errors.Join(err, failure)
		}
	}
	return err
}
