package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func init() {
	programs["tart"] = tart
	programs["softnet"] = func([]string) error { return errors.New("only Tart starts it") }
}

var tartFlags = map[string]syntax{
	"list":  {"--format": "json", "--source": "local"},
	"clone": {}, "delete": {},
	"set":  {"--cpu": `[1-9]\d*`, "--memory": `[1-9]\d*`, "--random-mac": ""},
	"run":  {"--no-graphics": "", "--no-audio": "", "--no-clipboard": "", "--net-softnet-block": `0\.0\.0\.0/0`},
	"stop": {"--timeout": `\d+`},
	"exec": {"-i": ""},
}

// tart stands for Tart. A machine is an image of Docker's, and while it runs a container.
func tart(args []string) error {
	if len(args) == 1 && args[0] == "--version" {
		fmt.Println(version("2.32.1"))
		return nil
	}
	if len(args) < 2 || tartFlags[args[0]] == nil {
		return fmt.Errorf("unknown subcommand %q", args)
	}
	flags, rest, err := tartFlags[args[0]].parse(args[1:])
	if err == nil && len(rest) > 0 && args[0] != "exec" {
		flags, _, err = tartFlags[args[0]].parse(rest[1:])
	}
	if err != nil {
		return err
	}
	switch args[0] {
	case "list":
		fmt.Println(`[{"Name": "the-users-own", "Source": "local", "State": "stopped"}]`)
	case "clone":
		return clone(rest[0], rest[1])
	case "run":
		if len(flags) != len(tartFlags["run"]) {
			return errors.New("this machine would have a screen, a clipboard, audio or the network")
		}
		return become(docker(nil, "run", "--rm", "--env=PATH=/bin", "--network=none", "--dns=127.0.0.1", "--user=501", "--tmpfs=/var/tmp:exec,mode=1777", "--name="+rest[0], "tart/"+rest[0], "/bin/sleep", "3600"))
	case "exec":
		if len(rest) < 2 || rest[1] == "--" {
			return errors.New("-- would become the command")
		}
		return become(docker(nil, args...))
	case "stop":
		return docker(nil, "rm", "--force", rest[0]).Run()
	case "delete":
		return docker(nil, "rmi", "tart/"+rest[0]).Run()
	}
	return nil
}

func clone(source, machine string) error {
	if os.Getenv("TART_NO_AUTO_PRUNE") == "" {
		return errors.New("this could prune the user's images")
	}
	ref, err := name.NewDigest(source)
	if err != nil {
		return err
	}
	img, err := remote.Image(ref)
	if err != nil {
		return err
	}
	return importImage(img, "tart/"+machine)
}
