// Agentspec-guest is the first process in a sandbox. agentspec starts it; it is
// not run by hand. It must be linked statically, since an image may have no libc.
package main

import (
	"fmt"
	"os"

	"github.com/agentspec/agentspec/cmd/agentspec-guest/internal/guest"
	"github.com/agentspec/agentspec/cmd/agentspec-guest/internal/report"
	"github.com/agentspec/agentspec/cmd/agentspec-guest/internal/sweep"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/probe"
)

func main() {
	if len(os.Args) < 2 || modes[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "agentspec-guest is started by agentspec; see  agentspec help")
		os.Exit(2)
	}
	status, err := modes[os.Args[1]](os.Args[2:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "agentspec-guest:", err)
		if status == 0 {
			status = channel.StatusFailure
		}
	}
	os.Exit(status)
}

var modes = map[string]func(args []string) (status int, err error){
	"serve": guest.Serve, "enter": guest.Enter, "find": guest.Find, "probe": probe.Main, "sweep": sweep.Main, "sftp": guest.SFTP, "shell": guest.Shell,
	"send": guest.Send, "receive": guest.Receive, "keep": guest.Keep, "report": report.Main, "probe-tools": probe.Tools,
}
