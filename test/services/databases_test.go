package services

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/test/testenv"
)

// postgresEntrypoint does what those of images do: it starts as root, steps down, and makes the database if there is none.
const postgresEntrypoint = `#!/bin/sh -e
if [ "$(id -u)" = 0 ]; then
	echo postgres:x:999:999::/tmp:/bin/sh >>/etc/passwd
	chown -R postgres "$PGDATA"
	exec gosu postgres "$0"
fi
test -e "$PGDATA/PG_VERSION" || initdb --no-sync --username postgres --auth trust
exec postgres -c fsync=off -k /tmp
`

// withDatabases gives a project PostgreSQL and Redis, from Debian's packages on this machine.
func (p project) withDatabases(t *testing.T) {
	testenv.Require(t, "redis-server")
	testenv.Require(t, "gosu")
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(found) == 0 {
		testenv.Missing(t, "postgres")
	}
	p.Write("entrypoint", postgresEntrypoint)
	p.Sh("chmod +x entrypoint")
	path := filepath.Dir(found[0]) + ":/usr/sbin:/usr/bin:/bin"
	p.SpecWith("host", fmt.Sprintf(`env: {PATH: %q, PGHOST: "db", PGUSER: "postgres"}
		services: db: {
			image: "host", root: true, command: ["/entrypoint"], files: "/entrypoint": "entrypoint"
			env: {PATH: %[1]q, PGDATA: "/data"}, data: ["/data"], ports: [5432], ready: ["pg_isready", "-h", "/tmp", "-U", "postgres"]
		}
		services: cache: {image: "host", command: ["redis-server"], dir: "/data", data: ["/data"], ports: [6379], localhost: true}`, path))
}

const count = `psql -qAtc 'create table if not exists t (); insert into t default values; select count(*) from t' 2>/dev/null
	redis-cli incr n`

func TestDatabasesLastThroughAResume(t *testing.T) {
	onEachIfLong(t, func(t *testing.T, p project) {
		p.withDatabases(t)
		p.Run(count).OK().Prints("1\n1\n")
		p.resume(count).OK().Prints("2\n2\n")
		p.output("db").Says("database system was shut down at").Omits("not properly shut down")
	})
}

// withCounter gives a project a service that counts the requests of countOnce in its data.
func (p project) withCounter() {
	p.Write("count", "#!/bin/sh\necho; echo >>/data/private/n; wc -l </data/private/n\n")
	p.Sh("chmod +x count")
	p.spec(p.service("counter", "mkdir -p -m 700 /data/private; stat -c %a /data/private; exec httpd -f -p 80 -h /www",
		`ports: [80], data: ["/data"], files: "/www/cgi-bin/count": "count"`))
}

const countOnce = "wget -qO- http://counter/cgi-bin/count"

func TestThreeRunsAtOnce(t *testing.T) {
	p := onRunc(t)
	p.withCounter()
	p.Sh("agentspec lock")
	var runs []*testenv.Process
	for range 3 {
		runs = append(runs, p.Start(p.RunCommand(countOnce+"; exec sleep 600")))
	}
	for _, run := range runs {
		run.Await("\n")
	}
	listening := p.Sh("ss -Hltnp")
	for i, run := range runs {
		if strings.Contains(listening, fmt.Sprintf("pid=%d,", run.Process.Pid)) {
			t.Errorf("a runner listens on the host: %s", listening)
		}
		p.Agentspec("stop", fmt.Sprint(i+1)).OK()
	}
	for _, run := range runs {
		run.Wait().Prints("1\n")
	}
}

func TestEachRunOfABatchHasItsOwn(t *testing.T) {
	p := onRunc(t)
	p.withCounter()
	p.run("--count", "3", "--", "sh", "-c", countOnce).OK()
	for _, name := range []string{"b1-1", "b1-2", "b1-3"} {
		p.Agentspec("log", name, "--output").OK().Prints("1\n")
	}
}

func TestStreamedDataLastsThroughAResume(t *testing.T) {
	if !testenv.Long() {
		t.Skip("it boots four emulated machines; make test LONG=1 runs it")
	}
	t.Parallel()
	p := newProject(t, "qemu")
	p.withCounter()
	p.Run(countOnce).OK().Prints("1\n")
	p.resume(countOnce).OK().Prints("2\n")
	p.output("counter").Prints("700\n700\n")
}
