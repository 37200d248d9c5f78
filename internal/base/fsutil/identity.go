package fsutil

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// dataVolume is where a Mac keeps /Users and most else that can be written.
// Firmlinks, which no path resolution sees, show it at "/" too.
var dataVolume = "/System/Volumes/Data"

// Inside is [Within] for absolute paths of this host, by whatever names they are reached. One directory can have several:
// in another case, through a firmlink, or through a bind mount. So directories are compared by their device and inode.
func Inside(path, dir string) bool {
	if dir == "" || path == "" {
		return false
	}
	if Within(path, dir) || insideByIdentity(path, dir) {
		return true
	}
	onVolume := filepath.Join(dataVolume, path)
	return sameFile(Existing(path), Existing(onVolume)) && insideByIdentity(onVolume, dir)
}

// Intersect reports whether either path is [Inside] the other.
func Intersect(a, b string) bool { return Inside(a, b) || Inside(b, a) }

// insideByIdentity looks for dir among path and the directories above it.
// The part of dir that does not exist yet can only be compared by name.
func insideByIdentity(path, dir string) bool {
	present := dir
	info, err := os.Stat(present)
	for err != nil && present != filepath.Dir(present) {
		present = filepath.Dir(present)
		info, err = os.Stat(present)
	}
	if err != nil {
		return false
	}
	absent := Fold(filepath.Join("/", strings.TrimPrefix(dir, present)))
	for at := path; ; at = filepath.Dir(at) {
		here, err := os.Stat(at)
		if err == nil && os.SameFile(here, info) && Within(Fold(filepath.Join("/", strings.TrimPrefix(path, at))), absent) {
			return true
		}
		if at == filepath.Dir(at) {
			return false
		}
	}
}

func sameFile(a, b string) bool {
	first, err := os.Stat(a)
	if err != nil {
		return false
	}
	second, err := os.Stat(b)
	return err == nil && os.SameFile(first, second)
}

// An Identity tells a directory from a later one at the same path. It lasts through a restart and a rename.
type Identity string

// IdentityOf returns the identity of a directory: its inode, which a disk reuses, and its time of birth where the disk keeps one.
func IdentityOf(dir string) (Identity, error) {
	inode, born, err := birth(dir)
	if err != nil {
		return "", &os.PathError{Op: "stat", Path: dir, Err: err}
	}
	return Identity(fmt.Sprintf("%d-%d", inode, born)), nil
}

// Born returns when the directory was made. That is the zero time if its disk does not say,
// and then a later directory may have the same identity.
func (id Identity) Born() time.Time {
	_, born, _ := strings.Cut(string(id), "-")
	nanoseconds, err := strconv.ParseInt(born, 10, 64)
	if err != nil || nanoseconds == 0 {
		return time.Time{}
	}
	return time.Unix(0, nanoseconds)
}
