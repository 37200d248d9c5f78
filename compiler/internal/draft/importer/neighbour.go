package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agentspec/agentspec/compiler/internal/draft"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/lazy"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// A neighbour is a Compose service that becomes one of the spec's services. Its importer has a container of its own.
type neighbour struct {
	importer
	user            string
	aliases, after  []string
	listens         []int
	published       map[int]int // the ports of localhost that lead to its own, if it stands beside the host
	usual           int         // the port of its image, if that is a well-known server
	localhost, once bool
	readyWithin     time.Duration
	sharedVolumes   []string // the named volumes that the container or another service has too
	rest            settings // what is still to be read
}

func (im *importer) newNeighbour(p *project, name string) *neighbour {
	service := p.services[name]
	n := &neighbour{importer: *im, usual: usualPort(service), once: p.isTask(name)}
	n.container = container{}
	n.published = map[int]int{}
	n.owner = name
	n.out = im.d.At("services", name)
	n.out.Origin = "service " + name
	n.out.At("image") // It comes first.
	n.rest = settings{values: maps.Clone(service), err: new(error)}
	n.after = slices.Sorted(maps.Keys(dependencies(service)))
	n.aliases = p.aliases(name)
	for other, settings := range p.services {
		for _, m := range serviceMounts(settings) {
			if other != name && m.kind == volume && m.source != "" {
				n.sharedVolumes = append(n.sharedVolumes, m.source)
			}
		}
	}
	return n
}

// aliases returns the further names by which Compose lets others reach a service.
func (p *project) aliases(name string) []string {
	service := p.services[name]
	found := []string{valueText(service["container_name"]), valueText(service["hostname"])}
	networks, _ := service["networks"].(map[string]any)
	for _, network := range objects(slices.Collect(maps.Values(networks))) {
		list, _ := network["aliases"].([]any)
		found = append(found, texts(list)...)
	}
	for _, other := range p.services {
		links, _ := other["links"].([]any)
		for _, link := range texts(links) {
			if alias, ok := strings.CutPrefix(link, name+":"); ok {
				found = append(found, alias)
			}
		}
	}
	slices.Sort(found)
	return slices.DeleteFunc(slices.Compact(found), func(alias string) bool { return alias == "" || alias == name })
}

func (n *neighbour) read(ctx context.Context, p *project) error {
	s := n.rest
	if err := n.serviceBasics(ctx, p, s); err != nil {
		return err
	}
	if len(n.env)+len(n.mounts)+len(n.aliases) > maxSettings {
		return fmt.Errorf("it has more than %d variables, mounts and names", maxSettings)
	}
	if s.values["entrypoint"] != nil {
		n.entrypoint = append([]string{}, n.words(s, "entrypoint")...)
	}
	n.command = n.words(s, "command")
	n.user = valueText(take[any](s, "user", ""))
	n.readHealth(s.object("healthcheck"))
	n.readPorts(p)
	for _, name := range []string{"container_name", "hostname", "entrypoint"} {
		delete(s.values, name)
	}
	return *s.err
}

// leaveOut takes the service out of the spec, and notes why.
func (n *neighbour) leaveOut(err error) {
	hint := "mend it, and import again"
	if a, ok := errors.AsType[*advice.Error](err); ok {
		hint = a.Hint
	}
	n.out.Clear()
	n.d.Omit("service "+n.owner, n.shown(err.Error()), n.shown(hint))
}

// usualWait is the default of readyWithin.
const usualWait = 2 * time.Minute

func (n *neighbour) readHealth(s settings) {
	_, isLine := s.values["test"].(string)
	test := s.texts("test")
	switch {
	case len(test) == 0 || valueText(s.values["disable"]) == "true" || test[0] == "NONE" || n.once:
		return
	case isLine:
		n.ready = []string{"sh", "-c", test[0]}
	case test[0] == "CMD-SHELL":
		n.ready = []string{"sh", "-c", strings.Join(test[1:], " ")}
	default:
		n.ready = test[1:]
	}
	// Compose gives up after the start period and the retries. Its defaults come to less than the usual wait.
	start, _ := time.ParseDuration(valueText(s.values["start_period"]))
	interval, _ := time.ParseDuration(valueText(s.values["interval"]))
	retries, _ := strconv.Atoi(valueText(s.values["retries"]))
	wait := min(start, time.Hour) + min(cmp.Or(interval, 30*time.Second), time.Hour)*time.Duration(min(cmp.Or(retries, 3), 3600))
	n.readyWithin = min(wait, time.Hour)
}

