package guest

import (
	"bufio"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/tree"
)

// A rootWatch finds what has become of the image since something first ran as root. A run that has no root pays nothing for it.
type rootWatch struct {
	mu       sync.Mutex
	unkept   []string // nil while there is no need to watch
	mark     *tree.Mark
	packages []string // those that there were at the mark
}

func (w *rootWatch) reset(unkept []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unkept = unkept
	w.mark = nil
}

func (w *rootWatch) begin() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.mark == nil && w.unkept != nil {
		w.mark = tree.MarkTrees([]string{"/"}, w.unkept)
		_, w.packages = chosenPackages()
	}
}

func (w *rootWatch) writeLayer(to io.Writer) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.mark == nil {
		return errors.New("nothing has run as root")
	}
	out := bufio.NewWriterSize(to, 64<<10)
	if err := w.mark.WriteLayer(out, w.unkept); err != nil {
		return err
	}
	return out.Flush()
}

// installed returns nil if nothing has run as root.
func (w *rootWatch) installed() *channel.Installed {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.mark == nil {
		return nil
	}
	manager, packages := chosenPackages()
	found := &channel.Installed{Manager: manager}
	found.Packages = slices.DeleteFunc(packages, func(name string) bool { return slices.Contains(w.packages, name) })
	for line := range strings.Lines(readText("/etc/os-release")) {
		if id, ok := strings.CutPrefix(line, "ID="); ok {
			found.System = strings.Trim(id, "\"\n")
		}
	}
	return found
}

// chosenPackages lists those that were installed by name, and not for another's sake.
func chosenPackages() (manager string, packages []string) {
	if world := readText("/etc/apk/world"); world != "" {
		return "apk", strings.Fields(world)
	}
	automatic := packagesWith("/var/lib/apt/extended_states", "Auto-Installed: 1")
	installed := packagesWith("/var/lib/dpkg/status", "Status: install ok installed")
	return "apt", slices.DeleteFunc(installed, func(name string) bool { return slices.Contains(automatic, name) })
}

// packagesWith lists the packages of one of Debian's control files whose paragraphs have some line.
func packagesWith(path, wanted string) (packages []string) {
	name := ""
	for line := range strings.SplitSeq(readText(path), "\n") {
		if next, ok := strings.CutPrefix(line, "Package: "); ok {
			name = next
		} else if line == wanted {
			packages = append(packages, name)
		}
	}
	return packages
}

// readText returns "" for a file that cannot be read.
func readText(path string) string {
	data, _ := fsutil.ReadRegular(fsutil.RealPath(path), 32<<20)
	return string(data)
}
