package create

import (
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/container"

	"github.com/agentspec/agentspec/runner/internal/docker/mounts"
)

// FuzzParse holds what is accepted to two things: Docker would read no power in it, and the result is safe to act on.
func FuzzParse(f *testing.F) {
	for _, s := range samples(f) {
		f.Add(s.body)
	}
	for name, values := range powers {
		f.Add(withHost(`"` + name + `": ` + values[0]))
	}
	f.Add(withHost(`"Privileged": false, "PidMode": "", "CapAdd": [], "IpcMode": "private", "MaskedPaths": null`))
	f.Add(withBind("/workspace/a:/b/../c:ro"))
	f.Add(withMount(`"Type": "volume", "Source": "data", "Target": "/data", "VolumeOptions": {"DriverConfig": {"Options": {}}}`))
	f.Add(withHost(`"Tmpfs": {"/dev/shm": "rw"}, "PortBindings": {"80": [{"HostIp": "::", "HostPort": "1-2"}]}`))
	f.Fuzz(func(t *testing.T, body string) {
		for _, kind := range []string{"network", "volume", "connection"} {
			_, _ = parseAs(kind, body) // These must not panic.
		}
		if e, err := ParseExec([]byte(body)); err == nil && (e.Privileged || len(e.Cmd) == 0) {
			t.Errorf("accepted the exec %+v", e)
		}
		r, err := Parse([]byte(body))
		if err != nil {
			return
		}
		// Docker's decoder fills in all that it can, even if one field has the wrong type.
		var docker container.CreateRequest
		_ = json.Unmarshal([]byte(body), &docker)
		if hasPower(docker.HostConfig) || hasPower(&r.HostConfig) {
			t.Errorf("accepted %+v", docker.HostConfig)
		}
		checkResult(t, r)
		if complete, err := r.WithImage(database); err == nil {
			checkResult(t, complete)
			complete.Health()
		}
	})
}

func hasPower(h *container.HostConfig) bool {
	if h == nil {
		return false
	}
	lists := len(h.CapAdd) + len(h.Devices) + len(h.DeviceCgroupRules) + len(h.DeviceRequests) + len(h.SecurityOpt) + len(h.Sysctls) + len(h.VolumesFrom)
	texts := string(h.PidMode) + string(h.UTSMode) + string(h.UsernsMode) + string(h.Cgroup) + h.CgroupParent + h.Runtime
	shares := h.IpcMode.IsHost() || h.IpcMode.IsContainer() || h.CgroupnsMode.IsHost() || h.NetworkMode == "host" || h.NetworkMode.IsContainer()
	return h.Privileged || lists > 0 || texts != "" || shares || h.MaskedPaths != nil || h.ReadonlyPaths != nil
}

var (
	plainName  = regexp.MustCompile(`^\w[\w.-]*$`)
	kernelPath = regexp.MustCompile(`^/(proc|sys|dev|)(/|$)`)
)

func checkResult(t *testing.T, r Request) {
	if len(r.Mounts) > maxMounts || len(r.Published) > maxPorts || len(r.Exposed) > maxPorts || slices.Contains(r.Exposed, 0) {
		t.Errorf("past a limit: %s", outline(r))
	}
	for _, m := range r.Mounts {
		inKernel := kernelPath.MatchString(m.Target) && !strings.HasPrefix(m.Target+"/", "/dev/shm/")
		if m.Target != path.Join("/", m.Target) || inKernel {
			t.Errorf("accepted the target %q", m.Target)
		}
		if m.Kind == mounts.Bind && !path.IsAbs(m.Source) || m.Kind != mounts.Bind && m.Source != "" && !plainName.MatchString(m.Source) {
			t.Errorf("accepted the %s %q", m.Kind, m.Source)
		}
	}
	for _, e := range r.Networks {
		if e.Network == "host" || slices.ContainsFunc(append(e.Aliases, e.Network), func(s string) bool { return !plainName.MatchString(s) }) {
			t.Errorf("accepted the network %q", e)
		}
	}
	c := r.Config
	if passed := slices.Concat(r.Args(), c.Env, []string{c.User, c.WorkingDir, c.Hostname}); strings.Contains(strings.Join(passed, ""), "\x00") {
		t.Errorf("accepted a NUL in %q", passed)
	}
	if _, err := json.Marshal(container.CreateRequest{Config: &c, HostConfig: &r.HostConfig}); err != nil {
		t.Errorf("it cannot be inspected: %v", err)
	}
}
