package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/targets"
)

// completeVerb is what the shells' scripts call, with the words up to the cursor.
// It prints a candidate and its description on each line, or exits with wantsFiles.
const (
	completeVerb = "__complete"
	wantsFiles   = exitStatus(3)
)

var completionScripts = map[string]string{
	"bash": `_agentspec() {
	local line reply
	COMPREPLY=()
	reply=$("${COMP_WORDS[0]/#\~/$HOME}" __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null) || return 0
	compopt +o default 2>/dev/null
	while IFS= read -r line; do
		if [ -n "$line" ]; then COMPREPLY+=("${line%%$'\t'*}"); fi
	done <<<"$reply"
}
complete -o default -F _agentspec agentspec
`,
	"zsh": `#compdef agentspec
_agentspec() {
	local reply
	local -a found
	if ! reply=$(${~words[1]} __complete "${(@Q)words[2,CURRENT]}" 2>/dev/null); then
		compset -P '--*='
		_files
		return
	fi
	found=(${${(f)reply}/$'\t'/:})
	_describe agentspec found
}
if [[ $funcstack[1] == _agentspec ]]; then _agentspec "$@"; else compdef _agentspec agentspec; fi
`,
	"fish": `function __agentspec_complete
	set -l words (commandline -opc)
	set -l word (commandline -ct)
	$words[1] __complete $words[2..-1] "$word" 2>/dev/null
	or __fish_complete_path "$word"
end
complete -c agentspec -f -a '(__agentspec_complete)'
`,
}

var completionCommand = command{
	name:      "completion",
	arguments: "bash|zsh|fish",
	summary:   "Print the script with which a shell completes commands, flags and run names",
	example:   "source <(agentspec completion bash)",
	maxArgs:   1,
	define: func(*pflag.FlagSet) action {
		return func(_ context.Context, in invocation) error {
			script, ok := completionScripts[in.argument()]
			if !ok {
				return usagef("for example:  agentspec completion zsh", "completion needs a shell: bash, zsh or fish")
			}
			_, err := fmt.Print(script)
			return err
		}
	},
}

type candidate struct{ word, about string }

func plainCandidates(words ...string) []candidate {
	list := make([]candidate, len(words))
	for i, word := range words {
		list[i].word = word
	}
	return list
}

// complete prints what could take the place of the last of words. It reads no spec and changes nothing.
func complete(ctx context.Context, words []string) error {
	if len(words) == 0 {
		words = []string{""}
	}
	words, typed := joinPoints(words)
	// Bash makes three words of --flag=value, and completes the last alone.
	before := slices.DeleteFunc(slices.Clone(words[:len(words)-1]), func(w string) bool { return w == "=" })
	word := words[len(words)-1]
	prefix := ""
	if flag, value, ok := strings.Cut(word, "="); word == "=" {
		word = ""
	} else if ok && strings.HasPrefix(flag, "--") {
		before = append(before, flag)
		word = value
		prefix = flag + "="
	}
	found, files := candidates(ctx, before, word)
	if files {
		return wantsFiles
	}
	for _, c := range found {
		if strings.HasPrefix(c.word, word) {
			fmt.Println(strings.TrimSuffix(prefix+strings.TrimPrefix(c.word, typed)+"\t"+c.about, "\t"))
		}
	}
	return nil
}

// joinPoints undoes how bash may split N@K into three words. Bash then replaces the last word from the "@" on,
// so the second result is the name that the candidates must go without.
func joinPoints(words []string) (joined []string, name string) {
	for i, word := range words {
		last := len(joined) - 1
		if last < 0 || word != "@" && words[i-1] != "@" || word == "" || strings.HasPrefix(word, "-") {
			joined = append(joined, word)
			name = ""
			continue
		}
		name, _, _ = strings.Cut(joined[last], "@")
		joined[last] += word
	}
	return joined, name
}

