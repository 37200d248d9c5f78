package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/agentspec/agentspec/internal/wire/tree"
)

func init() { programs["container"] = container }

const appleMount = `type=bind,source=/[^,=]+,target=/[^,=]+(,readonly)?|type=tmpfs,target=/[^,=]+(,mode=\d+)?`

var appleRun = syntax{
	"-d": "", "--name": `[a-zA-Z0-9][a-zA-Z0-9_.-]{1,62}`, "--progress": "none", "--platform": `linux/\w+`, "--network": "none", "--no-dns": "",
	"--cap-drop": "ALL", "--user": `\d+:\d+`, "--cpus": `[1-9]\d*`, "--memory": `([2-9]\d\d|\d{4,})M`, "--mount": appleMount, "--entrypoint": `\S+`,
}

// container stands for Apple's. Docker runs what it is asked to.
func container(args []string) error {
	switch {
	case slices.Equal(args, []string{"system", "status"}):
		return nil
	case slices.Equal(args, []string{"image", "load"}):
		return loadArchive()
	case len(args) == 3 && args[0] == "delete" && args[1] == "--force":
		return docker(nil, "rm", "--force", args[2]).Run()
	case len(args) > 3 && args[0] == "exec" && args[1] == "-i":
		return become(docker(nil, args...))
	case len(args) == 0 || args[0] != "run":
		return fmt.Errorf("unknown subcommand %q", args)
	}
	flags, rest, err := appleRun.parse(args[1:])
	if err != nil {
		return err
	}
	run := []string{"run", "--pull=never", "--security-opt=seccomp=unconfined", "--dns=127.0.0.1", "--sysctl=net.ipv4.ip_unprivileged_port_start=0"}
	for name, values := range flags {
		for _, value := range values {
			source, isBind := strings.CutPrefix(strings.Split(value, ",target=")[0], "type=bind,source=")
			if info, err := os.Stat(source); isBind && (err != nil || !info.IsDir()) {
				return fmt.Errorf("%s is not a directory", source)
			}
			switch name {
			case "--progress", "--no-dns", "--cpus", "--platform":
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
	return importImage(img, list.Manifests[0].Annotations["org.opencontainers.image.ref.name"])
}
