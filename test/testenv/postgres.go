package testenv

import (
	"os"
	"path/filepath"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// UsualPath is the PATH of most images.
const UsualPath = "/usr/local/bin:/usr/sbin:/usr/bin:/bin"

// OwnPostgresEntrypoint has the steps of the official one that matter to a sandbox:
// it steps down from root, takes a password, starts a first server without a port, and runs init scripts.
const OwnPostgresEntrypoint = `#!/bin/sh -e
if test "$(id -u)" = 0; then
	chown postgres "$PGDATA" /var/run/postgresql
	exec gosu postgres "$0" "$@"
fi
if ! test -e "$PGDATA/PG_VERSION"; then
	test -z "$POSTGRES_PASSWORD_FILE" || POSTGRES_PASSWORD=$(cat "$POSTGRES_PASSWORD_FILE")
	echo "${POSTGRES_PASSWORD:?}" >/tmp/password
	initdb --no-sync --username "$POSTGRES_USER" --pwfile /tmp/password --auth-local trust --auth-host scram-sha-256
	echo host all all all scram-sha-256 >>"$PGDATA/pg_hba.conf"
	pg_ctl --wait -o "-c listen_addresses=''" start
	psql -U "$POSTGRES_USER" -d postgres -c "create database $POSTGRES_DB"
	for script in $(find /docker-entrypoint-initdb.d -name '*.sql'); do psql -U "$POSTGRES_USER" -d "$POSTGRES_DB" -f "$script"; done
	pg_ctl --wait stop
fi
exec "$@"
`

// BestPostgresEntrypoint returns the official image's entrypoint if ../shared has it, and otherwise our own.
func BestPostgresEntrypoint(t testing.TB) string {
	path, found := findShared("corpus/images/postgres/docker-entrypoint.sh")
	if !found {
		return OwnPostgresEntrypoint
	}
	script, err := os.ReadFile(path)
	Check(t, err)
	return string(script)
}

// PostgresBin returns the directory of this machine's PostgreSQL programs.
func PostgresBin(t testing.TB) string {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(found) == 0 {
		Missing(t, "postgres")
	}
	return filepath.Dir(found[0])
}

// BaseLayers returns what the entrypoints of official images expect: a shell's tools, bash, gosu and some users.
func BaseLayers(t testing.TB) [][]byte {
	const users = "root:x:0:0::/root:/bin/sh\npostgres:x:999:999::/var/lib/postgresql:/bin/sh\n" +
		"redis:x:998:998::/data:/bin/sh\nnode:x:1000:1000::/home/node:/bin/sh\n"
	tmp := Dir("tmp")
	tmp.Mode = 0o1777
	base := NewLayer(t, File("etc/passwd", users), Symlink("usr/bin/env", "/bin/env"), tmp)
	base.Programs("/usr/bin/bash", "/usr/bin/getent", Require(t, "gosu"))
	base.Copy("/usr/lib/locale/C.utf8")
	return [][]byte{Busybox(t), base.Tar()}
}

// Postgres returns an image of this machine's PostgreSQL, laid out as the official one is.
func Postgres(t testing.TB, entrypoint string) v1.Image {
	bin := PostgresBin(t)
	version := filepath.Dir(bin)
	share := "/usr/share/postgresql/" + filepath.Base(version)
	own := NewLayer(t, File("usr/local/bin/docker-entrypoint.sh", entrypoint),
		Dir("docker-entrypoint-initdb.d"), Dir("var/lib/postgresql/data"), Dir("var/run/postgresql"))
	for _, name := range []string{"postgres", "initdb", "pg_ctl", "psql", "pg_isready"} {
		own.Programs(filepath.Join(bin, name))
	}
	own.Programs(version+"/lib/plpgsql.so", version+"/lib/dict_snowball.so")
	own.Copy(share)
	own.Copy("/usr/share/zoneinfo/UTC")

	sample, err := os.ReadFile(share + "/postgresql.conf.sample")
	Check(t, err)
	listening := Tar(t, File(share[1:]+"/postgresql.conf.sample", string(sample)+"listen_addresses = '*'\n"))

	return Image(t, v1.Config{
		Entrypoint:   []string{"docker-entrypoint.sh"},
		Cmd:          []string{"postgres"},
		Env:          []string{"PATH=" + UsualPath + ":" + bin, "PGDATA=/var/lib/postgresql/data"},
		Volumes:      map[string]struct{}{"/var/lib/postgresql/data": {}},
		ExposedPorts: map[string]struct{}{"5432/tcp": {}},
		StopSignal:   "SIGINT",
	}, append(BaseLayers(t), own.Tar(), listening)...)
}
