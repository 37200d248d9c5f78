package importer

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/feature"
	"github.com/agentspec/agentspec/internal/base/text"
)

// servers holds the usual port of images that an application talks to, and that nobody works in.
var servers = map[string]int{
	"postgres":      5432,
	"postgresql":    5432,
	"postgis":       5432,
	"pgvector":      5432,
	"timescaledb":   5432,
	"mysql":         3306,
	"mariadb":       3306,
	"mssql":         1433,
	"redis":         6379,
	"valkey":        6379,
	"memcached":     11211,
	"mongo":         27017,
	"mongodb":       27017,
	"rabbitmq":      5672,
	"kafka":         9092,
	"nats":          4222,
	"elasticsearch": 9200,
	"opensearch":    9200,
	"minio":         9000,
	"localstack":    4566,
	"neo4j":         7687,
	"ollama":        11434,
	"mailhog":       1025,
	"mailpit":       1025,
	"mailcatcher":   1025,
	"nginx":         80,
	"traefik":       80,
	"caddy":         80,
	"adminer":       8080,
}

// usualPort returns the port of a service that runs a well-known server, or 0.
func usualPort(service map[string]any) int {
	for _, part := range slices.Backward(strings.Split(feature.Name(valueText(service["image"])), "/")) {
		if port := servers[part]; port != 0 {
			return port
		}
	}
	return 0
}

// chooseService returns the service that the user named, or the one in which people evidently work.
func (im *importer) chooseService(p *project) (string, error) {
	all := slices.Sorted(maps.Keys(p.services))
	choices := text.Some(all)
	if len(all) <= 40 {
		choices = text.Join(all, "or")
	}
	choose := func(err error) error { return advice.About(advice.Service, choices, err, "choose a service: "+choices) }
	if len(all) == 0 {
		return "", advice.Errorf("name a Compose file with services, or a devcontainer.json",
			"%s has no services", im.shown(im.read[len(im.read)-1]))
	}
	if im.Service != "" {
		if slices.Contains(all, im.Service) {
			return im.Service, nil
		}
		err := fmt.Errorf("there is no service %q", im.Service)
		if guess, ok := text.Nearest(im.Service, all); ok {
			return "", advice.Wrap(err, "did you mean "+guess+"?")
		}
		return "", choose(err)
	}
	named := func(names string) func(string) bool {
		return func(name string) bool { return slices.Contains(strings.Fields(names), name) }
	}
	mountsCode := func(name string) bool { return slices.ContainsFunc(serviceMounts(p.services[name]), im.holdsWorkspace) }
	// Each test narrows the choice, unless no service would pass it.
	left := all
	for _, test := range []func(string) bool{
		func(name string) bool { return im.active(p, name) },
		func(name string) bool { return usualPort(p.services[name]) == 0 || p.services[name]["build"] != nil },
		func(name string) bool { return mountsCode(name) || p.services[name]["build"] != nil },
		named("dev devcontainer development workspace"),
		named("app web"),
		mountsCode,
		func(name string) bool { return p.services[name]["develop"] != nil },
	} {
		if passed := slices.DeleteFunc(slices.Clone(left), func(name string) bool { return !test(name) }); len(passed) > 0 {
			left = passed
		}
	}
	if len(left) > 1 {
		return "", choose(fmt.Errorf("there are %d services, and none is the obvious one to work in", len(all)))
	}
	return left[0], nil
}

// active reports whether a service is in no profile, or in one that is switched on.
func (im *importer) active(p *project, name string) bool {
	profiles := slices.Concat(im.Profiles, strings.Split(im.withExamples(p.env["COMPOSE_PROFILES"]), ","))
	isOn := func(profile string) bool { return slices.Contains(profiles, profile) || slices.Contains(profiles, "*") }
	own, _ := p.services[name]["profiles"].([]any)
	return len(own) == 0 || slices.ContainsFunc(texts(own), isOn)
}

// onlyServers reports whether all that a project starts is well-known servers, for an application on the host.
func (im *importer) onlyServers(p *project) bool {
	found := false
	for name, service := range p.services {
		if !im.active(p, name) {
			continue
		}
		if usualPort(service) == 0 || service["build"] != nil || slices.ContainsFunc(serviceMounts(service), im.holdsWorkspace) {
			return false
		}
		found = true
	}
	return found
}
