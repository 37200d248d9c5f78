package services

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentspec/agentspec/test/testenv"
)

// A layer collects files of this machine's packages, at the paths that they have here.
type layer struct {
	t       *testing.T
	entries []testenv.Entry
	has     map[string]bool
}

func newLayer(t *testing.T, entries ...testenv.Entry) *layer {
	return &layer{t: t, entries: entries, has: map[string]bool{}}
}

// copy adds a file or a tree, and follows symlinks. What is absent is skipped.
func (l *layer) copy(path string) {
	info, err := os.Stat(path)
	if l.has[path] || err != nil {
		return
	}
	l.has[path] = true
	if info.IsDir() {
		names, err := fs.Glob(os.DirFS(path), "*")
		testenv.Check(l.t, err)
		for _, name := range names {
			l.copy(filepath.Join(path, name))
		}
		return
	}
	content, err := os.ReadFile(path)
	testenv.Check(l.t, err)
	l.entries = append(l.entries, testenv.File(path[1:], string(content)))
}

var libraryPath = regexp.MustCompile(`(/\S+) \(0x`)

// programs adds programs and the libraries that they load.
func (l *layer) programs(paths ...string) {
	for _, path := range paths {
		l.copy(path)
		listed, _ := exec.Command("ldd", path).Output() // It fails for a static program.
		for _, found := range libraryPath.FindAllSubmatch(listed, -1) {
			l.copy(string(found[1]))
		}
	}
}

func (l *layer) tar() []byte { return testenv.Tar(l.t, l.entries...) }

// Our own entrypoints have the steps of the official ones that matter to a service:
// a password, a first server without a port, and init scripts.
const (
	ownPostgresEntrypoint = `#!/bin/sh -e
if ! test -e "$PGDATA/PG_VERSION"; then
	test -z "$POSTGRES_PASSWORD_FILE" || POSTGRES_PASSWORD=$(cat "$POSTGRES_PASSWORD_FILE")
	echo "${POSTGRES_PASSWORD:?}" >/tmp/password
	initdb --no-sync --username "$POSTGRES_USER" --pwfile /tmp/password --auth-host scram-sha-256 --auth-local trust
	pg_ctl --wait -o "-c listen_addresses=''" start
	psql -U "$POSTGRES_USER" -d postgres -c "create database $POSTGRES_DB"
	for script in /docker-entrypoint-initdb.d/*.sql; do psql -U "$POSTGRES_USER" -d "$POSTGRES_DB" -f "$script"; done
	pg_ctl --wait stop
fi
exec "$@"
`
	ownRedisEntrypoint = "#!/bin/sh\nexec \"$@\"\n"
)

// A stack is the images of a Node application with PostgreSQL and Redis, laid out as the official ones are.
type stack struct{ node, postgres, redis string }

func pushStack(t *testing.T, registry *testenv.Registry, postgresEntrypoint, redisEntrypoint string) stack {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(found) == 0 {
		testenv.Missing(t, "postgres")
	}
	bin := filepath.Dir(found[0])
	version := filepath.Dir(bin)
	const usualPath = "/usr/local/bin:/usr/sbin:/usr/bin:/bin"
	const users = "root:x:0:0::/root:/bin/sh\npostgres:x:999:999::/var/lib/postgresql:/bin/sh\n" +
		"redis:x:998:998::/data:/bin/sh\nnode:x:1000:1000::/home/node:/bin/sh\n"

	base := newLayer(t, testenv.File("etc/passwd", users), testenv.Symlink("usr/bin/env", "/bin/env"))
	base.programs("/usr/bin/bash", "/usr/bin/getent", testenv.Require(t, "gosu"))
	base.copy("/usr/lib/locale/C.utf8")
	shared := [][]byte{testenv.Busybox(t), base.tar()}
	push := func(name string, config v1.Config, own *layer) string {
		return registry.Push(t, name, testenv.Image(t, config, append(slices.Clone(shared), own.tar())...))
	}

	postgres := newLayer(t, testenv.File("usr/local/bin/docker-entrypoint.sh", postgresEntrypoint),
		testenv.Dir("docker-entrypoint-initdb.d"), testenv.Dir("var/lib/postgresql/data"), testenv.Dir("var/run/postgresql"))
	for _, name := range []string{"postgres", "initdb", "pg_ctl", "psql", "pg_isready"} {
		postgres.programs(filepath.Join(bin, name))
	}
	postgres.programs(version+"/lib/plpgsql.so", version+"/lib/dict_snowball.so")
	postgres.copy("/usr/share/postgresql/" + filepath.Base(version))
	postgres.copy("/usr/share/zoneinfo/UTC")

	redis := newLayer(t, testenv.File("usr/local/bin/docker-entrypoint.sh", redisEntrypoint), testenv.Dir("data"))
	redis.programs(testenv.Require(t, "redis-server"), testenv.Require(t, "redis-cli"))

	npm, err := filepath.EvalSymlinks(testenv.Require(t, "npm"))
	testenv.Check(t, err)
	nodeProgram := testenv.Require(t, "node")
	node := newLayer(t, testenv.Symlink("usr/local/bin/npm", npm), testenv.Symlink("usr/local/bin/psql", bin+"/psql"),
		testenv.File("home/node/.profile", "PATH=$HOME/tools:$PATH\n"), testenv.File("home/node/tools/generate", "#!/bin/sh\ntouch generated\n"))
	node.programs(nodeProgram, bin+"/psql")
	node.copy(filepath.Dir(filepath.Dir(npm)))
	if strings.HasPrefix(npm, "/usr/share/nodejs/") { // Debian keeps the modules of npm, and some of Node's own, beside it.
		node.copy("/usr/share/nodejs")
	}

	entrypoint := []string{"docker-entrypoint.sh"}
	return stack{
		node: push("node:1", v1.Config{User: "node", Env: []string{"PATH=" + usualPath + ":" + filepath.Dir(nodeProgram)}}, node),
		postgres: push("postgres:1", v1.Config{
			Entrypoint:   entrypoint,
			Cmd:          []string{"postgres"},
			Env:          []string{"PATH=" + usualPath + ":" + bin, "PGDATA=/var/lib/postgresql/data"},
			Volumes:      map[string]struct{}{"/var/lib/postgresql/data": {}},
			ExposedPorts: map[string]struct{}{"5432/tcp": {}},
			StopSignal:   "SIGINT",
		}, postgres),
		redis: push("redis:1", v1.Config{
			Entrypoint:   entrypoint,
			Cmd:          []string{"redis-server"},
			Env:          []string{"PATH=" + usualPath},
			WorkingDir:   "/data",
			Volumes:      map[string]struct{}{"/data": {}},
			ExposedPorts: map[string]struct{}{"6379/tcp": {}},
		}, redis),
	}
}
