package local

import (
	"bufio"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/internal/spec"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/program"
)

// MountInstallation is for image "host". It finds the user's own installation of
// the agent by PATH, and gives the Plan a read-only mount for what of it lies
// outside the system's directories. It returns the words that start the agent in
// place of its program's name, or none if it is not installed.
func MountInstallation(s *spec.Spec) (launcher []string) {
	p := s.Plan
	installed, err := program.Find(p.Agent.Program())
	if err != nil || strings.Contains(p.Agent.Program(), "/") {
		return nil
	}
	launcher = []string{fsutil.RealPath(installed)}
	if name := envInterpreter(launcher[0]); name != "" {
		if interpreter, err := program.Find(name); err == nil {
			launcher = []string{fsutil.RealPath(interpreter), launcher[0]}
		}
	}
	for _, file := range launcher {
		for _, dir := range installation(file) {
			shown := func(m plan.Mount) bool { return m.Path == m.Source && fsutil.Within(dir, m.Path) }
			system := func(system string) bool { return fsutil.Within(dir, system) }
			if !slices.ContainsFunc([]string{"/usr", "/bin", "/sbin"}, system) && !slices.ContainsFunc(p.Mounts, shown) {
				p.Mounts = append(p.Mounts, plan.Mount{Path: dir, Source: dir, Mode: plan.ReadOnly, Field: s.AgentAt.Key("name")})
			}
		}
	}
	spec.SortMounts(p.Mounts)
	return launcher
}

var envLine = regexp.MustCompile(`^#! ?/usr/bin/env (?:-S )?([\w.-]+)\s`)

// envInterpreter returns the program that a script leaves to PATH, which is another in the sandbox.
func envInterpreter(file string) string {
	f, err := os.Open(file)
	if err != nil {
		return ""
	}
	defer f.Close()
	head, _ := bufio.NewReader(f).Peek(256)
	if m := envLine.FindSubmatch(head); m != nil {
		return string(m[1])
	}
	return ""
}

var pythonHome = regexp.MustCompile(`(?m)^home *= *(/.*?)/bin\s*$`)

// installation returns what an executable needs around it: the packages
// or versions that it is one of, or its virtual environment and the Python of that, or itself alone.
func installation(file string) []string {
	if before, _, ok := strings.Cut(file, "/node_modules/"); ok {
		return []string{before + "/node_modules"}
	}
	if dir := filepath.Dir(file); filepath.Base(dir) == "versions" { // all versions, so that an update needs no approval
		return []string{dir}
	}
	venv := filepath.Dir(filepath.Dir(file))
	config, err := fsutil.ReadRegular(filepath.Join(venv, "pyvenv.cfg"), 1<<16)
	if err != nil {
		return []string{file}
	}
	if m := pythonHome.FindSubmatch(config); m != nil {
		return []string{venv, filepath.Clean(string(m[1]))}
	}
	return []string{venv}
}
