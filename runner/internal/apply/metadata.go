package apply

import (
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/treepath"
	"github.com/agentspec/agentspec/runner/internal/store"
)

// copyOwner keeps root from taking over the files of a work tree that is another user's.
func (p *Plan) copyOwner(name string, like fs.FileInfo) {
	if like == nil || os.Geteuid() != 0 {
		return
	}
	if st, ok := like.Sys().(*syscall.Stat_t); ok {
		_ = p.tree.root.Lchown(name, int(st.Uid), int(st.Gid)) // Not every file system has owners.
	}
}

// copyMetadata gives the new file of a step the extended attributes and the permissions of the file that it replaces.
func (p *Plan) copyMetadata(f *os.File, s step) error {
	if s.here.Mode.IsFile() {
		p.copyAttributes(f, s.path)
	}
	if perm, ok := p.options.Perms[treepath.Path(s.path)]; ok && s.new.Mode != s.here.Mode {
		return f.Chmod(withMode(perm, s.new.Mode))
	}
	if s.here.Mode.IsFile() {
		return f.Chmod(withMode(s.old.Mode().Perm(), s.new.Mode))
	}
	return nil
}

// withMode returns a file's permissions with only the execute bits changed, as far as mode needs.
func withMode(perm fs.FileMode, mode store.Mode) fs.FileMode {
	switch mode {
	case store.ModeOf(perm):
		return perm
	case store.Executable:
		return perm | (perm&0o044)>>2 | 0o100 // Whoever may read the file may run it.
	default:
		return perm &^ 0o111
	}
}

// contentAttributes vouch for the old content of a file, or give it privileges. They must not pass to the agent's.
var contentAttributes = []string{"security.capability", "security.ima", "security.evm"}

// copyAttributes copies as many extended attributes as the file system and the user's rights allow. An ACL is one of them.
func (p *Plan) copyAttributes(to *os.File, from string) {
	old, err := p.tree.root.OpenFile(from, fsutil.NoFollow, 0)
	if err != nil {
		return
	}
	defer old.Close()
	names, _ := readSized(func(buffer []byte) (int, error) { return unix.Flistxattr(int(old.Fd()), buffer) })
	for name := range strings.SplitSeq(string(names), "\x00") {
		if name == "" || slices.Contains(contentAttributes, name) {
			continue
		}
		value, err := readSized(func(buffer []byte) (int, error) { return unix.Fgetxattr(int(old.Fd()), name, buffer) })
		if err == nil {
			_ = unix.Fsetxattr(int(to.Fd()), name, value, 0)
		}
	}
}

// readSized uses a system call that returns the size it needs when it is given no buffer.
func readSized(read func([]byte) (int, error)) ([]byte, error) {
	size, err := read(nil)
	if err != nil || size == 0 {
		return nil, err
	}
	buffer := make([]byte, size)
	size, err = read(buffer)
	if err != nil {
		return nil, err
	}
	return buffer[:size], nil
}

// HardLinked lists the files that p replaces and that have other names. Those names keep the old content, as they do
// with git: they may lie outside the workspace, as in a package manager's store.
func (p *Plan) HardLinked() (paths []string) {
	for _, s := range p.steps {
		if s.here.Mode.IsFile() && s.new.Mode != store.Absent && s.old.Sys().(*syscall.Stat_t).Nlink > 1 {
			paths = append(paths, s.path)
		}
	}
	return paths
}
