package importer

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
)

// A repository's files are not trusted to say what of the host is read. All reading goes through this file.

// outside reports whether a path, or where it leads, is neither in the repository nor a file that the user named.
// Git's own directory counts as outside, since it may hold logins.
func (im *importer) outside(file string) bool {
	actual := fsutil.RealPath(file)
	if slices.Contains(im.Files, actual) {
		return false
	}
	rel, err := filepath.Rel(im.readRoot, actual)
	return err != nil || !filepath.IsLocal(rel) || slices.Contains(strings.Split(fsutil.Fold(rel), "/"), ".git")
}

// mayRead reports whether a file can be read for a setting, and else notes the setting.
func (im *importer) mayRead(setting, file string) bool {
	if !im.checkLiteral(setting, file) {
		return false
	}
	if im.outside(file) {
		im.omit(setting,
			refusal{"it is outside the repository, so it is not read", "copy what the sandbox needs of it into the spec"})
		im.unread = append(im.unread, im.shown(setting))
		return false
	}
	return true
}

// readText reads a file that a setting names. It may be a symlink, but not out of the repository.
func (im *importer) readText(file string) ([]byte, error) {
	if im.outside(file) {
		return nil, fmt.Errorf("%s is outside the repository", im.shownPath(file))
	}
	return readNamed(file)
}

// readNamed reads a file wherever it is, and however an editor saved it. It must be no pipe or device.
func readNamed(file string) ([]byte, error) {
	data, err := fsutil.ReadRegular(fsutil.RealPath(file), maxFileSize)
	if errors.Is(err, fsutil.ErrTooLarge) {
		err = fmt.Errorf("%s is larger than %d MiB", file, maxFileSize>>20)
	}
	return fsutil.DecodeText(data), err
}

// findReadRoot settles the directory below which files are read: the repository, or without one the workspace.
// A repository that holds the user's home, as for dotfiles, does not count.
func (im *importer) findReadRoot() {
	im.readRoot = im.files.top
	if fsutil.Within(im.Home, im.readRoot) {
		im.readRoot = im.root
	}
}

// checkNamed refuses a file that the user named if the repository has made it, or its .devcontainer, a symlink
// to elsewhere or to a file of the user's own.
func (im *importer) checkNamed(ctx context.Context, written string) error {
	const hint = "if you mean the file that it leads to, name that"
	project := fsutil.RealPath(projectDir(written))
	actual := fsutil.RealPath(written)
	stays := fsutil.Within(actual, project) || fsutil.Within(project, im.readRoot) && fsutil.Within(actual, im.readRoot)
	if !stays {
		return advice.Errorf(hint, "%s leads out of the repository", written)
	}
	for at := written; at != projectDir(written) && at != filepath.Dir(at); at = filepath.Dir(at) {
		link := filepath.Join(fsutil.RealPath(filepath.Dir(at)), filepath.Base(at))
		isLink := link != fsutil.RealPath(at)
		if isLink && im.files.ignored(ctx, actual) && !im.files.ignored(ctx, link) {
			return advice.Errorf(hint, "%s leads to a file that git ignores", written)
		}
	}
	return nil
}

// explainUnread adds to a failure the files that were not read, since one of them may be its cause.
func (im *importer) explainUnread(err error) error {
	if err == nil || len(im.unread) == 0 {
		return err
	}
	const hint = "copy what is needed into the repository; without one, write the spec to the project's top"
	explained := &advice.Error{Err: err, Hint: hint, Option: advice.OutAtTop}
	for _, setting := range im.unread {
		explained.Details = append(explained.Details, setting+" is outside the repository, and was not read")
	}
	return explained
}
