package targets

import (
	"maps"
	"regexp"
	"slices"

	"github.com/agentspec/agentspec/internal/base/lazy"
	"github.com/agentspec/agentspec/internal/base/text"
)

// An alarm is something in a sandbox's own profile that looks worse than it is.
type alarm struct {
	pattern       func() *regexp.Regexp
	what, meaning string
}

var alarms = []alarm{
	{lazy.Regexp(`"uid": 0\b`), "User 0", "It is the sandbox's own, and on the host it is whoever starts the run. Only agentspec's guest starts as that user. " +
		"The command runs below the guest, as an ordinary user"},
	{lazy.Regexp(`"hostID": 0\b`), "`hostID` 0", "A run puts the id of whoever starts it in this place. It does not stand for root"},
	{lazy.Regexp(`SETFCAP`), "`CAP_SETFCAP`", "Linux asks for it before user 0 may be mapped into the command's user namespace. The command has no capability"},
	{lazy.Regexp(`NET_ADMIN`), "`CAP_NET_ADMIN`", "The guest adds two addresses to the sandbox's own loopback, and gives it up before it reads anything"},
	{lazy.Regexp(`"unshare"|"clone"`), "`clone` and `unshare`", "The guest makes the command's user namespace. A second filter then forbids the command to make any"},
	{lazy.Regexp(`"ptrace"`), "`ptrace`", "It is for debuggers, and reaches only the sandbox's own processes"},
	{lazy.Regexp(`userns=host`), "`--userns=host`", "It only turns off the engine's own remapping of users, so that the sandbox runs as whoever starts it"},
	{lazy.Regexp(`\(allow process-(exec|fork)`), "`allow process-exec`", "Any program that the sandbox can read may be started. It inherits this profile"},
	{lazy.Regexp(`\(allow network-`), "`allow network-...`", "It is for this machine's loopback and the run's own sockets. Other hosts are reached only through the proxy"},
}

// alarms explains what a reviewer may stumble on in the files of a target.
func (p *page) alarms(files map[string][]byte) {
	begun := false
	for _, a := range alarms {
		found := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool {
			return !a.pattern().Match(files[name])
		})
		if len(found) == 0 {
			continue
		}
		if !begun {
			p.section("What may look alarming in the files beside this one", "What", "In", "Why it is there")
			begun = true
		}
		p.row(a.what, text.Code(found[0]), a.meaning)
	}
}
