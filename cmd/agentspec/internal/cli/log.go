package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/cmd/agentspec/internal/wording"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/runner/audit"
)

var logCommand = command{
	name:      "log",
	arguments: "[N] [--denied] [--json|--output|--answer|--setup|--service NAME|--start NAME|--container NAME] [--follow]",
	summary:   "Show a run's network requests and denials, or its output",
	example:   "agentspec log --follow",
	maxArgs:   1,
	onRuns:    true,
	define: func(flags *pflag.FlagSet) action {
		asJSON := flags.Bool("json", false, "print JSON Lines")
		onlyDenied := flags.Bool("denied", false, "show only the requests that were denied or held")
		output := flags.Bool("output", false, "print what a run that was started with -d has printed")
		answer := flags.Bool("answer", false, "print what the agent said at the end of its latest turn")
		service := flags.String("service", "", "print what the service `NAME` has printed")
		process := flags.String("start", "", "print what the process `NAME` of the spec's start has printed")
		container := flags.String("container", "", "print what the latest container called `NAME` has printed")
		setup := flags.Bool("setup", false, "print what setup has printed, if this run built its image")
		follow := flags.Bool("follow", false, "go on until the run ends")
		return func(ctx context.Context, in invocation) error {
			if *answer {
				return printAnswer(ctx, in, flags)
			}
			if *service != "" && *asJSON {
				return usagef("log --json has the requests of every service", "--service prints plain output, so it cannot go with --json")
			}
			if *process != "" && (*asJSON || *output || *service != "") {
				return usagef("ask for one at a time", "--start cannot go with --json, --output or --service")
			}
			if *setup && (*asJSON || *output || *service != "" || *process != "") {
				return usagef("ask for one at a time", "--setup cannot go with --json, --output, --service or --start")
			}
			if *container != "" && (*asJSON || *output || *setup || *service != "" || *process != "") {
				return usagef("ask for one at a time", "--container cannot go with --json, --output, --setup, --service or --start")
			}
			if *onlyDenied && (*output || *setup || *service != "" || *process != "" || *container != "") {
				return usagef("ask for one at a time", "--denied is for requests, so it goes only with --json and --follow")
			}
			r, run, err := in.findRun(ctx)
			if err != nil {
				return err
			}
			if *service != "" {
				configureClipboard(ctx, r)
				return run.ServiceOutput(ctx, *service, os.Stdout, *follow)
			}
			if *container != "" {
				configureClipboard(ctx, r)
				return run.ContainerOutput(ctx, *container, os.Stdout, *follow)
			}
			if *setup {
				configureClipboard(ctx, r)
				return run.SetupOutput(ctx, os.Stdout, *follow)
			}
			if *process != "" {
				configureClipboard(ctx, r)
				return run.ProcessOutput(ctx, *process, os.Stdout, *follow)
			}
			if *output {
				configureClipboard(ctx, r)
				return run.Output(ctx, os.Stdout, *follow)
			}
			empty := true
			err = run.Log(ctx, *follow, func(e audit.Entry) error {
				if *onlyDenied && e.Verdict != audit.Deny {
					return nil
				}
				empty = false
				line := text.Escape(wording.Entry(e) + remedy(run, e))
				if *asJSON {
					data, _ := json.Marshal(e)
					line = text.EscapeJSON(string(data))
				}
				_, err := fmt.Println(line)
				return err
			})
			switch {
			case !empty || err != nil || *asJSON:
			case *onlyDenied:
				notify("that run has been denied nothing")
			default:
				notify("that run has made no request")
			}
			return err
		}
	},
}

// remedy returns the end of an entry's line, which says how to allow what was denied.
func remedy(run *runner.Run, e audit.Entry) (words string) {
	if run.Allows(e) {
		return "  allowed since"
	}
	if e.Fix != "" {
		words = "  to allow it: " + e.Fix
	}
	if e.Grant != "" {
		words += "  for this run: " + allowRunCommand(run, e)
	}
	return words
}

func allowRunCommand(run *runner.Run, e audit.Entry) string {
	return fmt.Sprintf("agentspec allow --run %s %s", run.Info().Name, text.Shell(e.Grant))
}

