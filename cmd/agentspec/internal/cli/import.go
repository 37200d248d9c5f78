package cli

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentspec/agentspec/compiler/draft"
	"github.com/agentspec/agentspec/project"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
)

var importCommand = command{
	name:      "import",
	arguments: "FILE... [--service NAME] [--out FILE]",
	summary:   "Write a spec from a devcontainer.json or from Compose files",
	example:   "agentspec import .devcontainer/devcontainer.json --out agent.cue",
	maxArgs:   64,
	define: func(flags *pflag.FlagSet) action {
		importing := project.Importing{Dir: "."}
		flags.StringVar(&importing.Service, "service", "", "the Compose service to work in, by `NAME` (default: the obvious one)")
		flags.StringArrayVar(&importing.Profiles, "profile", nil, "use the services of this Compose `PROFILE` too")
		pairs := flags.StringArray("var", nil, varUsage)
		flags.StringVarP(&importing.Out, "out", "o", "", "write the spec to this new `FILE` (default: standard output)")
		return func(ctx context.Context, in invocation) (err error) {
			importing.Variables, err = parseVars(*pairs)
			if err != nil {
				return err
			}
			return importSpec(ctx, in, importing)
		}
	},
}

const varUsage = "give a variable of the dev container or Compose files a value, as `NAME=VALUE`; it is written to the spec"

// parseVars reads the arguments of --var.
func parseVars(pairs []string) (map[string]string, error) {
	variables := map[string]string{}
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return nil, usagef("for example:  --var TAG=17", "--var takes NAME=VALUE, and not %q", pair)
		}
		variables[name] = value
	}
	return variables, nil
}

func importSpec(ctx context.Context, in invocation, importing project.Importing) error {
	if err := checkImportArguments(in); err != nil {
		return err
	}
	importing.Files = in.args
	if importing.Out == "-" {
		importing.Out = ""
	}
	spec, err := project.Import(ctx, importing, in.options())
	if err != nil {
		return err
	}
	if importing.Out == "" {
		if _, err := os.Stdout.Write(spec.Text); err != nil {
			return err
		}
	}
	showNotes(spec)
	if spec.Dir != fsutil.RealPath(filepath.Dir(importing.Out)) { // which is the current directory if there is no file
		notifyf("the spec's paths are relative to %s, so keep it there", relative(spec.Dir))
	}
	return nil
}

func checkImportArguments(in invocation) error {
	const usage = "usage:  agentspec import FILE... [--service NAME] [--out FILE]"
	if in.specFile != "" {
		return usagef(usage, "import takes its files as arguments, not with -f")
	}
	if len(in.args) > 0 {
		return nil
	}
	if found := draft.Importable("."); len(found) > 0 {
		return usagef("try  agentspec import "+text.Shell(found[0]), "import needs a file")
	}
	return usagef(usage, "import needs a file")
}

func showNotes(spec draft.Draft) {
	if len(spec.Notes) > 0 {
		notify("warning: not carried over:")
	}
	for _, lines := range spec.Notes {
		details(len(lines), lines...)
	}
}