func candidates(ctx context.Context, before []string, word string) (found []candidate, files bool) {
	if len(before) > 0 && (before[0] == "-f" || before[0] == "--file") {
		switch len(before) {
		case 1:
			return nil, true
		case 2:
			before = nil
		default:
			before = slices.Concat(before[2:3], before[:2], before[3:])
		}
	}
	if len(before) == 0 || len(before) == 1 && before[0] == "help" {
		for _, cmd := range commands {
			found = append(found, candidate{cmd.name, cmd.summary})
		}
		return append(found, candidate{"help", "Show a command's flags and an example"}), false
	}
	i := slices.IndexFunc(commands, func(cmd command) bool { return cmd.name == before[0] })
	if i < 0 || slices.Contains(before, "--") {
		return nil, i >= 0
	}
	var in invocation
	cmd := commands[i]
	flags, _ := cmd.flags(&in)
	missing, _ := errors.AsType[*pflag.ValueRequiredError](flags.Parse(before[1:]))
	switch {
	case missing != nil && missing.GetFlag().Name == "name": // a new run's name cannot be completed
	case missing != nil && strings.HasPrefix(missing.GetFlag().Value.Type(), "int"): // its N is a number, and no run
	case missing != nil && missing.GetFlag().Name == "resume":
		found = in.runCandidates(ctx)
		found = append(found, in.batchCandidates(ctx)...)
	case missing != nil && missing.GetFlag().Name == "service":
		return in.serviceCandidates(ctx, flags.Arg(0)), false
	case missing != nil && missing.GetFlag().Name == "start":
		return in.processCandidates(ctx, flags.Arg(0)), false
	case missing != nil && missing.GetFlag().Name == "container":
		return in.containerCandidates(ctx, flags.Arg(0)), false
	case missing != nil:
		kind, _ := pflag.UnquoteUsage(missing.GetFlag())
		flagWithChoices := regexp.MustCompile(`--` + missing.GetFlag().Name + ` (\w+(\|\w+)+)`)
		if choices := flagWithChoices.FindStringSubmatch(cmd.arguments); choices != nil {
			kind = choices[1]
		}
		return in.values(ctx, kind, word)
	case strings.HasPrefix(word, "-"):
		flags.VisitAll(func(f *pflag.Flag) {
			if _, about := pflag.UnquoteUsage(f); !f.Hidden {
				found = append(found, candidate{"--" + f.Name, about})
			}
		})
	case cmd.name == "suggest":
		found = in.runCandidates(ctx)
		found = append(found, in.batchCandidates(ctx)...)
		found = slices.DeleteFunc(found, func(c candidate) bool { return slices.Contains(flags.Args(), c.word) })
	case flags.NArg() < cmd.maxArgs:
		return in.values(ctx, strings.Trim(firstArgument.FindStringSubmatch(cmd.arguments)[1], "[]."), word)
	}
	return found, false
}

// firstArgument matches the first argument in a command's usage, after any flags.
var firstArgument = regexp.MustCompile(`^(?:\[-\S[^]]*\]\S* )*(\S*)`)

// values lists the candidates for a kind of value that a usage names, such as N for a run.
func (in invocation) values(ctx context.Context, kind, word string) (found []candidate, files bool) {
	if strings.HasPrefix(kind, "N[@K") {
		if name, _, ok := strings.Cut(word, "@"); ok {
			return in.checkpointCandidates(ctx, name), false
		}
		kind = "N"
	}
	switch kind {
	case "N":
		found = in.runCandidates(ctx)
	case "BATCH":
		found = in.batchCandidates(ctx)
	case "HOST[:PORT]|URL|PRESET": // Denied hosts and paths are not offered: a sandbox chose them, and bash would not quote them.
		found = plainCandidates(presetNames()...)
	case "T":
		for _, t := range targets.All() {
			found = append(found, candidate{word: string(t.Name)})
		}
	case "A", "AGENT":
		config, _ := compiler.LoadConfig(ctx, "") // a broken config.cue still leaves the presets
		found = plainCandidates(config.Agents()...)
	case "IMAGE":
		found = plainCandidates("host")
	case "FILE", "DIR", "PATH", "SRC:DST[:MODE]":
		files = true
	default:
		if strings.Contains(kind, "|") {
			found = plainCandidates(strings.Split(kind, "|")...)
		}
	}
	return found, files
}

func (in invocation) runCandidates(ctx context.Context) (found []candidate) {
	r, _, err := in.runner(ctx)
	if err != nil {
		return nil
	}
	runs, _ := r.List()
	for _, run := range runs {
		found = append(found, candidate{run.Info().Name, fmt.Sprintf("%s, on %s", run.Info().State, run.Info().Target)})
	}
	return found
}

func (in invocation) batchCandidates(ctx context.Context) (found []candidate) {
	w, err := in.workspace(ctx)
	if err != nil {
		return nil
	}
	for _, b := range w.Batches() {
		found = append(found, candidate{b.Name(), "a batch"})
	}
	return found
}
