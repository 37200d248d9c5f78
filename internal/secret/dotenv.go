package secret

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/dotenv"

	"github.com/agentspec/agentspec/internal/base/fsutil"
)

const (
	maxEnvFile = 1 << 20
	// maxEnvWork bounds the bytes that are parsed and expanded. A few lines that each repeat the last would fill the memory.
	maxEnvWork = 16 << 20
)

// An envFile is what has been read of a file of NAME=VALUE lines.
type envFile struct {
	values     map[string]string
	unresolved map[string]int // These variables refer to one that the file has not set. Each has its line.
	work       int
}

// variableOf returns one variable of an env file. Its errors hold nothing of the file.
func variableOf(data []byte, name string) (string, error) {
	file, err := parseEnvFile(data)
	if err != nil {
		return "", err
	}
	if file.unresolved[name] > 0 {
		return "", absentError(`its value refers to a variable that no earlier line sets (for a plain "$", use single quotes)`)
	}
	value, set := file.values[name]
	if !set {
		return "", absentError("the file does not set it")
	}
	return value, nil
}

// Variables returns all of an env file, and fails if one of its values is not known. Its errors hold nothing of the file.
func Variables(data []byte) (map[string]string, error) {
	file, err := parseEnvFile(data)
	if err != nil {
		return nil, err
	}
	if lines := slices.Sorted(maps.Values(file.unresolved)); len(lines) > 0 {
		return nil, fmt.Errorf("line %d has no value, or refers to a variable that no earlier line sets", lines[0])
	}
	return file.values, nil
}

// parseEnvFile gives Compose's parser one statement at a time, so that each expansion can be counted.
// With an error, it returns what came before the faulty line.
func parseEnvFile(data []byte) (*envFile, error) {
	file := &envFile{values: map[string]string{}, unresolved: map[string]int{}}
	content := strings.ReplaceAll(string(fsutil.DecodeText(data)), "\r\n", "\n")
	if !strings.Contains(strings.TrimSuffix(content, "\n"), "\n") {
		content = strings.ReplaceAll(content, "\r", "\n")
	}
	var statement strings.Builder
	number, first := 0, 1
	for line := range strings.SplitSeq(content, "\n") {
		number++
		statement.WriteString(line + "\n")
		if number > first && !strings.ContainsAny(line, `"'`) {
			continue
		}
		err := file.add(statement.String(), first)
		switch {
		case file.work > maxEnvWork:
			return file, fmt.Errorf("by line %d it expands to more than %d MiB", number, maxEnvWork>>20)
		case err == nil:
			statement.Reset()
			first = number + 1
		case !strings.Contains(err.Error(), "unterminated quoted value"):
			// The parser's own message quotes the line.
			return file, fmt.Errorf("line %d is not of the form NAME=VALUE", first)
		}
	}
	if statement.Len() > 0 {
		return file, fmt.Errorf("a quote on line %d is never closed", first)
	}
	return file, nil
}

func (f *envFile) add(statement string, line int) error {
	f.work += len(statement)
	resolved := true
	values, err := dotenv.UnmarshalWithLookup(statement, func(name string) (string, bool) {
		value, set := f.values[name]
		f.work += len(value) + len(statement)
		if f.work > maxEnvWork {
			return "", true
		}
		if !set && hasAlternative(statement, name) {
			return "", false
		}
		// If it were told that there is none, the parser would log the name, which may be a part of a password.
		resolved = resolved && set
		return value, true
	})
	if err != nil {
		return err
	}
	if _, nameless := values[""]; nameless {
		return errors.New("a value has no name")
	}
	for name, value := range values {
		if resolved {
			f.values[name] = value
			delete(f.unresolved, name)
		} else {
			f.unresolved[name] = line
			delete(f.values, name)
		}
	}
	return nil
}

// hasAlternative reports whether a statement says what to use if a variable is not set.
func hasAlternative(statement, name string) bool {
	return slices.ContainsFunc([]string{":-", "-", ":+", "+"}, func(operator string) bool {
		return strings.Contains(statement, "${"+name+operator)
	})
}
