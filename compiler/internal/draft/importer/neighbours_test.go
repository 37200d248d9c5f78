package importer

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/test/testenv"
)

func (s spec) service(t *testing.T, name string) plan.Service {
	t.Helper()
	for _, service := range s.Services {
		if service.Name == name {
			return service
		}
	}
	t.Fatalf("there is no service %s in:\n%s", name, s.text)
	return plan.Service{}
}

func (s spec) serviceNames() (names []string) {
	for _, service := range s.Services {
		names = append(names, service.Name)
	}
	return names
}

func TestOtherServicesAreCarriedOver(t *testing.T) {
	s := imported(t, `-- compose.yaml --
services:
  app:
    build: .
    links: ["db:database"]
    environment: {SEARCH: "http://search:9201/", QUEUE_HOST: queue, QUEUE_PORT: 5673, URL: "postgres://db:1234@db/x"}
    depends_on: {schema: {condition: service_completed_successfully}, extra: {condition: service_started, required: false}, search: {condition: service_started}}
  db:
    image: postgres:17
    container_name: shop-db
    hostname: pg
    networks: {back: {aliases: [sql]}}
    command: -c fsync=off
    user: "999:999"
    env_file: db.env
    ports: ["15432:5432"]
    healthcheck: {test: pg_isready -q, start_period: 4m, interval: 10s, retries: 3}
    volumes: ["data:/var/lib/postgresql/data", "./init:/docker-entrypoint-initdb.d", "./wal:/wal", "./kept:/kept"]
    configs: [{source: tuning, target: /etc/tuning.conf}]
    mem_limit: 256m
  schema: {build: {context: tools}, entrypoint: [], command: [up], working_dir: /sql, user: root, depends_on: [db, proxy]}
  queue: {image: "rabbitmq:4", ports: ["15672:15672"], healthcheck: {test: [CMD, rabbitmqctl, status]}}
  search: {image: search, profiles: [heavy], expose: [9200]}
  seed-buckets: {image: tool, entrypoint: [sh, -c, "chown 1 /x"]}
  extra: {image: extra, profiles: [extra]}
  proxy: {image: traefik, volumes: ["/var/run/docker.sock:/s"]}
  front: {image: nginx, depends_on: [app]}
  worker: {image: node, command: npm run worker, volumes: [".:/app"]}
configs: {tuning: {file: tuning.conf}}
networks: {back: {}}
volumes: {data: {}}
-- db.env --
POSTGRES_PASSWORD=test
-- init/a.sql --
-- kept/.gitkeep --
-- tuning.conf --
`)
	equal(t, s.serviceNames(), []string{"db", "queue", "schema", "search", "seed-buckets"})
	db := s.service(t, "db")
	equal(t, db.Role, plan.Role{
		Name: "db", Aliases: []string{"database", "pg", "shop-db", "sql"}, Ports: []uint16{5432},
		Command: []string{"-c", "fsync=off"}, User: "999:999",
		Files: map[string]string{"/docker-entrypoint-initdb.d": "init", "/etc/tuning.conf": "tuning.conf"},
		Data:  []string{"/kept", "/var/lib/postgresql/data", "/wal"},
		Ready: []string{"sh", "-c", "pg_isready -q"}, ReadyWithin: 300,
	})
	equal(t, db.Env, map[string]string{"POSTGRES_PASSWORD": "test"})
	equal(t, db.Limits.Memory, 256<<20)
	schema := s.service(t, "schema")
	equal(t, schema.Role, plan.Role{
		Name: "schema", Entrypoint: []string{}, Command: []string{"up"}, Dir: "/sql", Root: true, After: []string{"db"}, Once: true, ReadyWithin: 120,
	})
	equal(t, schema.Image.Build.Dockerfile, "tools/Dockerfile")
	equal(t, s.service(t, "queue").Ports, []uint16{5672, 5673, 15672})
	equal(t, s.service(t, "queue").Ready, []string{"rabbitmqctl", "status"})
	equal(t, s.service(t, "search").Ports, []uint16{9200, 9201})
	seed := s.service(t, "seed-buckets")
	equal(t, seed.Once && seed.Root, true)
	s.says(t, "service extra: Compose does not start it", "service proxy: it needs the Docker socket", "service front: it depends on the agent's",
		`start: worker: command: ["sh", "-c", "npm run worker"]`, "!127.0.0.1")
}

