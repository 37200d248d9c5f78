package supervise

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/artifact"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/text"
	"github.com/agentspec/agentspec/internal/wire/inside"
	"github.com/agentspec/agentspec/runner/internal/ownsettings"
)

// writeAgentSettings writes the user's git identity and the settings of the agent and of tools into the
// sandbox's home. A resumed agent is pointed at the conversation that it has there.
func (r *run) writeAgentSettings() error {
	b := r.main
	spec := b.Artifact.Run
	if b.home() == "" || r.job.layer != nil {
		if spec.Agent != nil {
			r.workspace().Tellf("warning: agent %s goes without its settings, since HOME is in the workspace or a mount",
				spec.Agent.Name)
		}
		return nil
	}
	home, err := os.OpenRoot(b.home())
	if err != nil {
		return err
	}
	defer home.Close()
	resumed := r.job.resumes()
	files := map[string]string{}
	if !resumed {
		files[".config/git/config"] = r.identity() + anyOwner
		b.addToolSettings(files)
	}
	if slices.ContainsFunc(slices.Concat(spec.Secrets, spec.Prepare.Secrets), func(s plan.Secret) bool { return s.Cloud == plan.Google }) {
		files[googleLoginFile] = googleLogin
	}
	if spec.Agent != nil {
		values := seedValues(spec, slices.Concat(b.process.Env, r.vault.Env()))
		values["guest"] = b.Launch.Root.Path(inside.Guest)
		for name, template := range spec.Agent.Files {
			files[name] = expandSeed(template, values)
		}
		if !resumed {
			if err := r.copyOwnSettings(home, files); err != nil {
				return err
			}
		}
		if resumed && len(r.job.Command) == 0 {
			b.process.Command = agentCommand(r.job, lastConversation(home, spec.Agent.Conversations))
			r.record.Command = masked(b.process.Command, r.vault)
		}
	}
	for name, content := range files {
		if err := seed(home, name, content, !resumed); err != nil {
			return fmt.Errorf("cannot write ~/%s for the sandbox: %w", name, err)
		}
	}
	return nil
}

// copyOwnSettings writes the user's own files for their agent into the home, and puts their settings below those of files.
func (r *run) copyOwnSettings(home *os.Root, files map[string]string) error {
	w := r.workspace()
	own := ownsettings.Source{
		Home: w.Dirs.Home, Forbidden: w.Dirs.Own(), Secrets: r.vault,
		Skipped: func(name, why string) { w.Tellf("warning: ~/%s is not copied, since %s", text.Name(name), why) },
	}
	return own.Copy(r.main.Artifact.Run.AgentSettings, home, files)
}

// seed writes a file unless something is in its way. The home holds the image's or the agent's work,
// so no symlink may lead out of it. With merge, content is added to a file of JSON that is there.
func seed(home *os.Root, name, content string, merge bool) error {
	if info, err := home.Lstat(name); merge && err == nil && info.Mode().IsRegular() && info.Size() < maxSettings {
		old, _ := home.ReadFile(name)
		if both, ok := mergeJSON(old, []byte(content)); ok {
			_ = home.Remove(name) // It may share its inode with the image's. If it stays, nothing is written.
			content = string(both)
		}
	}
	_ = home.MkdirAll(path.Dir(name), 0o700)
	f, err := home.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, syscall.ENOSPC) {
		return err
	} else if err != nil {
		return nil //nolint:nilerr // what is in the way stays
	}
	_, err = f.WriteString(content)
	return errors.Join(err, f.Close())
}

const maxSettings = 1 << 20

// mergeJSON adds the members of one object to another, at each depth of the upper one.
// An agent's hooks are lists, to which the upper one's are added.
func mergeJSON(below, above json.RawMessage) (json.RawMessage, bool) {
	var lower, upper map[string]json.RawMessage
	if json.Unmarshal(below, &lower) != nil || json.Unmarshal(above, &upper) != nil || lower == nil {
		return above, false
	}
	for key, value := range upper {
		if key == "hooks" {
			value = withHooks(lower[key], value)
		}
		lower[key], _ = mergeJSON(lower[key], value)
	}
	both, err := json.Marshal(lower)
	return both, err == nil
}

