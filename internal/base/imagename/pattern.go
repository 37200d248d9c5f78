package imagename

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/distribution/reference"
)

const (
	dockerHub = "docker.io"
	anyText   = "*"  // It stays within a segment of the path, or within the tag.
	anyDepth  = "**" // It is the last segment, and stands for one or more.
)

// A PatternError says what is wrong with a pattern, and what to write in its place.
type PatternError struct {
	Problem, Hint string
}

func (e *PatternError) Error() string { return e.Problem + "; " + e.Hint }

const examples = `write a name such as "postgres:17", "postgres:*" or "ghcr.io/acme/*"`

// ParsePattern checks a pattern and spells it in full. One with neither a tag nor a digest is for every version.
func ParsePattern(pattern string) (string, *PatternError) {
	if len(pattern) > MaxLength {
		return "", &PatternError{fmt.Sprintf("a pattern can have at most %d bytes", MaxLength), examples}
	}
	full, err := parsePattern(pattern)
	if err == nil {
		return full, nil
	}
	err.Problem = fmt.Sprintf("the pattern %q %s", pattern, err.Problem)
	if mended, stillWrong := parsePattern(mend(pattern)); stillWrong == nil {
		err.Hint = fmt.Sprintf("did you mean %q?", mended)
	}
	return "", err
}

// mend takes out of a pattern the slips that are easily made.
func mend(pattern string) string {
	pattern = strings.ToLower(strings.TrimSpace(pattern))
	if _, bare, isURL := strings.Cut(pattern, "://"); isURL {
		pattern = bare
	}
	if strings.HasSuffix(pattern, "/") {
		pattern += anyDepth
	}
	return pattern
}

func parsePattern(pattern string) (string, *PatternError) {
	p := split(pattern)
	if p.registry == "index."+dockerHub {
		p.registry = dockerHub
	}
	if err := checkBreadth(p); err != nil {
		return "", err
	}
	if !wellFormed(pattern) || p.registry != strings.ToLower(p.registry) {
		return "", &PatternError{"is not the name of an image", examples}
	}
	if strings.Contains(strings.TrimSuffix("/"+p.path, "/"+anyDepth)+":"+p.tag, anyDepth) {
		return "", &PatternError{`can have "**" only as the last segment of its path`, `write "*" for any text within a segment or a tag`}
	}
	p.registry = cmp.Or(p.registry, dockerHub)
	if p.registry == dockerHub && p.path != anyDepth && !strings.Contains(p.path, "/") {
		p.path = "library/" + p.path
	}
	p.tag = cmp.Or(p.tag, anyText)
	if !wellFormed(p.String()) {
		return "", &PatternError{"is too long for the name of an image", examples}
	}
	return p.String(), nil
}

// wellFormed reports whether a pattern is a name once its wildcards are filled in. No digest can hold one.
func wellFormed(pattern string) bool {
	_, err := reference.ParseNormalizedNamed(strings.ReplaceAll(pattern, anyText, "x"))
	return err == nil
}

// checkBreadth refuses a pattern that a reader could take for more, or for less, than it allows.
func checkBreadth(p parts) *PatternError {
	first, _, nested := strings.Cut(p.path, "/")
	onlyStars := p.path != "" && strings.Trim(p.path, anyText) == ""
	switch {
	case strings.Contains(p.registry, anyText), p.registry == "" && (onlyStars || nested && strings.Contains(first, anyText)):
		return &PatternError{"does not say which registry it allows",
			`name each registry in full, as in "docker.io/library/*" for Docker's official images, or "ghcr.io/acme/*"`}
	case p.registry == dockerHub && p.path == anyText:
		return &PatternError{"does not say whose images it allows",
			`write "docker.io/library/*" for Docker's official images, or "docker.io/**" for everyone's`}
	case p.registry == "" && !nested && (strings.Contains(first, ".") || first == "localhost"):
		registry := strings.TrimSuffix(first+":"+p.tag, ":")
		return &PatternError{"names a registry and no image", fmt.Sprintf("write %q for all of its images", registry+"/"+anyDepth)}
	}
	return nil
}

// Matches reports whether a pattern from [ParsePattern] allows an image. What is no name matches nothing.
func Matches(pattern, name string) bool {
	full, err := Full(name)
	return err == nil && Covers(pattern, full)
}

// Covers reports whether a pattern allows every image that another allows. Both are spelled in full.
func Covers(pattern, other string) bool {
	wide := split(pattern)
	narrow := split(other)
	if wide.registry == "" || wide.registry != narrow.registry || !coversPath(wide.path, narrow.path) {
		return false
	}
	switch {
	case wide.digest != "":
		return wide.digest == narrow.digest
	case narrow.digest != "":
		return wide.tag == anyText // A digest can name any version in the repository.
	}
	return coversText(wide.tag, narrow.tag)
}

func coversPath(wide, narrow string) bool {
	segments := strings.Split(narrow, "/")
	globs := strings.Split(wide, "/")
	for i, glob := range globs {
		switch {
		case i == len(segments):
			return false
		case glob == anyDepth:
			return true
		case segments[i] == anyDepth || !coversText(glob, segments[i]):
			return false
		}
	}
	return len(globs) == len(segments)
}

// coversText matches text against a glob. A "*" in the text can only be matched by one in the glob.
func coversText(glob, text string) bool {
	pieces := strings.Split(glob, anyText)
	if len(pieces) == 1 {
		return glob == text
	}
	text, ok := strings.CutPrefix(text, pieces[0])
	if !ok {
		return false
	}
	for _, piece := range pieces[1 : len(pieces)-1] {
		if _, text, ok = strings.Cut(text, piece); !ok {
			return false
		}
	}
	return strings.HasSuffix(text, pieces[len(pieces)-1])
}

// Registry returns the host, and perhaps the port, of a pattern or a name that is spelled in full.
func Registry(full string) string { return split(full).registry }