func TestAServiceGetsNothingOfTheHost(t *testing.T) {
	t.Setenv("HOME", "/home/someone")
	dir := outsideRepository(t, `-- compose.yaml --
services:
  app: {image: debian, volumes: [".:/w"]}
  db:
    image: postgres
    privileged: true
    env_file: ../out/vars
    volumes: ["/etc:/e:ro", "~/.aws:/a", "../out:/o", "./link:/l:ro", "./key.pem:/k.pem:ro", "./.git:/g:ro", "./absent.sql:/a.sql"]
  outside: {build: ../out}
-- .gitignore --
key.pem
-- key.pem --
`, nil)
	s, err := tryImport(t, Options{Files: []string{dir + "/compose.yaml"}, Service: "app", SpecDir: dir})
	testenv.Check(t, err)
	equal(t, s.serviceNames(), []string{"db"})
	db := s.service(t, "db")
	equal(t, len(db.Files)+len(db.Mounts)+len(db.Data)+len(db.Secrets), 0)
	s.says(t, "!CANARY", "privileged (db)", "at /e (db)", "at /a (db)", "at /o (db)", "at /l (db)", "at /k.pem (db)", "at /a.sql (db)", "service outside")
}

func TestASharedNetworkIsLocalhost(t *testing.T) {
	s := imported(t, `-- .devcontainer.json --
{"dockerComposeFile": "c.yaml", "service": "app", "runServices": ["second", "cache"], "forwardPorts": [3000, 5432]}
-- c.yaml --
services:
  app: {image: node, network_mode: "service:db"}
  db: {image: postgres, ports: ["3000:3000"]}
  second: {image: postgres, network_mode: "service:app", environment: {PGPORT: 5433}, depends_on: [app]}
  cache: {image: redis, ports: ["6379:6379"]}
  idle: {image: redis}
`)
	var found []string
	for _, service := range s.Services {
		found = append(found, fmt.Sprint(service.Name, service.Ports, service.Localhost))
	}
	equal(t, found, []string{"cache[6379] false", "db[5432] true", "second[5433] true"})
	equal(t, s.Ports, []uint16{3000})
	s.says(t, "service idle", "forwardPorts 5432")
}

func TestServersForAnApplicationOnTheHost(t *testing.T) {
	s := imported(t, `-- compose.yaml --
services:
  db: {image: postgres, ports: ["5433:5432"]}
  cache: {image: redis, command: redis-server --port 6380, ports: ["127.0.0.1:6380:6380"]}
  inner: {image: memcached}
  main: {image: postgres, ports: ["5432:5432"]}
`)
	equal(t, s.Image.Kind, plan.HostImage)
	equal(t, []bool{s.service(t, "db").Localhost, s.service(t, "cache").Localhost, s.service(t, "inner").Localhost}, []bool{false, true, false})
	equal(t, s.service(t, "cache").Ports, []uint16{6380})
	equal(t, s.service(t, "db").LocalhostPorts, map[uint16]uint16{5433: 5432})
	equal(t, s.service(t, "main").Localhost, true)
	s.says(t, "!Not carried over")
}

func TestAnImageNeedsAVariable(t *testing.T) {
	dir := repository(t, `-- compose.yaml --
services: {app: {image: "node:${NODE}", volumes: [".:/w"]}, db: {image: "postgres:${PG}"}, cache: {image: "redis:${REDIS}"}}
-- .gitignore --
.env
-- .env --
NODE=hidden
-- .env.sample --
NODE=22
PG=16
`)
	o := Options{Files: []string{dir + "/compose.yaml"}}
	s, err := tryImport(t, o)
	testenv.Check(t, err)
	s.says(t, `"node:22"`, `"postgres:16"`, "service cache", "give REDIS a default", "!hidden")

	o.Variables = map[string]string{"PG": "17", "REDIS": "8"}
	testenv.Check(t, os.Remove(dir+"/.env"))
	s, err = tryImport(t, o)
	testenv.Check(t, err)
	s.says(t, `"node:22"`, `"postgres:17"`, `"redis:8"`)
}

func TestALoginThatCannotGetThroughIsReplacedEverywhere(t *testing.T) {
	s := imported(t, `-- compose.yaml --
services:
  app: {build: ., environment: {DATABASE_URL: "postgres://${DB_USER}:${DB_PASSWORD}@db"}}
  db:
    image: postgres
    environment: {POSTGRES_USER: "${DB_USER}", POSTGRES_PASSWORD: "${DB_PASSWORD}"}
    healthcheck: {test: [CMD, pg_isready, -U, "${DB_USER}"]}
-- .gitignore --
.env
-- .env --
DB_USER=hidden
DB_PASSWORD=hidden
-- .env.example --
DB_USER=shop
`)
	db := s.service(t, "db")
	equal(t, s.Env["DATABASE_URL"], "postgres://shop:"+db.Env["POSTGRES_PASSWORD"]+"@db")
	equal(t, db.Ready, []string{"pg_isready", "-U", "shop"})
	equal(t, len(s.AllSecrets()), 0)
	s.says(t, "!hidden", "Throwaway")
}

