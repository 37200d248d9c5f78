// Package host finds the facts of this machine that a target needs, and runs a target's programs on it.
package host

import (
	"debug/elf"
	"debug/macho"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/program"
)

// Platform is the platform of the images that this machine runs.
const Platform = plan.Platform("linux/" + runtime.GOARCH)

// Native is the platform of this machine's own programs.
const Native = plan.Platform(runtime.GOOS + "/" + runtime.GOARCH)

const guestName = "agentspec-guest"

// Program returns the path of a runtime, or "". Debian puts runc in /usr/sbin, which is not on an ordinary user's PATH.
func Program(name string) string {
	for _, candidate := range []string{name, "/usr/local/sbin/" + name, "/usr/sbin/" + name} {
		if path, err := program.Find(candidate); err == nil {
			return path
		}
	}
	return ""
}

// Guest returns the real path of agentspec-guest for a platform, having checked that it can run in any image.
func Guest(platform plan.Platform) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	system, arch, _ := strings.Cut(string(platform), "/")
	name := guestName
	path := os.Getenv("AGENTSPEC_GUEST")
	if system != runtime.GOOS || arch != runtime.GOARCH {
		name = guestName + "-" + system + "-" + arch
		path = ""
	}
	if path == "" {
		path = filepath.Join(filepath.Dir(fsutil.RealPath(self)), name)
		if _, err := os.Stat(path); err != nil && Program(name) != "" {
			path = Program(name)
		}
	}
	fix := fmt.Sprintf("in agentspec's source, run  make install  or  CGO_ENABLED=0 GOOS=%s GOARCH=%s go build -o %s ./cmd/%s",
		system, arch, path, guestName)
	if system == "darwin" {
		f, err := macho.Open(path)
		if err != nil {
			return "", advice.Errorf(fix, "%s is missing, or is not a Mac's program: %w", path, err)
		}
		return fsutil.RealPath(path), f.Close()
	}
	f, err := elf.Open(path)
	if os.IsNotExist(err) {
		return "", advice.Errorf(fix, "%s is missing: there is no %s", guestName, path)
	}
	if err != nil {
		return "", advice.Errorf(fix, "%s is not a Linux program: %w", path, err)
	}
	defer f.Close()
	if slices.ContainsFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return "", advice.Errorf(fix, "%s is dynamically linked, and an image may not have its libraries", path)
	}
	if f.Machine != map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[arch] {
		return "", advice.Errorf(fix, "%s is not built for %s", path, platform)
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

// Inherited returns the user's variables that a target's programs get.
func Inherited(t artifact.Target) (env []string) {
	for _, pattern := range t.Inherit {
		if pattern == artifact.WholeEnvironment {
			env = append(env, pattern)
			continue
		}
		for _, e := range os.Environ() {
			name, _, _ := strings.Cut(e, "=")
			if ok, _ := filepath.Match(pattern, name); ok {
				env = append(env, e)
			}
		}
	}
	for _, name := range t.InheritPaths {
		files := filepath.SplitList(os.Getenv(name))
		for i, file := range files {
			if abs, err := filepath.Abs(file); err == nil && file != "" {
				files[i] = abs
			}
		}
		env = append(env, name+"="+strings.Join(files, ":"))
	}
	return env
}

// OwnPrograms returns the real paths of agentspec's own executables.
func OwnPrograms() []string {
	self, _ := os.Executable()
	guest, _ := Guest(Native) // A run reports a missing guest.
	return []string{fsutil.RealPath(self), guest}
}

// MaxOpen returns how many files a process of the user's can allow itself to have open.
func MaxOpen() uint64 {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // It fails only for a limit that does not exist.
	return limit.Max
}
