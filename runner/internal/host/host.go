// Package host finds the facts of this machine that a target's Bind needs.
package host

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/fsutil"
	"github.com/agentspec/agentspec/targets/artifact"
)

// Platform is that of the images that this machine runs.
const Platform = plan.Platform("linux/" + runtime.GOARCH)

const guestName = "agentspec-guest"

// Program returns the path of a runtime, or "". Debian puts runc in /usr/sbin, which is not on an ordinary user's PATH.
func Program(name string) string {
	for _, candidate := range []string{name, "/usr/local/sbin/" + name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	return ""
}

// Guest returns the real path of agentspec-guest, having checked that it can run in any image.
func Guest() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	path := os.Getenv("AGENTSPEC_GUEST")
	if path == "" {
		path = filepath.Join(filepath.Dir(fsutil.RealPath(self)), guestName)
		if _, err := os.Stat(path); err != nil && Program(guestName) != "" {
			path = Program(guestName)
		}
	}
	fix := fmt.Sprintf("in agentspec's source, run  make install  or  CGO_ENABLED=0 GOOS=linux go build -o %s ./cmd/%s", path, guestName)
	f, err := elf.Open(path)
	if os.IsNotExist(err) {
		return "", advice.Errorf(fix, "%s is missing: there is no %s", guestName, path)
	} else if err != nil {
		return "", advice.Errorf(fix, "%s is not a Linux program: %w", path, err)
	}
	defer f.Close()
	if slices.ContainsFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return "", advice.Errorf(fix, "%s is dynamically linked, and an image may not have its libraries", path)
	}
	if f.Machine != map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[runtime.GOARCH] {
		return "", advice.Errorf(fix, "%s is not built for %s", path, Platform)
	}
	return fsutil.RealPath(path), nil
}

// Existing returns the real path for each path that one of the globs matches.
func Existing(globs []string) map[string]string {
	found := map[string]string{}
	for _, glob := range globs {
		paths, _ := filepath.Glob(glob)
		for _, p := range paths {
			if resolved, err := filepath.EvalSymlinks(p); err == nil {
				found[p] = resolved
			}
		}
	}
	return found
}

// Files returns those of paths that are not directories.
func Files(paths []string) map[string]bool {
	files := map[string]bool{}
	for _, p := range paths {
		if info, err := os.Stat(p); err == nil && !info.IsDir() {
			files[p] = true
		}
	}
	return files
}

// Cgroups looks at the hierarchy under root, which is normally /sys/fs/cgroup.
func Cgroups(root string, uid int) artifact.Cgroups {
	exists := func(pattern string) bool { m, _ := filepath.Glob(filepath.Join(root, pattern)); return len(m) > 0 }
	writable := func(dir string) bool { return uid == 0 && unix.Access(filepath.Join(root, dir), unix.W_OK) == nil }
	if list, err := os.ReadFile(filepath.Join(root, "cgroup.controllers")); err == nil {
		has := func(c string) bool { return writable(".") && slices.Contains(strings.Fields(string(list)), c) }
		return artifact.Cgroups{CPU: has("cpu"), Memory: has("memory"), Pids: has("pids"), Swap: exists("memory.swap.max") || exists("*/memory.swap.max")}
	}
	has := func(c string) bool { return exists(c+"/cgroup.procs") && writable(c) }
	return artifact.Cgroups{
		CPU: has("cpu") && exists("cpu/cpu.cfs_quota_us"), Memory: has("memory"), Pids: has("pids"),
		Swap: exists("memory/memory.memsw.limit_in_bytes"), Hybrid: exists("unified/cgroup.procs"),
	}
}
