package cli

import (
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/project"

	"github.com/spf13/pflag"
)

// agentFlags are the flags of run that concern the agent.
type agentFlags struct {
	agent, prompt string
	promptFile    string
	flags         *pflag.FlagSet
}

// maxPromptFile has room for the longest prompt in UTF-16.
const maxPromptFile = 256 << 10

const agentUsage = "take agent `A` in place of the spec's agent or command"

func (f *agentFlags) define(flags *pflag.FlagSet) {
	f.flags = flags
	flags.StringVar(&f.agent, "agent", "", agentUsage)
	flags.StringVarP(&f.prompt, "prompt", "p", "", "have the agent do what `TEXT` says, and exit")
	flags.StringVar(&f.promptFile, "prompt-file", "", "take the prompt from `FILE`; - is standard input")
}

// readPromptFile sets the prompt from --prompt-file, if that is given.
func (f *agentFlags) readPromptFile() error {
	if !f.flags.Changed("prompt-file") {
		return nil
	}
	if f.flags.Changed("prompt") {
		return usagef("leave out one", "--prompt-file and --prompt both say what to do")
	}
	data, err := readInput("--prompt-file", f.promptFile, maxPromptFile)
	if err != nil {
		return err
	}
	f.prompt = strings.TrimSpace(string(fsutil.DecodeText(data)))
	switch {
	case !utf8.ValidString(f.prompt) || strings.ContainsRune(f.prompt, 0):
		return usagef("save the file as UTF-8", "--prompt-file %s is not text", f.promptFile)
	case f.prompt == "":
		return usagef("say in it what the agent is to do", "--prompt-file %s is empty", f.promptFile)
	}
	return nil
}

// split reads the words after "--". They are arguments for the agent if they start with a flag, and otherwise a command.
func (f *agentFlags) split(rest []string) (command, agentArgs []string, err error) {
	switch {
	case f.flags.Changed("prompt") && strings.TrimSpace(f.prompt) == "":
		return nil, nil, usagef("say what the agent is to do, or leave out --prompt", "the prompt is empty")
	case len(f.prompt) > project.MaxPrompt:
		return nil, nil, usagef("put the text in a file of the workspace, and name that",
			"the prompt is longer than %d KiB", project.MaxPrompt>>10)
	case len(rest) > 0 && strings.HasPrefix(rest[0], "-"):
		return nil, rest, nil
	case len(rest) > 0 && f.prompt != "":
		return nil, nil, usagef("leave out one; after --, the agent's own arguments start with a flag",
			"--prompt is for the agent, and %q would run in its place", rest[0])
	}
	return rest, nil, nil
}

// asUsageError turns an error about a request that does not suit the spec into a mistake in the command line.
func asUsageError(err error) error {
	switch {
	case errors.Is(err, project.ErrNoAgent):
		return usagef(`add  agent: "claude"  to it, or name one with --agent`, "--prompt needs an agent, and the spec has none")
	case errors.Is(err, project.ErrNoPrompt):
		return usagef("add --prompt or --prompts", "%w", project.ErrNoPrompt)
	case errors.Is(err, project.ErrNotHeadless):
		return usageError{err}
	}
	return err
}
