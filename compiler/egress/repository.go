package egress

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxRepository bounds the name of a repository, and a pattern for one.
const maxRepository = 512

// A Repositories is a pattern for git repositories: a host, with a port if that is not 443, and a path without ".git".
// In the path, "*" stands for any text within one segment, and a last segment "**" for one or more segments.
// Without a star it names one repository.
type Repositories string

// A segment starts with no dash, which a program would take for an option, and holds nothing that a shell or a URL would change.
var repositorySegment = regexp.MustCompile(`^[\w.~+*][\w.+*-]*$`)

// ParseRepositories checks a pattern and gives it one spelling.
func ParseRepositories(s string) (Repositories, error) {
	authority, path, _ := strings.Cut(strings.TrimSuffix(strings.TrimSuffix(s, "/"), ".git"), "/")
	if path == "" || len(s) > maxRepository {
		return "", fmt.Errorf("it is not a host and a path, in at most %d bytes", maxRepository)
	}
	name, digits, hasPort := strings.Cut(authority, ":")
	host, err := ParseHost(name)
	if err != nil {
		return "", err
	}
	authority = string(host)
	if hasPort {
		port, err := strconv.ParseUint(digits, 10, 16)
		if err != nil || port == 0 {
			return "", fmt.Errorf("%q is not a port", digits)
		}
		authority = strings.TrimSuffix(fmt.Sprintf("%s:%d", host, port), ":443")
	}
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		switch {
		case !repositorySegment.MatchString(segment) || strings.Trim(segment, ".") == "" || strings.HasSuffix(segment, ".git"):
			return "", fmt.Errorf("%q cannot be a segment of a repository's path", segment)
		case strings.Contains(segment, "**") && (segment != "**" || i < len(segments)-1):
			return "", errors.New(`"**" must be the whole last segment`)
		}
	}
	return Repositories(authority + "/" + path), nil
}

// Authority returns the host and the port of r as a URL has them.
func (r Repositories) Authority() string {
	authority, _, _ := strings.Cut(string(r), "/")
	return authority
}

// Server returns the host of r, and the port at which that speaks HTTPS.
func (r Repositories) Server() (Host, uint16) {
	host, digits, err := net.SplitHostPort(r.Authority())
	if err != nil {
		return Host(r.Authority()), HTTPSPort
	}
	port, _ := strconv.ParseUint(digits, 10, 16) // ParseRepositories has checked it.
	return Host(host), uint16(port)
}

// Path returns what follows the host.
func (r Repositories) Path() string {
	_, path, _ := strings.Cut(string(r), "/")
	return path
}

// Covers reports whether r matches every repository that other does.
func (r Repositories) Covers(other Repositories) bool {
	// Over SSH, "~name" is another user's home. Only a pattern that spells it out leads there.
	inHome := func(p Repositories) bool { return strings.HasPrefix(p.Path(), "~") }
	if r.Authority() != other.Authority() || inHome(other) && !inHome(r) {
		return false
	}
	return r.asRequest().Covers(other.asRequest())
}

func (r Repositories) asRequest() Request {
	return Request("* /" + strings.Replace(r.Path(), "**", "*/**", 1))
}

// A Branches is a pattern for the names of branches, in which "*" stands for any text, slashes too, as in a refspec.
type Branches string

// ParseBranches checks a pattern.
func ParseBranches(s string) (Branches, error) {
	switch {
	case strings.HasPrefix(s, "refs/"):
		return "", errors.New("it is the full name of a ref, and not that of a branch")
	case strings.Count(s, "*") > 1:
		return "", errors.New(`it has more than one "*", which also matches slashes`)
	case !IsBranchName(strings.Replace(s, "*", "x", 1)):
		return "", errors.New("no branch can have that name")
	}
	return Branches(s), nil
}

var notInBranchName = regexp.MustCompile(`[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|^-|\.$|^@$|^HEAD$`)

// IsBranchName reports whether git takes a name for a branch, and that has at most 255 bytes. See git-check-ref-format(1).
func IsBranchName(name string) bool {
	isBad := func(segment string) bool {
		return segment == "" || strings.HasPrefix(segment, ".") || strings.HasSuffix(segment, ".lock")
	}
	return len(name) <= 255 && !notInBranchName.MatchString(name) && !slices.ContainsFunc(strings.Split(name, "/"), isBad)
}

// Covers reports whether b matches every branch that other does.
func (b Branches) Covers(other Branches) bool {
	start, end, wild := strings.Cut(string(b), "*")
	if !wild {
		return b == other
	}
	rest, starts := strings.CutPrefix(string(other), start)
	return starts && strings.HasSuffix(rest, end)
}
