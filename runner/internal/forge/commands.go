package forge

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// A push starts with its commands, and then comes the pack. See "Reference Update Request and Packfile Transfer" in gitprotocol-pack(5).

const (
	maxUpdates  = 1000
	maxCommands = 4 << 20 // bytes, with the commits at which a shallow clone ends
)

// An update is one command of a push.
type update struct{ old, new, ref string }

func (u update) deletes() bool { return strings.Trim(u.new, "0") == "" }

// commands are all of a push that comes before its pack.
type commands struct {
	shallow      []string
	updates      []update
	capabilities []string
}

var (
	shallowLine = regexp.MustCompile(`^shallow ([0-9a-f]+)$`)
	updateLine  = regexp.MustCompile(`^([0-9a-f]+) ([0-9a-f]+) ([^\x00-\x20\x7f]+)$`)
	capability  = regexp.MustCompile(`^(report-status|report-status-v2|side-band-64k|quiet|atomic|ofs-delta|object-format=sha1|object-format=sha256)$`)
)

func isObjectID(s string) bool { return len(s) == 40 || len(s) == 64 }

// readCommands reads up to the pack, and no further. It takes nothing that it does not know, such as a signed push.
func readCommands(r io.Reader) (c commands, err error) {
	r = io.LimitReader(r, maxCommands)
	for {
		line, more, err := readPacket(r)
		if err != nil {
			return c, fmt.Errorf("its commands are not whole, in at most %d MiB: %w", maxCommands>>20, err)
		}
		if !more {
			return c, nil
		}
		if err := c.add(strings.TrimSuffix(line, "\n")); err != nil {
			return c, err
		}
	}
}

func (c *commands) add(line string) error {
	if m := shallowLine.FindStringSubmatch(line); m != nil && isObjectID(m[1]) && len(c.updates) == 0 {
		c.shallow = append(c.shallow, m[1])
		return nil
	}
	if len(c.updates) == 0 {
		var list string
		line, list, _ = strings.Cut(line, "\x00")
		c.capabilities = strings.Fields(list)
	}
	m := updateLine.FindStringSubmatch(line)
	switch {
	case line == "push-cert":
		return errors.New("it is signed, which hides its commands")
	case m == nil || !isObjectID(m[1]) || len(m[1]) != len(m[2]):
		return fmt.Errorf("%.100q is not a command", line)
	case len(c.updates) == maxUpdates:
		return fmt.Errorf("it has more than %d refs", maxUpdates)
	}
	c.updates = append(c.updates, update{m[1], m[2], m[3]})
	return nil
}

func (c commands) has(capability string) bool { return slices.Contains(c.capabilities, capability) }

// String writes the commands anew, with only the capabilities that are known. So the server reads just what was judged.
func (c commands) String() string {
	var b strings.Builder
	for _, commit := range c.shallow {
		b.WriteString(packet("shallow " + commit + "\n"))
	}
	for i, u := range c.updates {
		line := u.old + " " + u.new + " " + u.ref
		if i == 0 {
			known := slices.DeleteFunc(slices.Clone(c.capabilities), func(name string) bool { return !capability.MatchString(name) })
			line += "\x00 " + strings.Join(slices.Compact(slices.Sorted(slices.Values(known))), " ")
		}
		b.WriteString(packet(line))
	}
	return b.String() + flush
}
