package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/draft"
	"github.com/agentspec/agentspec/internal/importer"
)

var importCommand = command{
	name: "import", arguments: "FILE... [--service NAME] [--out FILE]",
	summary: "Write a spec from a devcontainer.json or from Compose files",
	example: "agentspec import .devcontainer/devcontainer.json --out agent.cue",
	maxArgs: 64,
	define: func(flags *pflag.FlagSet) action {
		var o importer.Options
		flags.StringVar(&o.Service, "service", "", "the Compose service to work in, by `NAME` (default: the obvious one)")
		flags.StringArrayVar(&o.Profiles, "profile", nil, "choose among the services of this Compose `PROFILE` too")
		out := flags.StringP("out", "o", "", "write the spec to this new `FILE` (default: standard output)")
		return func(ctx context.Context, in invocation) error {
			var err error
			o.Home = realHome()
			if o.Files, err = importable(in); err != nil {
				return err
			}
			if o.SpecDir, err = specDir(ctx, *out, o.Files[0]); err != nil {
				return err
			}
			spec, err := importer.Import(ctx, o)
			if err != nil {
				return err
			}
			if *out == "" || *out == "-" {
				_, err = os.Stdout.Write(spec.Bytes())
			} else {
				err = createSpec(*out, spec.Bytes())
			}
			if err != nil {
				return err
			}
			showNotes(spec.Notes)
			here := fsutil.RealPath(".")
			if spec.Dir != cmp.Or(o.SpecDir, here) {
				notifyf("the spec's paths are relative to %s, so keep it there", relative(spec.Dir))
			}
			return nil
		}
	},
}

// importable returns the files that the user named. A directory stands for the likeliest file in it.
func importable(in invocation) ([]string, error) {
	const usage = "usage:  agentspec import FILE... [--service NAME] [--out FILE]"
	if in.specFile != "" {
		return nil, usagef(usage, "import takes its files as arguments, not with -f")
	}
	if len(in.args) == 0 {
		if found := importer.Find("."); len(found) > 0 {
			return nil, usagef("try  agentspec import "+text.Shell(found[0]), "import needs a file")
		}
		return nil, usagef(usage, "import needs a file")
	}
	if info, err := os.Stat(in.args[0]); err != nil || !info.IsDir() {
		return in.args, nil
	}
	found := importer.Find(in.args[0])
	if len(found) == 0 {
		return nil, advice.Errorf("name the file, or start afresh with  agentspec init", "%s has no devcontainer.json and no Compose file", in.args[0])
	}
	return append(found[:1], in.args[1:]...), nil
}

// specDir returns where the spec will be: beside out, or else here if this is the file's repository. It is "" if nothing tells.
func specDir(ctx context.Context, out, file string) (string, error) {
	if out != "" && out != "-" {
		return fsutil.RealPath(filepath.Dir(out)), nil
	}
	here := fsutil.RealPath(".")
	repo, err := git.Discover(ctx, fsutil.RealPath(filepath.Dir(file)))
	if err != nil || repo.Top == "" || !fsutil.Within(here, repo.Top) {
		return "", err
	}
	return here, nil
}

func realHome() string {
	if home, err := os.UserHomeDir(); err == nil {
		return fsutil.RealPath(home)
	}
	return ""
}

// createSpec writes a spec, but never over anything.
func createSpec(path string, data []byte) error {
	err := fsutil.Create(path, bytes.NewReader(data), 0o644)
	if errors.Is(err, fs.ErrExist) {
		return specExists(path)
	} else if err == nil {
		notifyf("wrote %s", path)
	}
	return advice.Wrap(err, "name a file in a directory that you can write to")
}

func specExists(path string) error {
	return advice.Errorf("edit it, or remove it to start again", "%s exists already", path)
}

func showNotes(notes []draft.Note) {
	if len(notes) > 0 {
		notify("warning: not carried over:")
	}
	for _, n := range notes {
		lines := n.Lines()
		details(len(lines), lines...)
	}
}
