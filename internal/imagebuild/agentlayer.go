package imagebuild

import (
	"context"
	"debug/elf"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
)

// agentsDir holds, in an image, each package that was added to it.
const agentsDir = "/opt/agentspec"

// agentLayer returns what adds the agent to the unpacked image below, or nil if there is no need or no way.
func (b Builder) agentLayer(below string) *layer {
	agent := b.Artifact.Run.Agent
	if agent == nil {
		return nil
	}
	img := imageFiles{root: below, path: searchPath(b.Artifact.Run.Environ(b.Platform, ""))}
	install := agent.Install
	installable := install.Pin != nil || len(install.Script.Run) > 0
	if img.hasProgram(agent.Program()) || !installable {
		return nil
	}
	l := &layer{title: "install " + agent.Name}
	pkg, err := img.suits(agent, b.Platform)
	switch {
	case err != nil && b.AgentOptional: // A shell in which to look for the cause must still start.
		b.notifyf("warning: %v", err)
		return nil
	case err != nil:
		l.key = "refused"
		l.files = func(context.Context, string) (map[string]string, error) { return nil, err }
	case install.Pin == nil:
		l.run = install.Script.Run
		l.env = install.Script.Env
		l.egress = install.Script.Egress
	default:
		at := path.Join(agentsDir, agent.Name)
		link := path.Join(img.binDir(), agent.Program())
		l.key = b.packageKey(pkg)
		for _, dependency := range install.Pin.With {
			l.key += " " + b.packageKey(dependency)
		}
		l.shown = []string{fmt.Sprintf("%s@%s, as %s", install.NPM, install.Pin.Version, link)}
		l.run = []string{fmt.Sprintf(`set -- %s; chmod 755 "$1"; mkdir -p %s; ln -sf "$1" %s`,
			shellPattern(path.Join(at, install.Program)), text.Shell(path.Dir(link)), text.Shell(link))}
		l.files = func(ctx context.Context, _ string) (map[string]string, error) {
			dir, err := b.fetchPackage(ctx, pkg)
			if err != nil {
				return nil, err
			}
			dirs := map[string]string{at: dir}
			for _, dependency := range install.Pin.With { // Node looks in each node_modules above a program.
				if dirs[path.Join(agentsDir, "node_modules", dependency.Name)], err = b.fetchPackage(ctx, dependency); err != nil {
					return nil, err
				}
			}
			return dirs, img.canRun(agent, dir)
		}
	}
	return l
}

// shellPattern quotes all of a pattern but its stars.
func shellPattern(pattern string) string {
	parts := strings.Split(pattern, "*")
	for i := range parts {
		parts[i] = text.Shell(parts[i])
	}
	return strings.Join(parts, "*")
}

func searchPath(env []string) []string {
	for _, e := range env {
		if dirs, ok := strings.CutPrefix(e, "PATH="); ok {
			return slices.DeleteFunc(strings.Split(dirs, ":"), func(dir string) bool { return !path.IsAbs(dir) })
		}
	}
	return nil
}

// imageFiles are those of an unpacked image, whose symlinks must not lead to the host's.
type imageFiles struct {
	root string
	path []string
}

func (img imageFiles) has(name string) bool {
	resolved, err := securejoin.SecureJoin(img.root, name)
	info, statErr := os.Lstat(resolved)
	return err == nil && statErr == nil && info.Mode().IsRegular()
}

func (img imageFiles) hasProgram(name string) bool {
	if path.IsAbs(name) {
		return img.has(name)
	}
	return slices.ContainsFunc(img.path, func(dir string) bool { return img.has(path.Join(dir, name)) })
}

func (img imageFiles) binDir() string {
	const usual = "/usr/local/bin"
	if len(img.path) == 0 || slices.Contains(img.path, usual) {
		return usual
	}
	return img.path[len(img.path)-1]
}

// suits checks what can be known before a download, and returns the package for this image, if the agent comes as one.
func (img imageFiles) suits(agent *plan.Agent, platform plan.Platform) (plan.Package, error) {
	for _, program := range agent.Install.Needs {
		if !img.hasProgram(program) {
			return plan.Package{}, advice.Errorf("use an image that has it, or install it in  setup",
				"agent %s needs %s, which the image lacks", agent.Name, program)
		}
	}
	if agent.Install.Pin == nil {
		return plan.Package{}, nil
	}
	builds := []plan.Build{plan.Build(platform), plan.AnyBuild}
	// Either C library can be installed beside the other, but only glibc's own systems have its configuration.
	if (img.has("/lib/ld-musl-x86_64.so.1") || img.has("/lib/ld-musl-aarch64.so.1")) && !img.has("/etc/ld.so.conf") {
		builds = slices.Insert(builds, 0, plan.Build(platform+"/musl"))
	}
	for _, build := range builds {
		if pkg, ok := agent.Install.Pin.Packages[build]; ok {
			return pkg, nil
		}
	}
	return plan.Package{}, advice.Errorf("run  agentspec lock  with a registry that has one, or install it in  setup",
		"the lock has no build of agent %s for %s", agent.Name, builds[0])
}

// canRun looks for the agent's executable in its package, and for that one's loader in the image.
// Without it, the kernel would only say "not found".
func (img imageFiles) canRun(agent *plan.Agent, dir string) error {
	found, _ := fs.Glob(os.DirFS(dir), path.Clean(agent.Install.Program))
	if len(found) == 0 {
		return advice.Errorf("choose another version, or correct  install: program",
			"%s@%s holds no %s", agent.Install.NPM, agent.Install.Pin.Version, agent.Install.Program)
	}
	program, err := elf.Open(filepath.Join(dir, found[0]))
	if err != nil {
		return nil //nolint:nilerr // it is a script
	}
	defer program.Close()
	for _, segment := range program.Progs {
		if segment.Type != elf.PT_INTERP {
			continue
		}
		name, _ := io.ReadAll(io.LimitReader(segment.Open(), 4096))
		if loader := strings.TrimRight(string(name), "\x00"); !img.has(loader) {
			return advice.Errorf(`use an image with a C library, such as "docker.io/library/debian:13"`,
				"agent %s needs %s, which the image lacks", agent.Name, loader)
		}
	}
	return nil
}
