// Package imagename reads the names of images as Docker does, and patterns of them. Begin with [ParsePattern].
//
// A name may be hostile. A pattern is compared with the name's full spelling, so the image must be fetched by [Full].
package imagename

import (
	"fmt"
	"strings"

	"github.com/distribution/reference"
)

// MaxLength bounds a name and a pattern, in bytes.
const MaxLength = 512

// Full spells the name of an image with its registry, and with either a tag or a digest.
// As in Docker, a digest makes the tag beside it meaningless.
func Full(name string) (string, error) {
	if len(name) > MaxLength {
		return "", fmt.Errorf("the name of an image can have at most %d bytes", MaxLength)
	}
	ref, err := reference.ParseDockerRef(name)
	if err != nil {
		return "", fmt.Errorf("%q is not the name of an image: %w", name, reference.ErrReferenceInvalidFormat)
	}
	return ref.String(), nil
}

// parts are those of a name or a pattern. Any of them may be empty.
type parts struct {
	registry, path, tag, digest string
}

// split takes a name apart, and checks nothing.
func split(name string) parts {
	var p parts
	name, p.digest, _ = strings.Cut(name, "@")
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		p.tag = name[colon+1:]
		name = name[:colon]
	}
	p.path = name
	if first, rest, ok := strings.Cut(name, "/"); ok && isRegistry(first) {
		p.registry = first
		p.path = rest
	}
	return p
}

// isRegistry reports whether Docker takes the first segment of a name for a host.
func isRegistry(segment string) bool {
	return strings.ContainsAny(segment, ".:") || segment == "localhost" || segment != strings.ToLower(segment)
}

func (p parts) repository() string { return p.registry + "/" + p.path }

func (p parts) String() string {
	if p.digest != "" {
		return p.repository() + "@" + p.digest
	}
	return p.repository() + ":" + p.tag
}
