package npm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/fetch/pins"
)

const maxMetadata = 128 << 20

type manifest struct {
	Version                            string
	Dependencies, OptionalDependencies map[string]string
	Dist                               struct{ Tarball, Integrity string }
}

func (m manifest) pin(name string) plan.Package {
	return plan.Package{Name: name, Version: m.Version, Integrity: pins.Integrity(m.Dist.Integrity)}
}

func getJSON[T any](ctx context.Context, c *Client, name, location, accept string) (v T, err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	resp, err := c.get(ctx, name, location, accept)
	if err != nil {
		return v, err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxMetadata)).Decode(&v); err != nil {
		return v, advice.Errorf("check "+registrySetting, "the registry's answer is not a package's metadata: %w", err)
	}
	return v, nil
}

// manifest asks for one version. Not every registry can answer that, so it then reads the list of all, which can be large.
func (c *Client) manifest(ctx context.Context, name, version string) (manifest, error) {
	if !pins.IsPackage(name) || !pins.IsVersion(version) {
		return manifest{}, fmt.Errorf("%q is not one version of a package", name+"@"+version)
	}
	m, err := getJSON[manifest](ctx, c, name, c.url(name)+"/"+version, "application/json")
	if err == nil && m.Dist.Tarball != "" {
		return m, nil
	}
	all, err := getJSON[struct {
		Tags     map[string]string `json:"dist-tags"`
		Versions map[string]manifest
	}](ctx, c, name, c.url(name), "application/vnd.npm.install-v1+json, application/json;q=0.8")
	m, ok := all.Versions[cmp.Or(all.Tags[version], version)]
	if err == nil && !ok {
		err = errNotFound
	}
	if err != nil {
		return m, advice.Wrap(fmt.Errorf("%s@%s: %w", name, version, err), "see what it has with  npm view "+name+" versions")
	}
	return m, nil
}

// Probe asks whether the registry has a version of a package.
func (c *Client) Probe(ctx context.Context, name, version string) error {
	_, err := c.manifest(ctx, name, version)
	return err
}

// Resolve pins the packages of an install. A build that the registry lacks is left out.
func (c *Client) Resolve(ctx context.Context, in plan.Install) (*plan.AgentPin, error) {
	top, err := c.manifest(ctx, in.NPM, in.Version)
	if err != nil {
		return nil, err
	}
	pin := &plan.AgentPin{Version: top.Version, Registry: c.recorded(in.NPM), Packages: map[plan.Build]plan.Package{}}
	if len(in.Builds) == 0 {
		if len(top.Dependencies) > 0 && len(in.With) == 0 {
			return nil, advice.Errorf("name those that it needs in  install: with  or install it with  install: run  and the image's own npm",
				"%s@%s has dependencies, and only the package itself would be fetched", in.NPM, top.Version)
		}
		pin.Packages[plan.AnyBuild] = top.pin(in.NPM)
	}
	if pin.With, err = c.dependencies(ctx, top, in.With); err != nil {
		return nil, err
	}
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	for build, name := range in.Builds {
		version, listed := top.OptionalDependencies[name]
		if !listed {
			continue
		}
		if alias, ok := strings.CutPrefix(version, "npm:"); ok {
			at := max(0, strings.LastIndex(alias, "@"))
			name = alias[:at]
			version = strings.TrimPrefix(alias[at:], "@")
		}
		group.Go(func() error {
			m, err := c.manifest(ctx, name, version)
			if errors.Is(err, errNotFound) {
				return nil
			}
			mu.Lock()
			defer mu.Unlock()
			pin.Packages[build] = m.pin(name)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if len(pin.Packages) == 0 {
		return nil, advice.Errorf("choose another version, or install it in  setup",
			"%s@%s has no build for Linux that the preset knows: %w", in.NPM, top.Version, errNotFound)
	}
	return pin, pins.CheckAgent(pin)
}

// dependencies pins some of a package's own.
func (c *Client) dependencies(ctx context.Context, of manifest, names []string) (pinned []plan.Package, err error) {
	const hint = "choose another version, or install it with  install: run"
	for _, name := range names {
		if !pins.IsVersion(of.Dependencies[name]) {
			return nil, advice.Errorf(hint, "it does not depend on one exact version of %s", name)
		}
		m, err := c.manifest(ctx, name, of.Dependencies[name])
		if err != nil {
			return nil, err
		}
		if len(m.Dependencies) > 0 {
			return nil, advice.Errorf(hint, "%s@%s has dependencies of its own", name, m.Version)
		}
		pinned = append(pinned, m.pin(name))
	}
	return pinned, nil
}
