package git

import (
	"context"
	"net/url"
	"regexp"
	"strings"
)

// A Remote is the address of a repository on a server, without any password or token.
type Remote struct {
	Scheme string // "https", "http", "ssh" or "git"; empty for the short form of SSH, user@host:path
	User   string // only for SSH
	Host   string
	Port   string // empty for the usual one
	Path   string // as the server gets it
}

var (
	shortSSH   = regexp.MustCompile(`^(?:([^@/:]+)@)?([^@/:]+):([^:]+)$`)
	remoteWord = regexp.MustCompile(`^(\w[\w.+-]*)?$`)
	remotePath = regexp.MustCompile(`^[\w./~+%*][\w./~+%*-]*$`)
)

// ParseRemote reads an address. It reports false for a local path, and for one that could be taken for an option or need quoting.
func ParseRemote(address string) (Remote, bool) {
	var r Remote
	if u, err := url.Parse(address); err == nil && u.Host != "" {
		r = Remote{Scheme: strings.TrimPrefix(u.Scheme, "git+"), Host: u.Hostname(), Port: u.Port(), Path: u.EscapedPath()}
		if r.IsSSH() {
			r.User = u.User.Username()
		}
	} else if m := shortSSH.FindStringSubmatch(address); m != nil && !strings.Contains(address, "://") {
		r = Remote{User: m[1], Host: m[2], Path: m[3]}
	}
	r.Host = strings.ToLower(r.Host)
	known := r.IsSSH() || r.Scheme == "https" || r.Scheme == "http" || r.Scheme == "git"
	if !known || r.Host == "" || !remoteWord.MatchString(r.Host) || !remoteWord.MatchString(r.User) || !remotePath.MatchString(r.Path) {
		return Remote{}, false
	}
	return r, true
}

// IsSSH reports whether r is reached by SSH.
func (r Remote) IsSSH() bool { return r.Scheme == "" || r.Scheme == "ssh" }

// Server returns the part of the address that comes before the path.
func (r Remote) Server() string {
	server := r.Host
	if r.User != "" {
		server = r.User + "@" + server
	}
	if r.Scheme == "" {
		return server + ":"
	}
	if r.Port != "" {
		server += ":" + r.Port
	}
	return r.Scheme + "://" + server
}

func (r Remote) String() string { return r.Server() + r.Path }

// ServerPath returns the path that a command on an SSH server gets. One from a home directory has no slash before it.
func (r Remote) ServerPath() string {
	if strings.HasPrefix(r.Path, "/~") {
		return r.Path[1:]
	}
	return r.Path
}

// Name returns the host and the path as a spec has them, such as "github.com/acme/app".
func (r Remote) Name() string {
	host := r.Host
	if r.Scheme == "https" && r.Port != "" {
		host += ":" + r.Port
	}
	return host + "/" + strings.TrimSuffix(strings.Trim(r.Path, "/"), ".git")
}

// Origin returns the address of the remote of that name, if there is one on a server.
func (r Repo) Origin(ctx context.Context) (Remote, bool) {
	address, _ := r.User().Line(ctx, "config", "--get", "remote.origin.url") // It fails if there is none.
	return ParseRemote(address)
}
