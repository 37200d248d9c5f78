// Package annotate writes the workflow commands by which GitHub Actions marks a line of a pull request.
package annotate

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/base/git"
	"github.com/agentspec/agentspec/internal/base/text"
)

// A Level is the weight of an annotation.
type Level string

// The levels.
const (
	Error   Level = "error"
	Warning Level = "warning"
	Notice  Level = "notice"
)

// An Annotation is a message about a place, if File is set.
type Annotation struct {
	Level        Level
	File         string
	Line, Column int
	Title        string
	Lines        []string
}

var (
	inMessage  = strings.NewReplacer("%", "%25", "\n", "%0A")
	inProperty = strings.NewReplacer("%", "%25", ":", "%3A", ",", "%2C")
)

// String returns the command. Whatever its texts hold, it is one line and one command.
func (a Annotation) String() string {
	var properties []string
	for _, p := range []struct{ name, value string }{
		{"file", fromTop(a.File)}, {"line", strconv.Itoa(a.Line)}, {"col", strconv.Itoa(a.Column)}, {"title", a.Title},
	} {
		if p.value != "" && p.value != "0" {
			properties = append(properties, p.name+"="+inProperty.Replace(text.Escape(p.value)))
		}
	}
	lines := make([]string, len(a.Lines))
	for i, line := range a.Lines {
		lines[i] = text.Escape(line)
	}
	command := strings.TrimSpace(string(a.Level) + " " + strings.Join(properties, ","))
	return fmt.Sprintf("::%s::%s", command, inMessage.Replace(strings.Join(lines, "\n")))
}

// fromTop spells a path from the top of its repository, as GitHub needs it.
func fromTop(path string) string {
	if path == "" {
		return ""
	}
	dir := fsutil.RealPath(filepath.Dir(path))
	if rel, err := filepath.Rel(git.Top(dir), dir); err == nil {
		return filepath.Join(rel, filepath.Base(path))
	}
	return path // The file is in no repository.
}

// Diagnostic returns the annotation for d.
func Diagnostic(d diag.Diagnostic) Annotation {
	a := Annotation{
		Level: Level(d.Severity), File: d.File, Line: d.Line, Column: d.Column, Title: "agentspec", Lines: []string{d.Message},
	}
	for _, n := range d.Notes {
		a.Lines = append(a.Lines, fmt.Sprintf("note: %v: %s", n.Pos, n.Message))
	}
	if d.Hint != "" {
		a.Lines = append(a.Lines, "hint: "+d.Hint)
	}
	return a
}
