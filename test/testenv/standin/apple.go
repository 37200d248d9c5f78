package main

import (
	"archive/tar"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"golang.org/x/mod/semver"
	"golang.org/x/sys/unix"

	"github.com/agentspec/agentspec/internal/wire/tree"
)

func init() { programs["container"] = container }

const appleMount = `type=bind,source=/[^,=]+,target=/[^,=]+(,readonly)?|type=tmpfs,target=/[^,=]+(,mode=\d+)?`

var appleRun = syntax{
	"-d": "", "--name": `[a-zA-Z0-9][a-zA-Z0-9_.-]{1,62}`, "--progress": "none", "--platform": `linux/\w+`, "--network": "none", "--no-dns": "",
	"--cap-drop": "ALL", "--user": `\d+:\d+`, "--cpus": `[1-9]\d*`, "--memory": `([2-9]\d\d|\d{4,})M`, "--mount": appleMount, "--entrypoint": `\S+`,
	"--shm-size": `\d+[KMG]`, "--kernel-arg": `[\w.]+=\S+`,
}

const appleVersion = "1.2.2"

// appleDefaults are a machine's own, where Docker's are more generous. A later option of Docker's overrides an earlier one.
var appleDefaults = []string{"--sysctl=net.ipv4.ip_unprivileged_port_start=1024", "--shm-size=64M"}

// container stands for Apple's. Docker runs what it is asked to.
func container(args []string) error {
	switch {
	case slices.Equal(args, []string{"--version"}):
		fmt.Printf("container CLI version %s (build: release, commit: af405ff)\n", version(appleVersion))
		return nil
	case len(args) == 3 && args[0] == "image" && args[1] == "inspect":
		if inspect := docker(nil, args...); inspect.Run() != nil {
			return fmt.Errorf("image not found: %s", args[2])
		}
		return nil
	case len(args) == 2 && args[0] == "logs": // It keeps both streams in one log.
		logs := docker(nil, args...)
		logs.Stdout, logs.Stderr = os.Stdout, os.Stdout
		return logs.Run()
	case slices.Equal(args, []string{"system", "status"}):
		return nil
	case slices.Equal(args, []string{"image", "load"}):
		return loadArchive()
	case len(args) == 3 && args[0] == "delete" && args[1] == "--force":
		return docker(nil, "rm", "--force", args[2]).Run()
	case len(args) > 3 && args[0] == "exec" && args[1] == "-i":
		return appleExec(args)
	case len(args) == 0 || args[0] != "run":
		return fmt.Errorf("unknown subcommand %q", args)
	}
	flags, rest, err := appleRun.parse(args[1:])
	if err != nil {
		return err
	}
	if flags["--kernel-arg"] != nil && semver.Compare("v"+version(appleVersion), "v1.2") < 0 {
		return errors.New("Unknown option '--kernel-arg'") //nolint:staticcheck // These are its words.
	}
	run := append([]string{"run", "--pull=never", "--security-opt=seccomp=unconfined", "--dns=127.0.0.1"}, appleDefaults...)
	for name, values := range flags {
		for _, value := range values {
			source, isBind := strings.CutPrefix(strings.Split(value, ",target=")[0], "type=bind,source=")
			if info, err := os.Stat(source); isBind && (err != nil || !info.IsDir()) {
				return fmt.Errorf("%s is not a directory", source)
			}
			switch name {
			case "--progress", "--no-dns", "--cpus", "--platform":
			case "--kernel-arg":
				if setting, ok := strings.CutPrefix(value, "sysctl."); ok {
					run = append(run, "--sysctl", setting)
				}
			case "-d":
				run = append(run, name)
			default:
				if tmpfs, ok := strings.CutPrefix(value, "type=tmpfs,target="); ok {
					name, value = "--tmpfs", strings.Replace(tmpfs, ",", ":", 1)
				}
				run = append(run, name, value)
			}
		}
	}
	return docker(nil, append(run, rest...)...).Run()
}

// appleExec makes its input non-blocking, as the real one does. That one then loses output if the two are one file, so this one refuses.
func appleExec(args []string) error {
	if err := unix.SetNonblock(0, true); err != nil {
		return err
	}
	if flags, err := unix.FcntlInt(1, unix.F_GETFL, 0); err != nil || flags&unix.O_NONBLOCK != 0 {
		return errors.New("standard output has become non-blocking")
	}
	return become(docker(nil, args...))
}

func loadArchive() error {
	dir, err := os.MkdirTemp("", "standin-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := tree.Unpack(os.Stdin, dir, false); err != nil {
		return err
	}
	index, err := layout.ImageIndexFromPath(dir)
	if err != nil {
		return err
	}
	list, err := index.IndexManifest()
	if err != nil {
		return err
	}
	if err := validate.Index(index); err != nil {
		return err
	}
	img, err := index.Image(list.Manifests[0].Digest)
	if err != nil {
		return err
	}
	if err := startsAtTheRoot(img); err != nil {
		return err
	}
	return importImage(img, list.Manifests[0].Annotations["org.opencontainers.image.ref.name"])
}

// startsAtTheRoot checks the layer's first name. The real unpacker takes "." for a directory of that name, and leaves "/" to root.
func startsAtTheRoot(img v1.Image) error {
	layers, err := img.Layers()
	if err != nil {
		return err
	}
	files, err := layers[0].Uncompressed()
	if err != nil {
		return err
	}
	defer files.Close()
	first, err := tar.NewReader(files).Next()
	if err == nil && first.Name != "./" {
		return fmt.Errorf("the layer starts with %q", first.Name)
	}
	return err
}