func (n *neighbour) write(ctx context.Context) {
	moved := moves{{n.root, inside.Workspace}}
	n.writeEnv(moved)
	n.writeProcess(moved)
	n.writeUser()
	slices.Sort(n.listens)
	for _, port := range n.listens {
		n.out.At("ports").Include(strconv.Itoa(port)).Origin = n.setting("port " + strconv.Itoa(port))
	}
	for _, alias := range n.aliases {
		if n.checkLiteral("name "+alias, alias) {
			n.out.At("aliases").Append(alias).Origin = n.setting("name " + alias)
		}
	}
	n.writeLocalhost()
	n.writeWords("ready", n.ready, moved)
	if n.readyWithin > usualWait {
		n.out.At("readyWithin").Set(fmt.Sprintf("%dm", (n.readyWithin+time.Minute-1)/time.Minute))
	}
	if n.once {
		n.out.At("once").SetCUE("true")
	}
	for _, name := range n.after {
		n.out.At("after").Append(name).Origin = n.setting("depends_on " + name)
	}
	n.writeStorage(ctx, moved)
	n.serviceLimits(n.rest)
	for _, host := range pairs(take[any](n.rest, "extra_hosts", "")) {
		n.addHost("extra_hosts", host)
	}
	if take[any](n.rest, "post_start", "") != nil {
		n.omit("post_start", refusal{"a service runs one command", "add a service with  once: true  and  after"})
	}
	n.refuseRest(n.rest)
}

// setting names one of the service's settings in a note.
func (n *neighbour) setting(name string) string { return n.shown(name) + " (" + n.owner + ")" }

// needsNoEntrypoint matches the programs that work as well when the image's entrypoint does not know them by name.
var needsNoEntrypoint = lazy.Regexp(`^(sh|bash|redis-server|valkey-server)$`)

func (n *neighbour) writeProcess(moved moves) {
	open := len(references(strings.Join(slices.Concat(n.entrypoint, n.command), " "))) > 0
	switch {
	case open && n.entrypoint != nil: // One shell has to expand both.
		n.writeWords("entrypoint", slices.Concat(n.entrypoint, n.command), moved)
	case open && !needsNoEntrypoint().MatchString(path.Base(n.command[0])):
		n.checkLiteral("command "+strings.Join(n.command, " "), strings.Join(n.command, " "))
	default:
		if n.entrypoint != nil {
			n.out.At("entrypoint").SetCUE("[]")
		}
		n.writeWords("entrypoint", n.entrypoint, moved)
		n.writeWords("command", n.command, moved)
	}
	if n.workDir != "" && n.checkLiteral("working_dir", n.workDir) {
		n.out.At("dir").Set(moved.apply(n.workDir)).Origin = n.setting("working_dir")
	}
}

// writeWords writes a program's arguments. If they hold references, a shell takes those from the service's secrets.
func (n *neighbour) writeWords(field string, words []string, moved moves) {
	line := strings.Join(words, " ")
	for _, r := range references(line) {
		own, set := n.lookupEnv(r.name)
		if sole, _ := soleReference(own); r.kind == placeholder || set && sole.name != r.name {
			n.checkLiteral(field+" "+line, line)
			return
		}
	}
	if refs := references(line); len(refs) > 0 {
		for _, r := range refs {
			if _, set := n.lookupEnv(r.name); !set {
				n.writeSecret(n.out.At("secrets"), r.name, r.String())
			}
		}
		words = []string{"sh", "-c", formatReferences("exec " + shellLine(words))}
	}
	if len(words) == 0 {
		return
	}
	f := n.out.At(field).SetCUE("")
	f.Origin = n.setting(field)
	for _, word := range words {
		f.Append(moved.apply(word))
	}
}

var (
	// rootImage matches the images that start a supervisor of several users. Those of the usual databases need no root.
	rootImage   = lazy.Regexp(`(^|/)(linuxserver|localstack|docker-mailserver|gitlab|osixia)/`)
	rootCommand = lazy.Regexp(`(^|[\s;&|(])(chown|gosu|su-exec|apt-get|apk) `)
	rootUser    = lazy.Regexp(`^(root|0)(:|$)`)
)

func (n *neighbour) writeUser() {
	line := strings.Join(slices.Concat(n.entrypoint, n.command), " ")
	var f *draft.Field
	switch {
	case rootUser().MatchString(n.user), n.user == "" && (rootImage().MatchString(n.image) || rootCommand().MatchString(line)):
		f = n.out.At("root").SetCUE("true")
	case len(references(n.user)) > 0: // It is the user's own id, which a service has on the host in any case.
		n.omit("user "+n.user, otherUser)
		return
	case n.user != "":
		f = n.out.At("user").Set(n.user)
	default:
		return
	}
	f.Origin = n.setting("user " + n.user)
}
