package importer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/dotenv"

	"github.com/agentspec/agentspec/internal/base/advice"
	"github.com/agentspec/agentspec/internal/base/lazy"
	"github.com/agentspec/agentspec/internal/base/text"
)

var (
	credentialName = lazy.Regexp(`(?i)secret|token|passw|credential|(^|_)(key|pass|pwd|apikey)($|_)`)
	lineNumber     = lazy.Regexp(`^line \d+`)
	assignment     = lazy.Regexp(`(?m)^[ \t]*(?:export[ \t]+)?([A-Za-z_][A-Za-z0-9_]*)[ \t]*=(.*)$`)
)

// readEnvFile returns the variables of an env file, with references in place of
// private values. outer holds those that its own values may refer to.
func (im *importer) readEnvFile(ctx context.Context, file string, raw bool, outer map[string]string) (map[string]string, error) {
	data, err := im.readText(file)
	if example := im.exampleOf(ctx, file); example != "" && errors.Is(err, fs.ErrNotExist) {
		return im.readExample(ctx, example, file, outer)
	}
	if err != nil {
		return nil, err
	}
	private := im.files.private(ctx, file)
	values := parseRaw(data)
	if !raw {
		values, err = parseDotenv(data, outer)
	}
	if err != nil {
		// The parser's own message quotes the line, which may hold a secret.
		return nil, advice.Errorf("write each line as NAME=VALUE, and close its quotes",
			"%s is not an env file: %s cannot be read", im.shownPath(file), cmp.Or(lineNumber().FindString(err.Error()), "a value"))
	}
	untracked := !private && im.files.untracked(ctx, file)
	if private || untracked {
		im.keepAssigned(file, data, values)
	}
	for name, value := range values {
		if private && !im.isAsInExample(name, value) || untracked && credentialName().MatchString(name) && len(references(value)) == 0 {
			values[name] = im.files.hide(file, name, value)
		}
	}
	return values, nil
}

// keepAssigned drops from values each name that no line of the file plainly assigns. The user's own file may be
// no env file at all, and a line of a key or a lone token would otherwise reach the spec as a name.
func (im *importer) keepAssigned(file string, data []byte, values map[string]string) {
	assigned := map[string]bool{}
	for _, line := range assignment().FindAllSubmatch(data, -1) {
		name := string(line[1])
		value := strings.TrimSpace(string(line[2]))
		// The last line of base64 or base32 looks like a name with no value, or with only "=" in its value.
		padding := strings.Trim(value, "=") == "" && (value != "" || name != strings.ToUpper(name))
		assigned[name] = assigned[name] || !padding
	}
	before := len(values)
	maps.DeleteFunc(values, func(name, _ string) bool { return !assigned[name] })
	if dropped := before - len(values); dropped > 0 {
		setting := text.Count(dropped, "line") + " of env file " + im.shownPath(file)
		const reason = "of a file that is not checked in, only lines of the form NAME=VALUE are read"
		im.omit(setting, refusal{reason, "add each variable to secrets"})
	}
}

func parseDotenv(data []byte, outer map[string]string) (map[string]string, error) {
	// A first pass finds the names to which the file gives a value of its own.
	own, err := dotenv.UnmarshalBytesWithLookup(data, func(name string) (string, bool) {
		return reference{kind: onHost, name: name}.String(), true
	})
	if err != nil {
		return nil, err
	}
	values, err := dotenv.UnmarshalBytesWithLookup(data, func(name string) (string, bool) {
		if value, ok := outer[name]; ok {
			return value, true
		}
		host := reference{kind: onHost, name: name}.String()
		value, set := own[name]
		hasDefault := bytes.Contains(data, []byte("${"+name+":-")) || bytes.Contains(data, []byte("${"+name+"-"))
		return host, !hasDefault && (!set || strings.Contains(value, host))
	})
	return values, err
}

// parseRaw reads the env file of docker run, which knows no quotes and no references.
func parseRaw(data []byte) map[string]string {
	values := map[string]string{}
	for line := range strings.SplitSeq(string(data), "\n") {
		name, value, set := strings.Cut(strings.TrimLeft(line, " \t"), "=")
		name = strings.TrimSpace(name)
		if name == "" || name[0] == '#' || strings.ContainsAny(name, " \t") {
			continue
		}
		if !set {
			value = reference{kind: onHost, name: name}.String()
		}
		values[name] = value
	}
	return values
}

// addEnvFile gives the container the variables of an env file. One that is absent is noted.
func (im *importer) addEnvFile(ctx context.Context, file string, raw bool, outer map[string]string) error {
	setting := "env file " + im.shownPath(file)
	if file == os.DevNull || !im.mayRead(setting, file) {
		return nil
	}
	values, err := im.readEnvFile(ctx, file, raw, outer)
	if errors.Is(err, fs.ErrNotExist) {
		im.omit(setting, refusal{
			"it does not exist, so its variables are missing here",
			"create it and import again, or add them to env and secrets",
		})
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		im.env = append(im.env, variable{name, values[name]})
	}
	return advice.Wrap(err, "mend the env file, or remove it from the container")
}
