package importer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/test/testenv"
)

// A reading is what a reference tool makes of a container.
type reading struct {
	image, dockerfile string
	env               map[string]*string
	readOnly          map[string]bool // by the target of each mount
}

// ask runs a reference tool with no network and next to no environment.
func ask[T any](t *testing.T, dir string, args ...string) (answer T, err error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "unshare", append([]string{"--map-root-user", "--net"}, args...)...)
	var said strings.Builder
	cmd.Dir, cmd.Env, cmd.Stderr = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "PWD=" + dir}, &said
	out, err := cmd.Output()
	if err != nil {
		return answer, fmt.Errorf("%s", text.Clip(said.String()[strings.LastIndex(strings.TrimSpace(said.String()), "\n")+1:], 200))
	}
	return answer, json.Unmarshal(out, &answer)
}

func readCompose(t *testing.T, files []string, service string) (reading, error) {
	args := []string{"docker-compose", "--profile", "*"}
	for _, file := range files {
		args = append(args, "--file", file)
	}
	config, err := ask[struct {
		Services map[string]struct {
			Image       string
			Build       *struct{ Context, Dockerfile string }
			Environment map[string]*string
			Volumes     []struct {
				Target   string
				ReadOnly bool `json:"read_only"`
			}
		}
	}](t, filepath.Dir(files[0]), append(args, "config", "--format", "json")...)
	s := config.Services[service]
	r := reading{image: s.Image, env: map[string]*string{}, readOnly: map[string]bool{}}
	if s.Build != nil {
		r.dockerfile = resolve(s.Build.Context, s.Build.Dockerfile)
	}
	for name, value := range s.Environment {
		if r.env[name] = value; value != nil {
			r.env[name] = new(strings.ReplaceAll(*value, "$$", "$")) // its output is a Compose file again
		}
	}
	for _, v := range s.Volumes {
		r.readOnly[v.Target] = v.ReadOnly
	}
	return r, err
}

func readDevcontainer(t *testing.T, c realCase) (reading, error) {
	answer, err := ask[struct {
		Configuration struct {
			Image, DockerFile, Service string
			Build                      struct{ Dockerfile string }
			DockerComposeFile          any
			ContainerEnv, RemoteEnv    map[string]*string
			Mounts                     []any
		}
	}](t, c.dir, "devcontainer", "read-configuration", "--docker-path", "true", "--workspace-folder", c.dir, "--config", c.file)
	config, dir := answer.Configuration, filepath.Dir(c.file)
	r := reading{image: config.Image, env: map[string]*string{}, readOnly: map[string]bool{}}
	if name := cmp.Or(config.Build.Dockerfile, config.DockerFile); name != "" {
		r.dockerfile = resolve(dir, name)
	}
	if files := (settings{values: map[string]any{"": config.DockerComposeFile}}).texts(""); len(files) > 0 {
		for i := range files {
			files[i] = resolve(dir, files[i])
		}
		r, err = readCompose(t, files, config.Service)
	}
	maps.Copy(r.env, config.ContainerEnv)
	maps.Copy(r.env, config.RemoteEnv)
	for _, m := range config.Mounts {
		written, _ := json.Marshal(m)
		r.readOnly[regexp.MustCompile(`(?:target|dst|destination)(?:=|":")([^,"]+)`).FindStringSubmatch(string(written))[1]] = strings.Contains(string(written), "readonly")
	}
	return r, err
}

// TestAgainstTheReferenceTools wants each image, variable and mount that they see either in the spec or named in its notes.
func TestAgainstTheReferenceTools(t *testing.T) {
	for _, tool := range []string{"devcontainer", "docker-compose"} {
		if _, err := exec.LookPath(tool); err != nil || !testenv.Long() {
			t.Skip("make test LONG=1 installs the reference tools for its own user, if npm and micromamba are there")
		}
	}
	tally := map[string]int{}
	for _, c := range corpus(t) {
		specs, err := c.specs(t)
		if err != nil {
			continue
		}
		for service, s := range specs {
			if s.Image.Kind == plan.HostImage { // The file has no service to work in.
				continue
			}
			var r reading
			if override, _ := filepath.Glob(filepath.Join(filepath.Dir(c.file), "compose.override.*")); !isDevcontainer(c.file) {
				r, err = readCompose(t, append([]string{c.file}, override...), service)
			} else {
				r, err = readDevcontainer(t, c)
			}
			if err != nil {
				t.Logf("the reference cannot read %s: %v", c.name, err)
				tally["cases that the reference refuses"]++
				break
			}
			t.Run(c.name+"/"+service, func(t *testing.T) { r.compare(t, c, s, tally) })
		}
	}
	t.Log(tally)
}

func (r reading) compare(t *testing.T, c realCase, s spec, tally map[string]int) {
	tally["containers"]++
	if b := s.Image.Build; b != nil && !strings.HasSuffix(r.dockerfile, "/"+b.Dockerfile) || b == nil && (r.dockerfile != "" || !strings.Contains(s.text, "image: "+strconv.Quote(r.image))) {
		t.Errorf("the image is %s, not %+v", s.Image.Ref, r)
	}
	for name, want := range r.env {
		switch got, set := s.Env[name]; {
		case set && want != nil && got == *want:
			tally["variables equal"]++
		case set && want != nil && strings.HasPrefix(got, inside.Workspace) && (strings.HasPrefix(*want, c.dir) || strings.Contains(s.text, "was "+*want)):
			tally["variables moved to the workspace"]++
		case set && want != nil && strings.Contains(*want, "${containerEnv:"):
			tally["variables that the reference leaves for later"]++
		case set:
			t.Errorf("%s is %q, not %q", name, got, *cmp.Or(want, new("absent")))
		case slices.ContainsFunc(s.Secrets, func(secret plan.Secret) bool { return secret.Name == name }), name == "PATH" && s.Path != nil:
			tally["variables as secrets or path"]++
		default:
			s.says(t, "variable "+name)
			tally["variables noted"]++
		}
	}
	for name := range s.Env {
		if written, _ := os.ReadFile(c.file); r.env[name] == nil && !strings.Contains(string(written), `"`+name+"=") { // in runArgs, which the reference leaves to Docker
			t.Errorf("the reference has no %s", name)
		}
	}
	for target, readOnly := range r.readOnly {
		same := func(p string) bool { return path.Base(p) == path.Base(target) }
		switch i := slices.IndexFunc(s.Mounts, func(m plan.Mount) bool { return same(m.Path) }); {
		case i >= 0 && readOnly && s.Mounts[i].Writable():
			t.Errorf("%s is writable", target)
		case i >= 0, slices.ContainsFunc(s.Caches, same), target == inside.Workspace:
			tally["mounts carried over"]++
		default:
			s.says(t, path.Base(target))
			tally["mounts noted"]++
		}
	}
}
