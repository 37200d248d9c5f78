package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
	"github.com/spf13/pflag"
)

var sshConfigCommand = command{
	name:      "ssh-config",
	arguments: "[N]",
	summary:   "Print a stanza with which ssh, scp and editors enter a run's sandbox",
	example:   "agentspec ssh-config 3 >>~/.ssh/config",
	maxArgs:   1,
	onRuns:    true,
	define: func(flags *pflag.FlagSet) action {
		connect := flags.Bool("connect", false, "be the stanza's ProxyCommand")
		return withRun(func(ctx context.Context, _ invocation, r *runner.Runner, run *runner.Run) error {
			conn, err := run.DialSSH(ctx)
			if err != nil {
				return err
			}
			defer conn.Close()
			if !*connect {
				return printStanza(r.Location(), run.Info().Name)
			}
			context.AfterFunc(ctx, func() { conn.Close() })
			go func() {
				_, _ = io.Copy(conn, os.Stdin)
				conn.Close()
			}()
			_, _ = io.Copy(os.Stdout, conn)
			return nil
		})(flags)
	},
}

var notInHostName = regexp.MustCompile(`[^a-z0-9.-]+`)

// printStanza names the workspace by its id, so that the stanza outlasts a move.
func printStanza(workspace runner.Location, run string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	proxy := []string{"env"}
	for _, name := range []string{"AGENTSPEC_HOME", "XDG_STATE_HOME", "HOME"} { // an editor may have other variables
		if value := os.Getenv(name); value != "" {
			proxy = append(proxy, name+"="+fsutil.RealPath(value))
		}
	}
	host := notInHostName.ReplaceAllString(strings.ToLower("agentspec-"+filepath.Base(workspace.Path)+"-"+run), "-")
	// The way there is a socket that only this user can open, so there is no key to check.
	fmt.Printf(`Host %s
  ProxyCommand %s
  User agent
  StrictHostKeyChecking no
  UserKnownHostsFile /dev/null
  LogLevel ERROR
  PubkeyAuthentication no
  ForwardAgent no
  ForwardX11 no
`, host, strings.ReplaceAll(text.ShellLine(append(proxy, self, "ssh-config", "--connect", "--workspace", workspace.ID, run)), "%", "%%"))
	return nil
}
