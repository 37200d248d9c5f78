package create

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/mount"

	"github.com/agentspec/agentspec/runner/internal/docker/mounts"
)

const (
	maxMounts = 64

	noPropagation = "a mount here is a copy, so nothing propagates; leave it out"
	plainTmpfs    = "a tmpfs here is a plain directory, which is emptied at each start"
)

// A Volume is one that a client may make.
type Volume struct {
	Name   string // Name is empty if the client leaves it to the server.
	Labels map[string]string
}

// ParseVolume checks the body of POST /volumes/create.
func ParseVolume(body []byte) (Volume, error) {
	var v Volume
	err := fields{
		"Name":              checked(&v.Name, optional(mounts.CheckName)),
		"Labels":            checked(&v.Labels, checkLabels),
		"Driver":            refuse(noDrivers, "local"),
		"DriverOpts":        refuse(noDrivers),
		"ClusterVolumeSpec": refuse(noDrivers),
	}.readBody(body)
	if err != nil {
		return Volume{}, err
	}
	return v, nil
}

// readMount reads one of HostConfig.Mounts.
func (p *parser) readMount(v value) error {
	var m mounts.Mount
	err := fields{
		"Type":        into(&m.Kind),
		"Source":      into(&m.Source),
		"Target":      into(&m.Target),
		"ReadOnly":    into(&m.ReadOnly),
		"Consistency": ignore,
		"BindOptions": fields{
			"CreateMountpoint": into(&m.MakeSource),
			"Propagation":      refuse(noPropagation, "private", "rprivate"),
			// These concern mounts below the source, which a copy does not have.
			"NonRecursive": ignore, "ReadOnlyNonRecursive": ignore, "ReadOnlyForceRecursive": ignore,
		}.read,
		"VolumeOptions": fields{
			"NoCopy":       into(&m.NoCopy),
			"Labels":       checked(&m.Labels, checkLabels),
			"Subpath":      refuse("mount the whole volume"),
			"DriverConfig": fields{"Name": refuse(noDrivers, "local"), "Options": refuse(noDrivers)}.read,
		}.read,
		"TmpfsOptions": fields{
			"SizeBytes": p.warnings.unused(ignore, plainTmpfs),
			"Mode":      p.warnings.unused(ignore, plainTmpfs),
			"Options":   p.warnings.unused(ignore, plainTmpfs),
		}.read,
	}.read(v)
	if err != nil {
		return err
	}
	if err := p.addMount(m); err != nil {
		return fmt.Errorf("%s: %w", v.path, err)
	}
	kept := mount.Mount{Type: mount.Type(m.Kind), Source: m.Source, Target: m.Target, ReadOnly: m.ReadOnly}
	p.HostConfig.Mounts = append(p.HostConfig.Mounts, kept)
	return nil
}

// addBind reads TARGET, or SOURCE:TARGET with or without :OPTIONS. A source is a volume unless it is an absolute path.
func (p *parser) addBind(text string) error {
	parts := strings.SplitN(text, ":", 3)
	if len(parts) == 1 {
		return p.addMount(mounts.Mount{Kind: mounts.Volume, Target: text})
	}
	m := mounts.Mount{Kind: mounts.Volume, Source: parts[0], Target: parts[1]}
	if path.IsAbs(m.Source) {
		m.Kind = mounts.Bind
		m.MakeSource = true
	}
	for option := range strings.SplitSeq(strings.Join(parts[2:], ""), ",") {
		switch option {
		case "ro":
			m.ReadOnly = true
		case "nocopy":
			m.NoCopy = true
		case "", "rw", "z", "Z", "private", "rprivate", "consistent", "cached", "delegated": // A copy needs none of these.
		default:
			return fmt.Errorf("the option %.40q is refused; use ro, rw or nocopy", option)
		}
	}
	return p.addMount(m)
}

func (p *parser) addMount(m mounts.Mount) error {
	if err := checkSource(m); err != nil {
		return err
	}
	if err := mounts.CheckTarget(m.Target); err != nil {
		return err
	}
	m.Target = path.Clean(m.Target)
	if p.hasMount(m.Target) {
		return fmt.Errorf("duplicate mount point: %.200q", m.Target)
	}
	if len(p.Mounts) == maxMounts {
		return fmt.Errorf("a container can have at most %d mounts", maxMounts)
	}
	if m.ReadOnly && (m.Kind == mounts.Tmpfs || m.Source == "") {
		p.warnings.add("The container can write to %.200q, although it is marked read-only.", m.Target)
	}
	p.Mounts = append(p.Mounts, m)
	return nil
}

func checkSource(m mounts.Mount) error {
	switch m.Kind {
	case mounts.Bind:
		return mounts.CheckSource(m.Source)
	case mounts.Volume:
		return optional(mounts.CheckName)(m.Source)
	case mounts.Tmpfs:
		if m.Source != "" {
			return errors.New("a tmpfs has no Source")
		}
		return nil
	}
	return fmt.Errorf("the Type %.40q is refused; use bind, volume or tmpfs", m.Kind)
}

func (r *Request) hasMount(target string) bool {
	return slices.ContainsFunc(r.Mounts, func(m mounts.Mount) bool { return m.Target == target })
}

// settleMounts adds the mounts that are given as text.
func (p *parser) settleMounts() error {
	for _, text := range p.HostConfig.Binds {
		if err := p.addBind(text); err != nil {
			return fmt.Errorf("HostConfig.Binds: %w", err)
		}
	}
	for _, target := range slices.Sorted(maps.Keys(p.HostConfig.Tmpfs)) {
		if options := p.HostConfig.Tmpfs[target]; options != "" && options != "rw" {
			p.warnings.add("The options of HostConfig.Tmpfs have no effect here: %s.", plainTmpfs)
		}
		if err := p.addMount(mounts.Mount{Kind: mounts.Tmpfs, Target: target}); err != nil {
			return fmt.Errorf("HostConfig.Tmpfs: %w", err)
		}
	}
	for _, target := range slices.Sorted(maps.Keys(p.Config.Volumes)) {
		if p.hasMount(path.Clean(target)) {
			continue
		}
		if err := p.addMount(mounts.Mount{Kind: mounts.Volume, Target: target}); err != nil {
			return fmt.Errorf("the field Volumes: %w", err)
		}
	}
	return nil
}
