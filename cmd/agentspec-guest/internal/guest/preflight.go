package guest

import (
	"bytes"
	"os"

	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/internal/wire/probe"
)

// preflight runs the cheap probes, and returns what they found wrong. No code of the image has run yet.
func preflight(payload []byte) (wrong []string) {
	p, err := channel.Read[channel.Preflight](bytes.NewReader(payload))
	if err == nil && p.Marker != "" {
		err = os.WriteFile(p.Marker, nil, 0o600)
	}
	note := func(err error) {
		if err != nil {
			wrong = append(wrong, err.Error())
		}
	}
	note(err)
	note(probe.NoWayOut(p.Network))
	note(probe.NoVariable(inside.CanaryVariable))
	note(probe.Absent(p.Canary))
	note(probe.MountedReadOnly(p.ReadOnly))
	return wrong
}