// withHooks puts the lower object's hooks before the upper one's, for each event that both have.
func withHooks(below, above json.RawMessage) json.RawMessage {
	var lower, upper map[string][]json.RawMessage
	if json.Unmarshal(below, &lower) != nil || json.Unmarshal(above, &upper) != nil {
		return above
	}
	for event, hooks := range upper {
		upper[event] = slices.Concat(lower[event], hooks)
	}
	both, err := json.Marshal(upper)
	if err != nil {
		return above
	}
	return both
}

// anyOwner has git work in a directory that seems to be another user's, as the top of one that a Mac shares does now and then.
// The sandbox has only one user.
const anyOwner = "[safe]\n\tdirectory = *\n"

// gitIdentity returns a git configuration with the name and the address under which the user commits in repo.
func gitIdentity(ctx context.Context, repo git.Repo) string {
	name, email := committer(ctx, repo)
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", " ").Replace
	return fmt.Sprintf("[user]\n\tname = \"%s\"\n\temail = \"%s\"\n", quote(name), quote(email))
}

// committer returns the name and the address under which the user commits in repo.
func committer(ctx context.Context, repo git.Repo) (name, email string) {
	settings, _ := repo.User().List(ctx, "config", "-z", "--get-regexp", `^user\.(name|email)$`) // it fails if there are none
	set := map[string]string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "\n")
		set[key] = value
	}
	name = cmp.Or(os.Getenv("GIT_AUTHOR_NAME"), set["user.name"], "agent")
	email = cmp.Or(os.Getenv("GIT_AUTHOR_EMAIL"), set["user.email"], "agent@sandbox.invalid")
	return name, email
}

// seedValues returns what a template may name. Of the secrets that is only a placeholder, since a seed lies on the host's disk.
func seedValues(spec artifact.Run, env []string) map[string]string {
	variables := map[string]string{}
	for _, e := range env {
		name, value, _ := strings.Cut(e, "=")
		variables[name] = value
	}
	values := map[string]string{"workspace": variables[inside.WorkspaceVariable], "home": variables["HOME"]}
	for _, name := range spec.Agent.Credentials {
		values[name] = variables[name]
		if slices.ContainsFunc(spec.Secrets, func(s plan.Secret) bool { return s.Name == name && s.Broker == nil }) {
			values[name] = ""
		}
	}
	return values
}

var seedParameter = regexp.MustCompile(`\$\{(\w+)(?::(\d{1,4}))?\}`)

func expandSeed(template string, values map[string]string) string {
	return seedParameter.ReplaceAllStringFunc(template, func(parameter string) string {
		m := seedParameter.FindStringSubmatch(parameter)
		value, known := values[m[1]]
		if !known {
			return parameter // it is for the agent to expand
		}
		if last, err := strconv.Atoi(m[2]); err == nil {
			value = value[max(0, len(value)-last):]
		}
		quoted, _ := json.Marshal(value)
		return string(quoted[1 : len(quoted)-1])
	})
}

// lastConversation returns the name of the newest match of an agent's pattern, or "" if there is none.
func lastConversation(home *os.Root, pattern string) (name string) {
	if pattern == "" {
		return "last" // the agent will have to find it
	}
	var newest time.Time
	for _, match := range globDirs(home, pattern) {
		if info, err := home.Lstat(match); err == nil && (name == "" || info.ModTime().After(newest)) {
			name = cmp.Or(strings.TrimSuffix(info.Name(), path.Ext(match)), info.Name())
			newest = info.ModTime()
		}
	}
	return name
}

// globDirs is fs.Glob for a tree that may be hostile: it opens nothing but directories, since a named pipe would block.
func globDirs(root *os.Root, pattern string) []string {
	const maxNames = 10_000
	found := []string{"."}
	for part := range strings.SplitSeq(pattern, "/") {
		var next []string
		for _, dir := range found {
			f, err := root.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NONBLOCK, 0)
			if err != nil {
				continue
			}
			names, _ := f.Readdirnames(maxNames)
			f.Close()
			for _, name := range names {
				if ok, _ := path.Match(part, name); ok && len(next) < maxNames {
					next = append(next, path.Join(dir, name))
				}
			}
		}
		found = next
	}
	return found
}
