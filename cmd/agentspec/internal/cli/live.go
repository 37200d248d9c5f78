package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/agentspec/agentspec/project"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
)

var ownStdio = runner.Stdio{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}

// withRun makes the action of a command for one run. Unless it is named, that is the one that is going on, or else the latest.
func withRun(act func(context.Context, invocation, *runner.Runner, *runner.Run) error) func(*pflag.FlagSet) action {
	return func(*pflag.FlagSet) action {
		return func(ctx context.Context, in invocation) error {
			r, _, err := in.runner(ctx)
			if err != nil {
				return err
			}
			runs, err := r.List()
			var going []string
			for _, run := range runs {
				if info := run.Info(); info.State.Live() && info.Of == "" {
					going = append(going, info.Name)
				}
			}
			if len(going) > 1 && in.name() == "" {
				return advice.Errorf("name one", "runs %s are going on", text.Some(going))
			} else if err != nil {
				return err
			}
			name := in.name()
			if name == "" && len(going) == 1 {
				name = going[0]
			}
			run, err := r.Find(name)
			if err != nil {
				return err
			}
			return act(ctx, in, r, run)
		}
	}
}

var attachCommand = command{
	name: "attach", arguments: "[N]",
	summary: "Show a run that was started with -d, and type to it; Ctrl-] detaches",
	example: "agentspec attach 3",
	maxArgs: 1, failure: exitFailure,
	define: withRun(func(ctx context.Context, in invocation, r *runner.Runner, run *runner.Run) error {
		configureClipboard(ctx, r)
		detached, err := run.Attach(ctx, ownStdio)
		if err == nil && detached {
			fmt.Fprintln(os.Stderr)
			notifyf("detached; run %s goes on", run.Info().Name)
		}
		if err != nil || detached {
			return err
		}
		return await(ctx, in, r, run)
	}),
}

var execCommand = command{
	name: "exec", arguments: "[N] [-- COMMAND...]",
	summary: "Run a command, or a shell, in the sandbox of a run that is going on",
	example: "agentspec exec 3 -- git status",
	maxArgs: 1, takesRest: true, failure: exitFailure,
	define: withRun(func(ctx context.Context, in invocation, r *runner.Runner, run *runner.Run) error {
		configureClipboard(ctx, r)
		// An interrupt is for the command. Any other signal ends this process, and with it the command.
		lasting, end := context.WithCancel(context.WithoutCancel(ctx))
		defer end()
		defer context.AfterFunc(ctx, func() {
			if !errors.Is(context.Cause(ctx), interruption(syscall.SIGINT)) {
				end()
			}
		})()
		_, workspace, _ := in.runner(ctx)
		dir, _ := filepath.Rel(workspace, pathBase(workspace))
		status, err := run.Exec(lasting, in.rest, dir, ownStdio)
		if err != nil {
			return err
		}
		return exitStatus(status)
	}),
}

var waitCommand = command{
	name: "wait", arguments: "[N]",
	summary: "Wait for a run to end, and exit as it did",
	example: "agentspec wait 3",
	maxArgs: 1, failure: exitFailure,
	define: withRun(await),
}

func await(ctx context.Context, in invocation, r *runner.Runner, run *runner.Run) error {
	if err := run.Wait(ctx); err != nil {
		return err
	}
	conclude(ctx, in, r, run)
	if run.Info().Exit == nil {
		return fmt.Errorf("run %s lost its runner, so its status is not known", run.Info().Name)
	}
	return exitStatus(*run.Info().Exit)
}

var stopCommand = command{
	name: "stop", arguments: "[N]",
	summary: "End a run, and keep its changes",
	example: "agentspec stop 3",
	maxArgs: 1,
	define: withRun(func(ctx context.Context, in invocation, r *runner.Runner, run *runner.Run) error {
		err := run.Stop(ctx)
		if err == nil {
			conclude(ctx, in, r, run)
		}
		return err
	}),
}

var sshConfigCommand = command{
	name: "ssh-config", arguments: "[N]",
	summary: "Print a stanza with which ssh, scp and editors enter a run's sandbox",
	example: "agentspec ssh-config 3 >>~/.ssh/config",
	maxArgs: 1,
	define: func(flags *pflag.FlagSet) action {
		connect := flags.Bool("connect", false, "be the stanza's ProxyCommand")
		return withRun(func(ctx context.Context, in invocation, _ *runner.Runner, run *runner.Run) error {
			conn, err := run.DialSSH(ctx)
			if err != nil {
				return err
			}
			defer conn.Close()
			if !*connect {
				return printStanza(ctx, in, run.Info().Name)
			}
			context.AfterFunc(ctx, func() { conn.Close() })
			go func() { _, _ = io.Copy(conn, os.Stdin); conn.Close() }()
			_, _ = io.Copy(os.Stdout, conn)
			return nil
		})(flags)
	},
}

var notInHostName = regexp.MustCompile(`[^a-z0-9.-]+`)

func printStanza(ctx context.Context, in invocation, run string) error {
	self, selfErr := os.Executable()
	spec, err := in.specPath(ctx)
	if err := errors.Join(selfErr, err); err != nil {
		return err
	}
	spec = fsutil.RealPath(spec)
	proxy := []string{"env"}
	for _, name := range []string{"AGENTSPEC_HOME", "XDG_STATE_HOME", "HOME"} { // an editor may have other variables
		if value := os.Getenv(name); value != "" {
			proxy = append(proxy, name+"="+fsutil.RealPath(value))
		}
	}
	host := notInHostName.ReplaceAllString(strings.ToLower("agentspec-"+filepath.Base(filepath.Dir(spec))+"-"+run), "-")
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
`, host, strings.ReplaceAll(text.ShellLine(append(proxy, self, "ssh-config", "--connect", "-f", spec, run)), "%", "%%"))
	return nil
}

var pruneCommand = command{
	name: "prune", arguments: "[--all]",
	summary: "Drop finished runs, and images, snapshots and caches that have not been used lately",
	example: "agentspec prune --all",
	define: func(flags *pflag.FlagSet) action {
		all := flags.Bool("all", false, "in every workspace, drop all that is neither in use nor unapplied work")
		return func(ctx context.Context, in invocation) error {
			w, err := in.workspace(ctx)
			if err != nil && in.specFile == "" {
				w, err = project.OpenWorkspace(".", in.options())
			}
			if err != nil {
				return err
			}
			how := runner.DefaultPruning()
			how.Runs = true
			if *all {
				how = runner.Pruning{}
			}
			done, err := w.Runs().Prune(ctx, how)
			notifyf("dropped %s, %s, %s and %s", text.Count(done.Runs, "run"), text.Count(done.Images, "image"), text.Count(done.Snapshots, "snapshot"), text.Count(done.Caches, "cache"))
			mentionUnapplied(w.Runs())
			return err
		}
	},
}
