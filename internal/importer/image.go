package importer

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/advice"
	"github.com/agentspec/agentspec/internal/inside"
)

// A build is a Dockerfile's, with paths of the host.
type build struct {
	dockerfile, context, target string
	args                        map[string]string
}

func (im *importer) writeImage() error {
	f, b := im.d.At("image"), im.build
	if b == nil {
		if im.image == "host" || strings.HasPrefix(im.image, "oci:") { // in a spec these are no registry's
			im.image = "docker.io/library/" + im.image
		}
		f.Set(im.image)
		return im.needed("the image", im.image)
	}
	f.Comment = "Built on the host, outside the egress rules, from the files that git does not ignore."
	for _, part := range []variable{{"dockerfile", b.dockerfile}, {"context", b.context}} {
		if err := im.needed("the build's "+part.name, part.value); err != nil {
			return err
		}
		rel, within := im.local(part.value)
		if !within {
			return advice.Errorf("put the spec in a directory that holds it, with --out", "the build's %s, %s, is outside the workspace %s", part.name, rel, im.root)
		}
		if rel != "." {
			f.At(part.name).Set(rel)
		}
	}
	if b.target != "" && im.known("build target "+b.target, b.target) {
		f.At("target").Set(b.target)
	}
	for _, name := range slices.Sorted(maps.Keys(b.args)) {
		if setting := "build argument " + name; im.known(setting, b.args[name]) {
			f.At("args", name).Set(replacePath(b.args[name], im.root, inside.Workspace)).Origin = setting
		}
	}
	return nil
}

var (
	baseLine    = regexp.MustCompile(`(?im)^\s*(FROM|ARG)\s.*$`)
	ubuntuWords = regexp.MustCompile(`ubuntu|focal|jammy|noble|resolute|devcontainers/universal|nvidia/cuda|\bros:|temurin`)
	debianWords = regexp.MustCompile(`debian|buster|bullseye|bookworm|trixie|devcontainers/|\b(golang|node|python|ruby|rust|php)\b`)
)

// distribution guesses the preset that has the image's packages from its name, or from those in its Dockerfile.
func (im *importer) distribution() (preset string, sure bool) {
	names := im.image
	if im.build != nil {
		data, _ := readText(im.build.dockerfile)
		names = strings.Join(slices.AppendSeq(baseLine.FindAllString(string(data), -1), maps.Values(im.build.args)), " ")
	}
	switch names = strings.ToLower(names); {
	case strings.Contains(names, "alpine"):
		return "alpine", true
	case ubuntuWords.MatchString(names):
		return "ubuntu", true
	}
	return "debian", debianWords.MatchString(names)
}

// keepAlive matches the commands whose only job is to keep a container running.
var keepAlive = regexp.MustCompile(`sleep (infinity|inf|\d{3,})|tail -[fF] /dev/null|while (sleep|true|:)`)

func (im *importer) writeCommand(m moves) {
	line := strings.Join(im.command, " ")
	setting := "command " + line
	switch {
	case len(im.command) == 0:
		return
	case strings.HasPrefix(line, "-"):
		im.omit(setting, refusal{"these are arguments for the image's entrypoint, which a spec's command replaces", "write the program and its arguments in  command: [...]"})
		return
	case keepAlive.MatchString(line):
		im.command = im.shell()
		im.omit("command", forEngine)
	case !im.known(setting, line):
		return
	}
	f := im.d.At("command")
	f.Origin, f.Comment = im.shown(setting), `What agentspec run starts. For a coding agent, replace it with  agent: "claude"  or another.`
	for _, arg := range im.command {
		f.Append(m.apply(arg))
	}
}

// shell returns the best shell that the image is sure to have.
func (im *importer) shell() []string {
	if preset, sure := im.distribution(); sure && preset != "alpine" {
		return []string{"bash"}
	}
	return []string{"sh"}
}

// addPort reads a port of the container, or Docker's [ADDRESS:][HOST:]PORT[-PORT][/PROTOCOL].
func (im *importer) addPort(setting, s string) {
	s, protocol, _ := strings.Cut(s, "/")
	parts := strings.Split(s, ":")
	own := parts[len(parts)-1]
	from, to, isRange := strings.Cut(own, "-")
	first, err := strconv.ParseUint(from, 10, 16)
	last := first
	if isRange && err == nil {
		last, err = strconv.ParseUint(to, 10, 16)
	}
	switch {
	case !im.known(setting, own):
	case err != nil || last < first:
		im.omit(setting, refusal{reason: "it is not a port"})
	case protocol != "" && !strings.EqualFold(protocol, "tcp"):
		im.omit(setting, refusal{reason: "only TCP ports are forwarded"})
	case last-first >= 32:
		im.omit(setting, refusal{"the range is too wide", "list those that you open yourself in  ports"})
	default:
		im.d.At("ports").Origin = "ports"
		for port := first; port <= last; port++ {
			im.d.At("ports").Include(fmt.Sprint(port)).Origin = im.shown(setting)
		}
		if len(parts) > 1 && parts[len(parts)-2] != "" && parts[len(parts)-2] != own {
			im.omit("the host's side of "+setting, refusal{reason: "a port has the same number on the host's loopback, if that is free"})
		}
	}
}

// addHost notes an entry of /etc/hosts, written NAME:ADDRESS or NAME=ADDRESS.
func (im *importer) addHost(setting, entry string) {
	name, address, _ := strings.Cut(strings.Replace(entry, "=", ":", 1), ":")
	r := refusal{"a name leads somewhere only by an egress rule", addressRule(name, 8080)}
	if addr, err := netip.ParseAddr(address); err == nil && addr.IsLoopback() {
		r = refusal{"the sandbox's /etc/hosts is generated", "use localhost"}
	} else if err == nil {
		r.instead = fmt.Sprintf("egress: hosts: %q: {address: %q, ports: [443]}", name, address)
	}
	im.omit(setting+" "+entry, r)
}

// setLimit carries over a limit on cpus, memory or pids. To Docker, zero or less is none.
func (im *importer) setLimit(setting, limit, value string) {
	n, err := strconv.ParseFloat(value, 64)
	f := im.d.At("limits", limit)
	switch {
	case !im.known(setting, value), err == nil && n <= 0:
		return
	case limit != "memory" && err == nil && n < 1<<40:
		f.SetCUE(strconv.FormatFloat(n, 'f', -1, 64))
	case err == nil && n < 1<<60:
		f.Set(plan.Bytes(n).String())
	default:
		f.Set(value)
	}
	f.Origin = setting + " " + value
}
