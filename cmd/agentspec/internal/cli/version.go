package cli

import (
	"context"
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"

	"github.com/agentspec/agentspec/project"
	"github.com/agentspec/agentspec/schema"

	"github.com/spf13/pflag"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/text"
)

// A provenance is what Go recorded in a program when it was built.
type provenance struct {
	Version  string `json:"version"`
	Commit   string `json:"commit,omitempty"`
	Modified bool   `json:"modified"`
	Go       string `json:"go"`
}

type guestProvenance struct {
	Path string `json:"path"`
	provenance
}

func provenanceOf(info *debug.BuildInfo) provenance {
	p := provenance{Version: "unknown"} // as when the source was not in a git repository
	if info == nil {
		return p
	}
	p.Go = info.GoVersion
	if info.Main.Version != "" && info.Main.Version != "(devel)" {
		p.Version = info.Main.Version
	}
	for _, s := range info.Settings {
		switch s.Key {
		case "vcs.revision":
			p.Commit = s.Value
		case "vcs.modified":
			p.Modified = s.Value == "true"
		}
	}
	return p
}

func ownProvenance() provenance {
	info, _ := debug.ReadBuildInfo()
	return provenanceOf(info)
}

// guests returns the guest program that a run would use, and the guests for other platforms beside it.
func guests() []guestProvenance {
	self, _ := os.Executable()
	paths, _ := filepath.Glob(filepath.Join(filepath.Dir(fsutil.RealPath(self)), "agentspec-guest-*"))
	found := []guestProvenance{}
	for _, path := range append([]string{project.Guest()}, paths...) {
		if info, err := buildinfo.ReadFile(path); err == nil {
			found = append(found, guestProvenance{path, provenanceOf(info)})
		}
	}
	return found
}

var versionCommand = command{
	name:      "version",
	arguments: "[--json]",
	summary:   "Print the version, and the commit that it was built from",
	example:   "agentspec version --json",
	define: func(flags *pflag.FlagSet) action {
		asJSON := flags.Bool("json", false, "print JSON, with each guest that is installed")
		return func(context.Context, invocation) error { return printVersion(*asJSON) }
	},
}

func printVersion(asJSON bool) error {
	own := ownProvenance()
	platform := runtime.GOOS + "/" + runtime.GOARCH
	found := guests()
	if asJSON {
		return printJSON(struct {
			provenance
			Release  string            `json:"release"`
			Platform string            `json:"platform"`
			Guests   []guestProvenance `json:"guests"`
		}{own, schema.Version(), platform, found})
	}
	fmt.Printf("agentspec %s (%s, %s)\n", text.Escape(own.Version), own.Go, platform)
	if own.Modified {
		fmt.Println("commit", own.Commit, "with uncommitted changes")
	} else if own.Commit != "" {
		fmt.Println("commit", own.Commit)
	}
	fmt.Println("reads specs with a minVersion up to", schema.Version())
	if len(found) == 0 {
		notify("warning: no agentspec-guest is installed, so nothing can be run")
	}
	for _, guest := range found {
		if guest.Version != own.Version {
			notifyf("warning: %s is of another version, %s", guest.Path, guest.Version)
		}
	}
	return nil
}