// summarizeNetwork ends a run with the hosts that it reached and what it was denied.
func summarizeNetwork(ctx context.Context, run *runner.Run) {
	const shown, maxDistinct = 5, 10_000
	sent := map[string]int64{}
	var total int64
	var denied, failed []audit.Entry
	seen := map[string]bool{}
	lifted := map[string]bool{}           // the hosts of denials that have been allowed since
	unswapped := map[string]audit.Entry{} // by secret
	pushed := map[string]bool{}           // repositories
	err := run.Log(ctx, false, func(e audit.Entry) error {
		if e.Open || e.Method == audit.Container {
			return nil
		}
		total += e.Sent
		if repository, ok := pushedTo(e); ok && len(pushed) < maxDistinct {
			pushed[repository] = true
		}
		for _, name := range e.Unswapped {
			unswapped[name] = e
		}
		if e.Received > 0 || e.Verdict == audit.Allow && e.Reason == "" {
			sent[e.Host] += e.Sent
		}
		key := e.Host + "\x00" + e.Fix + "\x00" + e.Rule
		switch {
		case e.Reason == "" || seen[key] || len(seen) == maxDistinct:
		case e.Verdict != audit.Deny:
			failed = append(failed, e)
			seen[key] = true
		case run.Allows(e):
			lifted[e.Host] = true
		case e.Grant != "" && run.TookBack(egress.Pattern(e.Host)): // The user has answered that.
		default:
			denied = append(denied, e)
			seen[key] = true
		}
		return nil
	})
	if err != nil {
		report(err)
	}
	if len(sent) > 0 {
		// The hosts that were sent the most bytes come first.
		hosts := slices.Sorted(maps.Keys(sent))
		slices.SortStableFunc(hosts, func(a, b string) int { return int(sent[b] - sent[a]) })
		notifyf("reached %s; sent %s", text.Some(hosts), text.Size(total))
	}
	if len(pushed) > 0 {
		notifyf("sent a push to %s, which diff and apply do not show", text.Some(slices.Sorted(maps.Keys(pushed))))
	}
	for _, name := range slices.Sorted(maps.Keys(unswapped)) {
		notifyf("%s had the placeholder of %s in its URL or body; a secret is swapped in only in a header", wording.Request(unswapped[name]), name)
	}
	for _, e := range failed[:min(len(failed), shown)] {
		notifyf("could not complete %s: %s", wording.Request(e), e.Reason)
	}
	if len(lifted) > 0 {
		notifyf("denied requests to %s, which you have allowed since", text.Some(slices.Sorted(maps.Keys(lifted))))
	}
	for _, e := range denied[:min(len(denied), shown)] {
		summarizeDenial(run, e)
	}
	if len(failed) > shown {
		notifyf("there is more in  agentspec log %s", run.Info().Name)
	} else if len(denied) > shown {
		notifyf("there is more in  agentspec log %s --denied", run.Info().Name)
	}
}

// pushedTo returns the repository, if an entry is a push that its server answered. A push with no refs gets an empty answer.
func pushedTo(e audit.Entry) (repository string, ok bool) {
	path, isPush := strings.CutSuffix(e.Path, "/git-receive-pack")
	if !isPush || e.Verdict != audit.Allow || e.Status != http.StatusOK || e.Received == 0 {
		return "", false
	}
	return e.Host + strings.TrimSuffix(path, ".git"), true
}

// summarizeDenial prints a denial, and the ways to allow it.
func summarizeDenial(run *runner.Run, e audit.Entry) {
	notifyf("denied %s: %s", wording.Request(e), e.Reason)
	if e.Fix != "" {
		labelled("to allow it", e.Fix)
	}
	if e.Grant == "" {
		if e.Command != "" {
			labelled("or type", e.Command)
		}
		return
	}
	grant := text.Shell(e.Grant)
	const forYou = "  with --me for you alone"
	switch {
	case e.Command != "" && e.Rule != "default": // The spec has the host on other ports, so it cannot take the URL alone.
		labelled("or type", e.Command+forYou)
	case e.Command != "" || strings.Contains(e.Grant, "://"): // allow does not lift a spec's limit on requests.
		labelled("or type", "agentspec allow "+grant+forYou)
	}
	if !run.Info().Temporary {
		labelled("for this run", allowRunCommand(run, e))
	}
	labelled("for a new run", "agentspec run --allow "+grant)
}
