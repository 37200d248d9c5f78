package cli

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/text"
)

// printAnswer is  log --answer. A pipe gets the text as it is, and a terminal gets it escaped.
func printAnswer(ctx context.Context, in invocation, flags *pflag.FlagSet) error {
	for _, other := range []string{"json", "output", "setup", "service", "start", "container", "denied", "follow"} {
		if flags.Changed(other) {
			return usagef("ask for one at a time", "--answer cannot go with --%s", other)
		}
	}
	_, run, err := in.findRun(ctx)
	if err != nil {
		return err
	}
	answer, err := run.Answer()
	if err != nil {
		return err
	}
	if answer == "" {
		return advice.Errorf("an agent answers at the end of a turn; wait for that with  agentspec wait --for idle",
			"run %s has no answer", run.Info().Name)
	}
	lines := strings.Split(strings.TrimSuffix(answer, "\n"), "\n")
	if isTerminal(os.Stdout) {
		for i, line := range lines {
			lines[i] = text.Escape(line)
		}
	}
	_, err = fmt.Println(strings.Join(lines, "\n"))
	return err
}
