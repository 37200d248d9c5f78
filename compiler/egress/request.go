package egress

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// maxPath bounds a request's path, and a pattern for one.
const maxPath = 8 << 10

// A Request is a method or "*", a space, and a path. In the path, "*" stands for
// any text within one segment, and a segment "**" for any number of segments.
// An [Operation] may follow after another space, and the request then allows no other body.
type Request string

var methodPattern = regexp.MustCompile(`^(\*|[A-Z][A-Z-]*)$`)

// ParseRequest checks a request pattern and gives it one spelling.
func ParseRequest(s string) (Request, error) {
	words := strings.Fields(s)
	if len(words) < 2 || !strings.HasPrefix(words[1], "/") || !methodPattern.MatchString(strings.ToUpper(words[0])) {
		return "", errors.New("it is not a method and a path")
	}
	if strings.ContainsAny(words[1], "?#") {
		return "", errors.New("only the path is judged, not the query")
	}
	path, err := CleanPath(words[1])
	if err != nil {
		return "", err
	}
	if strings.Count(path, "/") != strings.Count(words[1], "/") {
		return "", errors.New(`the path holds "." or ".."`)
	}
	for segment := range strings.SplitSeq(words[1], "/") {
		if segment != "**" && strings.Contains(segment, "**") {
			return "", errors.New(`"**" must be a whole segment`)
		}
	}
	request := Request(strings.ToUpper(words[0]) + " " + words[1])
	if len(words) == 2 {
		return request, nil
	}
	operation, err := parseOperation(request, words[2:])
	if err != nil {
		return "", err
	}
	return request.For(operation), nil
}

// EscapePath percent-encodes what a URL's path cannot hold, and leaves all else as it is.
func EscapePath(path string) string {
	var b strings.Builder
	for _, c := range []byte(path) {
		if c <= ' ' || c > '~' || strings.IndexByte("\"#<>?\\^`{|}", c) >= 0 {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}

// CleanPath returns the path that is judged, which must then be the one sent on.
// It resolves "." and ".." however they are encoded, and keeps every other escape.
// It refuses a path in which some server could find a further "..", and one of over 8 KiB.
func CleanPath(path string) (string, error) {
	if !strings.HasPrefix(path, "/") || len(path) > maxPath {
		return "", fmt.Errorf("a path must start with a slash and be at most %d bytes", maxPath)
	}
	var kept []string
	segments := strings.Split(EscapePath(path)[1:], "/")
	for i, segment := range segments {
		decoded, err := url.PathUnescape(segment)
		switch {
		case err != nil:
			return "", errors.New("the path holds an invalid escape")
		case decoded == "." || decoded == "..":
			if decoded == ".." && len(kept) > 0 {
				kept = kept[:len(kept)-1]
			}
			if i == len(segments)-1 {
				kept = append(kept, "")
			}
		case hidesParent(decoded):
			return "", errors.New(`the path hides a ".." or a NUL within a segment`)
		default:
			kept = append(kept, segment)
		}
	}
	return "/" + strings.Join(kept, "/"), nil
}

var nestedEscapes = strings.NewReplacer("%25", "%", "%2e", ".", "%2f", "/", "%5c", `\`, "%3b", ";", "%00", "\x00")

// hidesParent reports whether a server could find ".." or a NUL in a segment.
// Some servers decode twice, take a backslash for a slash, or drop ";parameters".
func hidesParent(segment string) bool {
	segment = strings.ToLower(segment)
	for range 3 {
		segment = nestedEscapes.Replace(segment)
	}
	if strings.Contains(segment, "\x00") {
		return true
	}
	parts := strings.FieldsFunc(segment, func(r rune) bool { return r == '/' || r == '\\' })
	return slices.ContainsFunc(parts, func(part string) bool {
		part, _, _ = strings.Cut(part, ";")
		return strings.TrimSpace(part) == ".."
	})
}

// Matches reports whether r allows a method on a path that [CleanPath] returned, whatever the body.
func (r Request) Matches(method, path string) bool {
	if _, operation := r.Split(); operation != "" {
		return false
	}
	wantMethod, wantPath, _ := strings.Cut(string(r), " ")
	return (wantMethod == "*" || wantMethod == method) &&
		matchSegments(strings.Split(wantPath, "/"), strings.Split(path, "/"), matchSegment)
}

// Covers reports whether r evidently matches every request that other does.
func (r Request) Covers(other Request) bool {
	r, wantOperation := r.Split()
	other, operation := other.Split()
	if wantOperation != "" && wantOperation != operation {
		return false
	}
	wantMethod, wantPath, _ := strings.Cut(string(r), " ")
	method, path, _ := strings.Cut(string(other), " ")
	if wantMethod != "*" && wantMethod != method {
		return false
	}
	return matchSegments(strings.Split(wantPath, "/"), strings.Split(path, "/"), func(pattern, segment string) bool {
		// No pattern holds a NUL, so only a star matches one, and then it matches any text in its place.
		return segment != "**" && matchSegment(pattern, strings.ReplaceAll(segment, "*", "%00"))
	})
}

// matchSegments goes back only to the last "**", which is enough and keeps the work quadratic.
func matchSegments(pattern, path []string, match func(pattern, segment string) bool) bool {
	var p, s int // the positions in pattern and in path
	starP := -1  // the position in pattern of the last "**"
	starS := 0   // the position in path up to which that "**" matches
	for s < len(path) {
		switch {
		case p < len(pattern) && pattern[p] == "**":
			starP = p
			starS = s
			p++
		case p < len(pattern) && match(pattern[p], path[s]):
			p++
			s++
		case starP >= 0:
			starS++
			p = starP + 1
			s = starS
		default:
			return false
		}
	}
	return !slices.ContainsFunc(pattern[p:], func(rest string) bool { return rest != "**" })
}

func unescape(s string) string {
	if decoded, err := url.PathUnescape(s); err == nil {
		return decoded
	}
	return s
}

func matchSegment(pattern, segment string) bool {
	segment = unescape(segment)
	parts := strings.Split(pattern, "*")
	if len(parts) == 1 {
		return unescape(pattern) == segment
	}
	rest, ok := strings.CutPrefix(segment, unescape(parts[0]))
	for _, part := range parts[1 : len(parts)-1] {
		var found bool
		_, rest, found = strings.Cut(rest, unescape(part))
		ok = ok && found
	}
	return ok && segment != "" && strings.HasSuffix(rest, unescape(parts[len(parts)-1]))
}
