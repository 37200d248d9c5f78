// Package scaffold writes a first spec for a repository.
package scaffold

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/fsutil"
)

// A language is recognised by a file at the top of the repository.
type language struct{ marker, image, program string }

var languages = []language{
	{"go.mod", "golang:1", "go"},
	{"Cargo.toml", "rust:1", "cargo"},
	{"package.json", "node:lts", "node"},
	{"pyproject.toml", "python:3", "python3"},
	{"requirements.txt", "python:3", "python3"},
	{"Gemfile", "ruby:3", "ruby"},
	{"pom.xml", "maven:3", "mvn"},
}

var goVersion = regexp.MustCompile(`(?m)^go (1\.\d+)`)

func detect(dir string) language {
	for _, l := range languages {
		data, err := fsutil.ReadRegular(filepath.Join(dir, l.marker), 1<<20)
		if err != nil {
			continue
		}
		if m := goVersion.FindSubmatch(data); m != nil && l.program == "go" {
			l.image = "golang:" + string(m[1])
		}
		return l
	}
	return language{image: "debian:stable"}
}

// quote writes a CUE string, of which JSON's are a subset.
func quote(s string) string {
	data, _ := json.Marshal(s)
	return string(data)
}

// Spec returns a commented spec for the repository in dir.
func Spec(dir, image string) string {
	l := detect(dir)
	var b strings.Builder
	b.WriteString("// What a coding agent may touch in this repository. All that is not granted here is denied.\n\n")
	if image == "host" {
		fmt.Fprintf(&b, "// \"host\" is this machine's programs, read-only, and needs no download. For the same\n"+
			"// tools on every machine, name an image, such as %s.\n", quote("docker.io/library/"+l.image))
	} else {
		b.WriteString("// The sandbox's root file system. agent.lock pins it by digest.\n")
	}
	fmt.Fprintf(&b, "image: %s\n\n// What `agentspec run` starts when it is given no command.\n", quote(image))
	if _, err := os.Stat("/bin/bash"); err != nil || image != "host" {
		b.WriteString("// ")
	}
	b.WriteString("command: [\"bash\"]\n\n// No variable of the host reaches the sandbox. Values here are literal.\n")
	if path := toolPath(l.program); path != "" && image == "host" {
		fmt.Fprintf(&b, "env: PATH: %s\n", quote(path))
	} else {
		b.WriteString("// env: CI: \"1\"\n")
	}
	b.WriteString(`
// The agent works on a copy of this directory, without the files that git ignores.
// To keep more out:
// workspace: exclude: ["fixtures/customers/**"]

// Other files of the host. Each user approves these once, with ` + "`agentspec trust`" + `.
// mounts: "/data": {source: "~/datasets/small", mode: "ro"}

// The sandbox has no network but what is listed here; ` + "`agentspec allow HOST`" + ` adds a host.
// egress: {presets: ["github"], hosts: "api.example.org": {}}

// The sandbox gets a placeholder, which becomes the host's variable only in requests to these hosts.
// secrets: EXAMPLE_TOKEN: broker: hosts: ["api.example.org"]

// limits: {cpus: 2, memory: "4GiB", pids: 1024, time: "2h"}

// What ` + "`agentspec build` writes, and the order in which `run`" + ` looks for one installed.
// targets: ["gvisor", "runc", "crun"]
`)
	return b.String()
}

// toolPath returns a PATH that finds program, if it is among the host's system files but not on the usual PATH.
func toolPath(program string) string {
	usual := []string{"/usr/local/bin", "/usr/bin", "/bin"}
	found, err := exec.LookPath(program)
	if dir := filepath.Dir(found); err == nil && fsutil.Within(dir, "/usr") && !slices.Contains(usual, dir) {
		return strings.Join(append([]string{dir}, usual...), ":")
	}
	return ""
}
