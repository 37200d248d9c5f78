package importer

import (
	"context"
	"slices"
	"strings"
)

// The flags of docker run that take no value, and the long names of the short ones.
var (
	switches = strings.Fields("privileged init rm detach tty interactive read-only publish-all " +
		"no-healthcheck oom-kill-disable sig-proxy quiet use-api-socket")
	shortFlags = map[byte]string{
		'e': "env",
		'v': "volume",
		'p': "publish",
		'm': "memory",
		'u': "user",
		'w': "workdir",
		'h': "hostname",
		'l': "label",
		'c': "cpu-shares",
		'i': "interactive",
		't': "tty",
		'd': "detach",
		'P': "publish-all",
		'q': "quiet",
	}
)

// runArgs reads arguments of docker run, which starts in dir.
func (im *importer) runArgs(ctx context.Context, dir string, args []string) error {
	for len(args) > 0 {
		arg := strings.TrimSpace(args[0])
		args = args[1:]
		var name, value string
		var joined bool
		switch {
		case strings.HasPrefix(arg, "--"):
			name, value, joined = strings.Cut(arg[2:], "=")
			if before, after, spaced := strings.Cut(arg[2:], " "); spaced && len(before) < len(name) {
				name = before
				value = after
				joined = true
			}
		case len(arg) > 1 && arg[0] == '-' && shortFlags[arg[1]] != "":
			name = shortFlags[arg[1]]
			value = strings.TrimLeft(arg[2:], "= ")
			joined = value != ""
			if joined && slices.Contains(switches, name) { // -it
				args = slices.Insert(args, 0, "-"+value)
				value = ""
			}
		default:
			im.omit("runArgs "+arg, unknown)
			continue
		}
		if !joined && !slices.Contains(switches, name) && len(args) > 0 && !strings.HasPrefix(args[0], "--") {
			value = args[0]
			args = args[1:]
		}
		if err := im.runFlag(ctx, dir, name, value); err != nil {
			return err
		}
	}
	return nil
}

func (im *importer) runFlag(ctx context.Context, dir, name, value string) error {
	switch setting := "--" + name; name {
	case "env":
		im.setEnv(value)
	case "env-file":
		return im.addEnvFile(ctx, resolve(dir, value), true, nil)
	case "volume":
		im.addMount(dir, parseVolume(value))
	case "mount":
		im.addMount(dir, parseMount(value))
	case "publish":
		im.addPort(setting+" "+value, value)
	case "add-host":
		im.addHost(setting, value)
	case "workdir":
		im.workDir = value
	case "cpus", "memory", "pids-limit":
		im.setLimit(setting, strings.TrimSuffix(name, "-limit"), value)
	default:
		im.refuse(setting, name, value)
	}
	return nil
}
