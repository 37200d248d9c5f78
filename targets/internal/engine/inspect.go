package engine

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/advice"
)

func askJSON[T any](ask artifact.Ask, args ...string) (answer T, err error) {
	out, err := ask(args...)
	if jsonErr := json.Unmarshal([]byte(out), &answer); err == nil {
		err = jsonErr
	}
	return answer, err
}

func platformOf(arch string) plan.Platform {
	return plan.Platform("linux/" + strings.NewReplacer("x86_64", "amd64", "aarch64", "arm64").Replace(arch))
}

func inspectDocker(ask artifact.Ask) (artifact.Engine, error) {
	type context struct {
		Name      string
		Endpoints struct{ Docker struct{ Host string } }
	}
	contexts, err := askJSON[[]context](ask, "context", "inspect")
	if err == nil && len(contexts) != 1 {
		err = fmt.Errorf("it describes %d contexts", len(contexts))
	}
	if err != nil {
		const hint = "choose one with  docker context use; if this docker is Podman, use target podman"
		err = fmt.Errorf("Docker has no current context: %w", err) //nolint:staticcheck // Docker is a name.
		return artifact.Engine{}, advice.About(advice.Podman, "", err, hint)
	}
	current := contexts[0]
	e := artifact.Engine{Remote: !strings.HasPrefix(current.Endpoints.Docker.Host, "unix:")}
	if current.Name != "default" {
		e.Flags = []string{"--context=" + current.Name}
	}
	info, err := askJSON[struct {
		ID, Name, OperatingSystem, OSType, Architecture, ServerVersion, CgroupDriver string
		DockerRootDir                                                                string
		MemoryLimit, SwapLimit, CPUCfsQuota, PidsLimit                               bool
		NCPU                                                                         int
		SecurityOptions, ServerErrors                                                []string
	}](ask, "info", "--format={{json .}}")
	if len(info.ServerErrors) > 0 {
		err = errors.New(info.ServerErrors[0])
	}
	if err != nil {
		hint := "start it, for example with  sudo systemctl start docker  " +
			"or, on a Mac, by opening Docker Desktop or OrbStack, or with  colima start"
		if strings.Contains(err.Error(), "permission denied") {
			hint = "join its group with  sudo usermod -aG docker $USER  and log in again"
		}
		return e, advice.Errorf(hint, "Docker does not answer: %w", err)
	}
	if info.OSType != "linux" {
		return e, advice.Errorf("switch it to Linux containers", "Docker runs %s containers", info.OSType)
	}
	if strings.HasPrefix(info.DockerRootDir, "/var/snap/") {
		return e, advice.Errorf("install Debian's or Ubuntu's own package:  sudo snap remove docker && sudo apt-get install docker.io",
			"Docker is installed as a snap, which starts no container that forbids new privileges")
	}
	e.Version = info.ServerVersion
	e.Remapped = slices.Contains(info.SecurityOptions, "name=userns")
	e.Name = "Docker " + info.ServerVersion + " on " + info.OperatingSystem
	e.ID = info.ID + current.Endpoints.Docker.Host
	if strings.HasPrefix(info.Name, "colima") { // Docker Desktop and OrbStack already name themselves in OperatingSystem.
		e.Name += " in Colima"
	}
	e.Platform = platformOf(info.Architecture)
	e.CPUs = info.NCPU
	e.Rootless = slices.Contains(info.SecurityOptions, "name=rootless")
	if info.CgroupDriver != "none" {
		e.Cgroups = artifact.Cgroups{CPU: info.CPUCfsQuota, Memory: info.MemoryLimit, Swap: info.SwapLimit, Pids: info.PidsLimit}
	}
	return e, nil
}

func inspectPodman(ask artifact.Ask) (artifact.Engine, error) {
	info, err := askJSON[struct {
		Host struct {
			Arch, Hostname, CgroupVersion, CgroupManager string
			CgroupControllers                            []string
			CPUs                                         int
			Distribution                                 struct{ Variant string } // In a Podman machine the variant is CoreOS.
			ServiceIsRemote                              bool
			Security                                     struct{ Rootless bool }
		}
		Store   struct{ GraphRoot string }
		Version struct{ Version string }
	}](ask, "info", "--format=json")
	if err != nil {
		const hint = "see what  podman info  says; on a Mac, start it with  podman machine start"
		return artifact.Engine{}, advice.Errorf(hint, "Podman does not answer: %w", err)
	}
	h := info.Host
	e := artifact.Engine{
		Name:      "Podman " + info.Version.Version,
		Version:   info.Version.Version,
		ID:        cmp.Or(h.Hostname, "podman") + info.Store.GraphRoot,
		Platform:  platformOf(h.Arch),
		CPUs:      h.CPUs,
		Rootless:  h.Security.Rootless,
		Elsewhere: h.ServiceIsRemote,
	}
	if h.ServiceIsRemote && h.Distribution.Variant != "" {
		e.Name += " in a Podman machine"
	} else if h.ServiceIsRemote {
		e.Name += " on " + h.Hostname
	}
	// Without root, Podman ignores limits unless systemd gives it a cgroup of version 2.
	if !e.Rootless || h.CgroupVersion == "v2" && h.CgroupManager == "systemd" {
		has := func(controller string) bool { return slices.Contains(h.CgroupControllers, controller) }
		e.Cgroups = artifact.Cgroups{CPU: has("cpu"), Memory: has("memory"), Swap: has("memory"), Pids: has("pids")}
	}
	return e, nil
}
