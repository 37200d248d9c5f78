package spec

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/moby/patternmatcher"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/host/exposure"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

// servicePlaces checks all that is put at a path of a service, and gives it its data and files.
func (c *checker) servicePlaces(s *plan.Service, in serviceFields, workspace plan.Workspace) {
	for _, m := range s.Mounts {
		if m.Mode == plan.Copy {
			c.report(c.src.AtValue(m.Field.Key("mode"), "a service's changes do not come back, so its mount cannot be a copy",
				`use "ro", or  files  for a part of the workspace`))
		}
	}
	if len(in.Data) > maxCaches || len(in.Files) > maxMounts {
		message := fmt.Sprintf("service %s has more than %d directories of data or %d files", s.Name, maxCaches, maxMounts)
		c.report(c.src.AtLabel(s.Field, message, "name a directory that holds several of them"))
		return
	}
	c.serviceData(s, in.Data)
	for _, written := range slices.Sorted(maps.Keys(in.Files)) {
		c.serviceFile(s, written, in.Files[written], workspace)
	}
}

func (c *checker) serviceData(s *plan.Service, dirs []string) {
	for i, written := range dirs {
		dir := path.Clean(written)
		problem := badServicePath(s, dir)
		if slices.ContainsFunc(s.Data, func(other string) bool { return fsutil.Overlap(dir, other) }) {
			problem = "it overlaps other data"
		}
		if problem != "" {
			c.report(c.src.AtValue(s.Field.Key("data").Index(i), fmt.Sprintf("cannot keep data at %q: %s", written, problem),
				`choose another path, such as "/data"`))
		}
		s.Data = append(s.Data, dir)
	}
	slices.Sort(s.Data)
}

func (c *checker) serviceFile(s *plan.Service, written, source string, workspace plan.Workspace) {
	f := s.Field.Key("files").Key(written)
	at := path.Clean(written)
	problem := badServicePath(s, at)
	if slices.ContainsFunc(s.Data, func(dir string) bool { return fsutil.Within(dir, at) }) {
		problem = "data is kept there"
	}
	if slices.ContainsFunc(s.Mounts, func(m plan.Mount) bool { return fsutil.Within(m.Path, at) }) {
		problem = "a mount is there"
	}
	if _, taken := s.Files[at]; taken {
		problem = "other files are there"
	}
	if problem != "" {
		c.report(c.src.AtLabel(f, fmt.Sprintf("cannot put files at %q: %s", written, problem), `choose another path, such as "/config"`))
	}
	c.filesSource(f, source, workspace)
	if s.Files == nil {
		s.Files = map[string]string{}
	}
	s.Files[at] = path.Clean(source)
}

// filesSource checks that the sandbox's copy of the workspace can have a path.
func (c *checker) filesSource(f diag.Field, source string, workspace plan.Workspace) {
	switch {
	case source == "" || !c.withinRoot(source) || strings.HasPrefix(source, "~") || strings.ContainsFunc(source, unicode.IsControl):
		c.report(c.src.AtValue(f, fmt.Sprintf("%q is not a path inside the workspace", source),
			`give one such as "db/init"; a file of the host needs  mounts`))
	case exposure.InGitDir("/" + source):
		c.report(c.src.AtValue(f, fmt.Sprintf("%q is git's own, and not a file of the workspace", source), "name another"))
	case excluded(path.Clean(source), workspace.Exclude):
		d := c.src.AtValue(f, fmt.Sprintf("%q is kept out of the workspace's copy, from which a service gets its files", source),
			"take it out of  workspace.exclude  or give the service a mount")
		d.Notes = []diag.Note{{Pos: c.src.Place("workspace.exclude").Label, Message: "exclude is set here"}}
		c.report(d)
	}
}

// excluded reports whether patterns in gitignore syntax evidently keep out a path, or all that is in it.
// Where an exception could bring something back, only the copy shows it, and so the run decides.
func excluded(name string, patterns []string) bool {
	var globs []string
	for _, pattern := range patterns {
		if strings.HasPrefix(pattern, "!") {
			globs = nil
			continue
		}
		pattern = strings.TrimSuffix(pattern, "/")
		if !strings.Contains(pattern, "/") {
			pattern = "**/" + pattern
		}
		globs = append(globs, strings.TrimPrefix(pattern, "/"))
	}
	const anyFile = "\x01" // Only a wildcard matches this name.
	matches, err := patternmatcher.MatchesOrParentMatches(path.Join(name, anyFile), globs)
	return err == nil && matches
}

// badServicePath says why data or files cannot be at a path of a service, or returns "".
func badServicePath(s *plan.Service, p string) string {
	switch {
	case !path.IsAbs(p):
		return `the path must start with "/"`
	case slices.ContainsFunc(s.Mounts, func(m plan.Mount) bool { return fsutil.Within(p, m.Path) }):
		return "a mount is there"
	case p == inside.Workspace: // A service has no workspace for it to hide.
		return ""
	}
	problem, _ := badMountPath(p)
	return problem
}

// serviceSecret checks that a secret is not where the service has something else.
func (c *checker) serviceSecret(s *plan.Service, secret plan.Secret) {
	if _, set := s.Env[secret.Name]; set && (secret.Env || secret.Broker != nil) {
		c.report(c.src.AtLabel(s.Field.Key("env").Key(secret.Name), secret.Name+" is also a secret", "remove it from env"))
	}
	places := slices.AppendSeq(slices.Clone(s.Data), maps.Keys(s.Files))
	if secret.InFile() && slices.ContainsFunc(places, func(p string) bool { return fsutil.Overlap(secret.File, p) }) {
		c.report(c.src.AtValue(secret.Field.Key("file"), fmt.Sprintf("cannot put a secret at %q: data or files are there", secret.File),
			fmt.Sprintf("for example:  file: %q", path.Join(inside.SecretsDir, secret.Name))))
	}
}