func TestTooManyServices(t *testing.T) {
	var b strings.Builder
	for i := range plan.MaxServices {
		fmt.Fprintf(&b, "  s%02d: {image: redis}\n", i)
	}
	s := imported(t, "-- compose.yaml --\nservices:\n  app: {build: ., depends_on: [z]}\n  z: {image: redis}\n"+b.String())
	s.service(t, "z")
	s.says(t, "service s31: a run can have 32 services")
}

func (s spec) startLines() (lines []string) {
	for _, process := range s.Start {
		lines = append(lines, process.Name+": "+process.Command[2])
	}
	return lines
}

func TestWhatNeedsAServiceLeavesPrepare(t *testing.T) {
	s := imported(t, `-- .devcontainer.json --
{"dockerComposeFile": "c.yaml", "service": "app", "userEnvProbe": "none",
 "postCreateCommand": "npm i db-migrate && npm run migrate && npm run seed", "postStartCommand": "npm run dev"}
-- c.yaml --
services: {app: {image: node}, db: {image: postgres}}
`)
	equal(t, s.Prepare.Run, []string{"npm i db-migrate"})
	equal(t, s.startLines(), []string{
		"migrate: (npm run migrate && npm run seed) && touch " + migrated,
		"postStart: until test -e " + migrated + "; do sleep 1; done; npm run dev",
	})
}

func TestIgnoredEnvFilesAreReadAtEachRun(t *testing.T) {
	s := imported(t, `-- compose.yaml --
services:
  app: {build: ., env_file: [.env, app.env]}
  db: {image: postgres, env_file: db.env, environment: {POSTGRES_PASSWORD: "${DB_PASSWORD}"}}
  cache: {image: redis, command: "redis-server --requirepass ${DB_PASSWORD}"}
-- .gitignore --
*.env
-- .env --
DB_PASSWORD=hidden
DATABASE_URL=postgres://postgres:hidden@db
-- app.env --
LEVEL=hidden
-- db.env --
LEVEL=hidden
`)
	s.says(t, "!hidden", `DATABASE_URL: {from: dotenv: ".env", env: true`, `LEVEL: {from: dotenv: "app.env"`, `LEVEL: {from: dotenv: "db.env"`)
	equal(t, s.service(t, "db").Env, map[string]string{"POSTGRES_PASSWORD_FILE": "/run/secrets/DB_PASSWORD"})
	equal(t, s.service(t, "db").Secrets[0].File, "/run/secrets/DB_PASSWORD")
	equal(t, s.service(t, "cache").Command, []string{"sh", "-c", `exec redis-server --requirepass "${DB_PASSWORD}"`})
	equal(t, s.service(t, "cache").Secrets[0].Name, "DB_PASSWORD")
}

func TestAStartCommandKeepsItsSudo(t *testing.T) {
	s := imported(t, `-- .devcontainer.json --
{"image": "debian", "userEnvProbe": "none", "postStartCommand": "sudo service cron start"}`)
	equal(t, s.startLines(), []string{"postStart: sudo service cron start"})
	equal(t, s.Sudo, true)
}

func TestOnlyConnectionsAreTakenFromAnIgnoredEnvFile(t *testing.T) {
	s := imported(t, `-- compose.yaml --
services:
  db: {image: postgres, ports: ["5433:5432"], environment: {POSTGRES_DB: shop}}
  cache: {image: redis, ports: ["6379:6379"]}
-- .gitignore --
.env
-- .env --
DATABASE_URL=postgres://me:hidden@localhost:5433/app
PRODUCTION_URL=postgres://me:hidden@db.example.test:5433/app
OTHER_URL=postgres://me:hidden@localhost:5999/app
SITE=http://localhost
PGHOST=localhost
PGPORT=5433
PGDATABASE=shop
REDIS_HOST=127.0.0.1
REDIS_PASSWORD=hidden
REDIS_CLOUD_TOKEN=hidden
SMTP_HOST=mail.example.test
SMTP_PASSWORD=hidden
STRIPE_KEY=hidden
`)
	var names []string
	for _, secret := range s.Secrets {
		names = append(names, secret.Name)
	}
	equal(t, names, []string{"DATABASE_URL", "REDIS_PASSWORD"})
	equal(t, s.Env, map[string]string{"PGHOST": "localhost", "PGPORT": "5433", "PGDATABASE": "shop", "REDIS_HOST": "127.0.0.1"})
	s.says(t, `dotenv: ".env"`, "!hidden")
}

func TestASettingAsInTheExampleIsNoSecret(t *testing.T) {
	s := imported(t, `-- compose.yaml --
services: {app: {image: node, env_file: .env}}
-- .gitignore --
.env
-- .env --
NODE_ENV=development
REGION=hidden
API_KEY=changeme
-- .env.example --
NODE_ENV=development
REGION=
API_KEY=changeme
`)
	equal(t, s.Env, map[string]string{"NODE_ENV": "development"})
	equal(t, len(s.Secrets), 2)
	s.says(t, "!hidden", "!changeme")
}
