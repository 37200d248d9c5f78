package importer

import (
	"context"
	"maps"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// addConnections gives the container those variables of the workspace's .env that say how to reach a neighbour.
// An application reads that file itself, but the sandbox has no copy of one that git ignores.
func (im *importer) addConnections(ctx context.Context) {
	file := filepath.Join(im.root, ".env")
	if len(im.neighbours) == 0 || !im.files.private(ctx, file) || im.outside(file) {
		return
	}
	written, err := im.readEnvFile(ctx, file, false, nil)
	if err != nil {
		return // No setting names the file.
	}
	values := map[string]string{}
	for name, value := range written {
		values[name] = value
		if r, ok := soleReference(value); ok && r.kind == inPrivate {
			values[name] = im.files.values[r.name]
		}
	}
	for _, name := range slices.Sorted(maps.Keys(written)) {
		_, set := im.lookupEnv(name)
		switch {
		case set || !im.isConnection(name, values):
		case im.isShownByNeighbours(values[name]):
			im.env = append(im.env, variable{name, values[name]})
		default:
			im.env = append(im.env, variable{name, written[name]})
		}
	}
}

// isShownByNeighbours reports whether a value is only a neighbour's host, port or literal setting, which the spec has anyway.
// As a secret, a value such as "localhost" would mark every change that has that word.
func (im *importer) isShownByNeighbours(value string) bool {
	if value == "" {
		return false
	}
	port, _ := strconv.Atoi(value)
	return im.isNeighbour(value, "") || slices.ContainsFunc(im.neighbours, func(n *neighbour) bool {
		isPort := port != 0 && (port == n.usual || n.published[port] != 0 || slices.Contains(n.listens, port))
		return isPort || slices.ContainsFunc(n.env, func(v variable) bool { return v.value == value })
	})
}

// connectionParts are the ends of the names in a group such as DB_HOST, DB_PORT and DB_USER.
var connectionParts = []string{"HOST", "PORT", "USER", "USERNAME", "PASSWORD", "PASS", "NAME", "DB", "DATABASE"}

// isConnection reports whether a variable is a URL of a neighbour, or one of a group whose host is a neighbour.
func (im *importer) isConnection(name string, values map[string]string) bool {
	if u, err := url.Parse(strings.TrimPrefix(values[name], "jdbc:")); err == nil && u.Host != "" {
		isWeb := u.Scheme == "http" || u.Scheme == "https" // With no port, that is the application itself.
		return im.isNeighbour(u.Hostname(), u.Port()) && (u.Port() != "" || !isWeb)
	}
	if host, port, err := net.SplitHostPort(values[name]); err == nil && port != "" && im.isNeighbour(host, port) {
		return true
	}
	return slices.ContainsFunc(connectionParts, func(part string) bool {
		prefix, ok := strings.CutSuffix(name, part)
		return ok && prefix != "" && im.isNeighbour(values[prefix+"HOST"], values[prefix+"PORT"])
	})
}

// isNeighbour reports whether the container finds a neighbour at an address. An empty port is any.
func (im *importer) isNeighbour(host, port string) bool {
	isLocal := slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, host)
	if isLocal && port != "" {
		number, _ := strconv.Atoi(port)
		return im.servesAtLocalhost(number)
	}
	return slices.ContainsFunc(im.neighbours, func(n *neighbour) bool {
		return host == n.owner || slices.Contains(n.aliases, host) || isLocal && (n.localhost || len(n.published) > 0)
	})
}
