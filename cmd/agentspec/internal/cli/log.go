package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/runner"
	"github.com/agentspec/agentspec/runner/audit"
)

var logCommand = command{
	name:      "log",
	arguments: "[N] [--json|--output|--setup|--service NAME|--start NAME|--container NAME] [--follow]",
	summary:   "Show what a run tried to reach, and what was decided",
	example:   "agentspec log --follow",
	maxArgs:   1,
	onRuns:    true,
	define: func(flags *pflag.FlagSet) action {
		asJSON := flags.Bool("json", false, "print JSON Lines")
		output := flags.Bool("output", false, "print what a run that was started with -d has printed")
		service := flags.String("service", "", "print what the service `NAME` has printed")
		process := flags.String("start", "", "print what the process `NAME` of the spec's start has printed")
		container := flags.String("container", "", "print what the latest container called `NAME` has printed")
		setup := flags.Bool("setup", false, "print what setup has printed, if this run built its image")
		follow := flags.Bool("follow", false, "go on until the run ends")
		return func(ctx context.Context, in invocation) error {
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
				empty = false
				line := text.Escape(logLine(e))
				if *asJSON {
					data, _ := json.Marshal(e)
					line = text.EscapeJSON(string(data))
				}
				_, err := fmt.Println(line)
				return err
			})
			if empty && err == nil && !*asJSON {
				notify("that run has made no request")
			}
			return err
		}
	},
}

func request(e audit.Entry) string {
	words := e.Method + " " + e.Host
	if e.Method == audit.Pull && e.Port == egress.HTTPSPort { // An image is spelled as in a spec.
		words += e.Path
	} else if e.Port != 0 {
		words += fmt.Sprintf(":%d%s", e.Port, e.Path)
	}
	if e.Service != "" {
		words += " from service " + e.Service
	}
	if e.Container != "" {
		words += " from container " + e.Container
	}
	return words
}

func logLine(e audit.Entry) string {
	if e.Method == audit.Container {
		return containerLine(e)
	}
	words := []string{e.Time.Local().Format("15:04:05"), fmt.Sprintf("%-5s", e.Verdict), request(e)}
	if e.Status != 0 && e.Verdict == audit.Allow {
		words = append(words, fmt.Sprint(e.Status))
	}
	if e.Open {
		words = append(words, "still open")
	} else if e.Sent+e.Received > 0 {
		words = append(words, fmt.Sprintf("sent %s, received %s", text.Size(e.Sent), text.Size(e.Received)))
	}
	if len(e.Secrets) > 0 {
		words = append(words, "with "+text.Join(e.Secrets, "and"))
	}
	if len(e.Unswapped) > 0 {
		words = append(words, "with only the placeholder of "+text.Join(e.Unswapped, "and")+" in its URL or body")
	}
	if e.Reason != "" {
		words = append(words, e.Reason)
	}
	words = append(words, "("+e.Rule+")")
	if e.Fix != "" {
		words = append(words, "to allow it: "+e.Fix)
	}
	return strings.Join(words, "  ")
}

// summarizeNetwork ends a run with the hosts that it reached and what it was denied.
func summarizeNetwork(ctx context.Context, run *runner.Run) {
	const shown, maxDistinct = 5, 10_000
	sent := map[string]int64{}
	var total int64
	var denied, failed []audit.Entry
	seen := map[string]bool{}
	unswapped := map[string]audit.Entry{} // by secret
	err := run.Log(ctx, false, func(e audit.Entry) error {
		if e.Open || e.Method == audit.Container {
			return nil
		}
		total += e.Sent
		for _, name := range e.Unswapped {
			unswapped[name] = e
		}
		if e.Received > 0 || e.Verdict == audit.Allow && e.Reason == "" {
			sent[e.Host] += e.Sent
		}
		if key := e.Host + "\x00" + e.Fix + "\x00" + e.Rule; e.Reason != "" && !seen[key] && len(seen) < maxDistinct {
			seen[key] = true
			if e.Verdict == audit.Deny {
				denied = append(denied, e)
			} else {
				failed = append(failed, e)
			}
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
	for _, name := range slices.Sorted(maps.Keys(unswapped)) {
		notifyf("%s had the placeholder of %s in its URL or body; a secret is swapped in only in a header", request(unswapped[name]), name)
	}
	for _, e := range failed[:min(len(failed), shown)] {
		notifyf("could not complete %s: %s", request(e), e.Reason)
	}
	for _, e := range denied[:min(len(denied), shown)] {
		notifyf("denied %s: %s", request(e), e.Reason)
		if e.Fix != "" {
			labelled("to allow it", e.Fix)
		}
		if e.Command != "" {
			labelled("or type", e.Command)
		}
		if host, ok := strings.CutPrefix(e.Command, "agentspec allow "); ok {
			labelled("for one run", "agentspec run --allow "+host)
		}
	}
	if len(denied) > shown || len(failed) > shown {
		notifyf("there is more in  agentspec log %s", run.Info().Name)
	}
}
