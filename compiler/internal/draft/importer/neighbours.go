package importer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/internal/draft"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/lazy"
)

// dependencies returns the condition on which a service waits for each other.
func dependencies(service map[string]any) map[string]string {
	found := map[string]string{}
	links, _ := service["links"].([]any)
	listed, _ := service["depends_on"].([]any)
	for _, link := range texts(slices.Concat(links, listed)) {
		name, _, _ := strings.Cut(link, ":")
		found[name] = ""
	}
	long, _ := service["depends_on"].(map[string]any)
	for name, value := range long {
		fields, _ := value.(map[string]any)
		found[name] = valueText(fields["condition"])
	}
	return found
}

func isOptional(service map[string]any, dependency string) bool {
	long, _ := service["depends_on"].(map[string]any)
	fields, _ := long[dependency].(map[string]any)
	return valueText(fields["required"]) == "false"
}

// networkOwner returns the service in whose network a service is, which is usually itself, or "host".
func (p *project) networkOwner(name string) string {
	for range len(p.services) {
		mode := valueText(p.services[name]["network_mode"])
		other, shared := strings.CutPrefix(mode, "service:")
		if mode == "host" {
			return mode
		}
		if !shared {
			break
		}
		name = other
	}
	return name
}

// withDependencies returns the services that Compose starts when it is asked for some.
func (im *importer) withDependencies(p *project, names ...string) map[string]bool {
	started := map[string]bool{}
	for len(names) > 0 {
		name := names[0]
		names = names[1:]
		service, exists := p.services[name]
		if !exists || started[name] {
			continue
		}
		started[name] = true
		names = append(names, p.networkOwner(name))
		for other := range dependencies(service) {
			if im.active(p, other) || !isOptional(service, other) {
				names = append(names, other)
			}
		}
	}
	return started
}

var taskName = lazy.Regexp(`(?i)(^|[_.-])(init|setup|bootstrap|migrat|seed|create|prestart|flyway|liquibase)`)

// isTask reports whether a service is meant to end: another waits for that, or it serves nothing and its name says so.
func (p *project) isTask(name string) bool {
	for _, other := range p.services {
		if dependencies(other)[name] == "service_completed_successfully" {
			return true
		}
	}
	service := p.services[name]
	restart := valueText(service["restart"])
	serves := service["ports"] != nil || service["expose"] != nil || service["healthcheck"] != nil
	endsByItself := taskName().MatchString(name) && restart != "always" && restart != "unless-stopped"
	return !serves && endsByItself
}

// readNeighbours reads the services that Compose would start beside the container, and notes each other one.
// It comes before the container is read, which takes its settings apart.
func (im *importer) readNeighbours(ctx context.Context, p *project) {
	all := slices.Sorted(maps.Keys(p.services))
	needed := im.withDependencies(p, im.Service)
	asked := im.runServices
	if len(asked) == 0 {
		asked = slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !im.active(p, name) })
	}
	started := im.withDependencies(p, append(asked, im.Service)...)

	// If there are too many, those that the container needs come first.
	isNeeded := func(name string) bool { return needed[name] }
	others := slices.DeleteFunc(slices.Clone(all), isNeeded)
	var chosen []string
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(needed)), others) {
		if name == im.Service {
			continue
		}
		r, leftOut := im.whyLeftOut(p, name, started[name], needed[name])
		if !leftOut && len(chosen) == plan.MaxServices {
			leftOut = true
			r = refusal{fmt.Sprintf("a run can have %d services", plan.MaxServices), "put those that the agent does not need in a profile"}
		}
		if leftOut {
			im.omit("service "+name, r)
		} else {
			chosen = append(chosen, name)
		}
	}
	slices.Sort(chosen)
	for _, name := range chosen {
		n := im.newNeighbour(p, name)
		if err := n.read(ctx, p); err != nil {
			n.leaveOut(err)
			continue
		}
		im.neighbours = append(im.neighbours, n)
	}
}

// whyLeftOut says why a service is none of the spec's.
func (im *importer) whyLeftOut(p *project, name string, started, needed bool) (refusal, bool) {
	service := p.services[name]
	mounts := serviceMounts(service)
	deploy, _ := service["deploy"].(map[string]any)
	_, callsContainer := dependencies(service)[im.Service]
	usesEngine := slices.ContainsFunc(mounts, func(m mount) bool { return engineSocket().MatchString(m.source) })
	editsCode := slices.ContainsFunc(mounts, func(m mount) bool { return im.holdsWorkspace(m) && !m.readOnly })
	isCopy := service["build"] != nil && reflect.DeepEqual(service["build"], p.services[im.Service]["build"])
	editsCode = editsCode || isCopy && slices.ContainsFunc(mounts, im.sharesCode)
	switch {
	case !started && len(im.runServices) > 0:
		return refusal{reason: "Compose does not start it, since runServices leaves it out"}, true
	case !started:
		return refusal{"Compose does not start it, since its profile is off", "import again with that profile"}, true
	case valueText(cmp.Or(service["scale"], deploy["replicas"])) == "0":
		return refusal{reason: "Compose does not start it, since it has no replicas"}, true
	case usesEngine || valueText(service["use_api_socket"]) == "true":
		return refusal{"it needs the Docker socket, and " + dockerSocket.reason, dockerSocket.instead}, true
	case callsContainer && p.networkOwner(name) != p.networkOwner(im.Service):
		return refusal{"it depends on the agent's container, to which no service can connect", startInstead(name, service)}, true
	case p.isTask(name) && (needed || im.Service == ""):
		return refusal{}, false
	case editsCode, !needed && im.buildsWorkspace(service):
		return refusal{"it runs the repository's code, and the agent's edits never reach a service", startInstead(name, service)}, true
	}
	return refusal{}, false
}

func (im *importer) buildsWorkspace(service map[string]any) bool {
	build, _ := service["build"].(map[string]any)
	context := valueText(build["context"])
	return context != "" && fsutil.Within(im.root, context) && !strings.Contains(valueText(build["dockerfile"]), "/")
}

// startInstead says how to run a service's command in the agent's own sandbox.
func startInstead(name string, service map[string]any) string {
	command := "[...]"
	if line := valueText(service["command"]); line != "" && len(line) < 80 && len(references(line)) == 0 {
		if words, isList := service["command"].([]any); isList {
			line = shellLine(texts(words))
		}
		command = `["sh", "-c", ` + draft.Quote(line) + "]"
	}
	return fmt.Sprintf("run it beside the agent:  start: %s: command: %s", draft.Label(name), command)
}

// writeNeighbours writes the services. One that has no image is left out.
func (im *importer) writeNeighbours(ctx context.Context) {
	im.neighbours = slices.DeleteFunc(im.neighbours, func(n *neighbour) bool {
		err := n.writeImage()
		if err != nil {
			n.leaveOut(err)
		}
		return err != nil
	})
	mentions := slices.Clone(im.env)
	for _, n := range im.neighbours {
		mentions = append(mentions, n.env...)
	}
	for _, n := range im.neighbours {
		n.addMentionedPorts(mentions)
		n.after = slices.DeleteFunc(n.after, func(name string) bool {
			return !slices.ContainsFunc(im.neighbours, func(other *neighbour) bool { return other.owner == name })
		})
		n.write(ctx)
	}
	im.d.At("services").Comment = "Each is a sandbox of its own, reached by its name. Every run has its own, and none listens on the host."
}
