package create

import (
	"errors"
	"maps"
	"slices"

	"github.com/moby/moby/api/types/container"
)

// A parser gathers one container's request.
type parser struct {
	Request
	warnings  warnings
	endpoints []Endpoint
}

// Parse checks the body of POST /containers/create.
func Parse(body []byte) (Request, error) {
	var p parser
	if err := p.topFields().readBody(body); err != nil {
		return Request{}, err
	}
	if p.Config.Image == "" {
		return Request{}, errors.New("the request names no Image")
	}
	for _, step := range []func() error{p.settlePorts, p.settleNetworks, p.settleMounts} {
		if err := step(); err != nil {
			return Request{}, err
		}
	}
	p.Warnings = p.warnings
	return p.Request, nil
}

func (p *parser) topFields() fields {
	c := &p.Config
	top := fields{
		"Image":           checked(&c.Image, checkWord),
		"Cmd":             command(&c.Cmd),
		"Entrypoint":      command(&c.Entrypoint),
		"Shell":           command(&c.Shell),
		"Env":             checked(&c.Env, checkEnv),
		"User":            checked(&c.User, checkWord),
		"WorkingDir":      checked(&c.WorkingDir, checkDir),
		"Hostname":        checked(&c.Hostname, optional(checkHostName)),
		"Labels":          checked(&c.Labels, checkLabels),
		"AttachStdin":     into(&c.AttachStdin),
		"AttachStdout":    into(&c.AttachStdout),
		"AttachStderr":    into(&c.AttachStderr),
		"Tty":             into(&c.Tty),
		"OpenStdin":       into(&c.OpenStdin),
		"StdinOnce":       into(&c.StdinOnce),
		"StopSignal":      checked(&c.StopSignal, optional(checkSignal)),
		"StopTimeout":     checked(&c.StopTimeout, checkStopTimeout),
		"Healthcheck":     p.readHealth,
		"ExposedPorts":    into(&c.ExposedPorts),
		"Volumes":         into(&c.Volumes),
		"NetworkDisabled": into(&c.NetworkDisabled),
		"Domainname":      p.warnings.unused(checked(&c.Domainname, checkWord), "use a network alias"),
		"MacAddress":      p.warnings.unused(ignore, byName),

		"HostConfig":       p.hostFields().read,
		"NetworkingConfig": fields{"EndpointsConfig": p.readEndpoints}.read,

		// These are for Windows and for builds.
		"ArgsEscaped": ignore,
		"OnBuild":     ignore,
		// The clients for Node and Java repeat these from the query and the headers.
		"name":       ignore,
		"platform":   ignore,
		"authConfig": ignore,
	}
	// Docker once read a host's fields from the top as well, so a filter that looks only in HostConfig misses them.
	for name := range maps.Keys(p.hostFields()) {
		if top[name] == nil {
			top[name] = refuse("it belongs in HostConfig")
		}
	}
	return top
}

func (p *parser) readHealth(v value) error {
	h := &container.HealthConfig{}
	p.Config.Healthcheck = h
	return fields{
		"Test":          checked(&h.Test, checkHealthTest),
		"Interval":      checked(&h.Interval, checkPeriod),
		"Timeout":       checked(&h.Timeout, checkPeriod),
		"StartPeriod":   checked(&h.StartPeriod, checkPeriod),
		"StartInterval": checked(&h.StartInterval, checkPeriod),
		"Retries":       checked(&h.Retries, checkCount),
	}.read(v)
}

// command reads a list of arguments, or a single one.
func command(dest *[]string) rule {
	return func(v value) error {
		if v.raw[0] == '"' {
			v.raw = slices.Concat([]byte("["), v.raw, []byte("]"))
		}
		return checked(dest, checkArguments)(v)
	}
}
