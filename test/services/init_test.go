package services

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/agentspec/agentspec/test/testenv"
)

// webApp is a repository as people have them. Its test passes only on a database and a cache that no other run has used.
const webApp = `
-- package.json --
{"name": "shop", "version": "1.0.0", "scripts": {"test": "node test.js"}}
-- .npmrc --
update-notifier=false
-- test.js --
const assert = require("node:assert");
const { execFileSync } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const net = require("node:net");

const sql = (query, url = process.env.DATABASE_URL) =>
  execFileSync("psql", ["-qAt", "-c", query, url], { encoding: "utf8", stdio: "pipe" }).trim();

async function main() {
  sql("insert into orders (item) values ('tea')");
  assert.equal(sql("select string_agg(item, ' ' order by id) from orders"), "seeded migrated tea");
  assert.throws(() => sql("select 1", "postgres://shop:wrong@db/shop"), /password authentication failed/);

  const url = new URL(process.env.REDIS_URL);
  const redis = net.connect(url.port, url.hostname);
  redis.write("INCR visits\r\n");
  assert.equal(String(await once(redis, "data")), ":1\r\n");
  redis.end();

  assert.ok(fs.existsSync("generated"), "prepare has found a program on the PATH of the login shell");
  assert.equal(process.env.API_KEY, "a-key-of-the-user");
  while (!fs.existsSync("/tmp/started")) await new Promise((done) => setTimeout(done, 50));

  console.log("both work");
  await once(process.stdin.resume(), "end");
}
main();
-- db/init.sql --
create table orders (id serial, item text);
insert into orders (item) values ('seeded');
-- .gitignore --
.env
-- .env --
DB_PASSWORD=only-on-this-machine
API_KEY=a-key-of-the-user
-- .env.example --
POSTGRES_TAG=1
DB_PASSWORD=
-- compose.yaml --
services:
  app:
    image: NODE
    command: sleep infinity
    env_file: .env
    volumes: [".:/workspaces/shop:cached"]
    environment:
      DATABASE_URL: postgres://shop:${DB_PASSWORD}@db:5432/shop
      REDIS_URL: redis://localhost:6379
    network_mode: service:cache
    depends_on:
      db: {condition: service_healthy}
  db:
    image: POSTGRES:${POSTGRES_TAG}
    restart: unless-stopped
    environment:
      POSTGRES_USER: shop
      POSTGRES_PASSWORD: ${DB_PASSWORD}
      POSTGRES_DB: shop
      POSTGRES_INITDB_ARGS: --no-sync --auth-host=scram-sha-256
    ports: ["5432:5432"]
    volumes: ["pgdata:/var/lib/postgresql/data", "./db/init.sql:/docker-entrypoint-initdb.d/init.sql:ro"]
    healthcheck: {test: ["CMD-SHELL", "pg_isready -U $$POSTGRES_USER"], interval: 5s}
  cache:
    image: REDIS
    ports: ["6379:6379"]
    healthcheck: {test: ["CMD", "redis-cli", "ping"]}
volumes:
  pgdata:
-- .devcontainer/devcontainer.json --
{
  "dockerComposeFile": "../compose.yaml",
  "service": "app",
  "workspaceFolder": "/workspaces/shop",
  "postCreateCommand": "generate && psql -qc \"insert into orders (item) values ('migrated')\" $DATABASE_URL",
  "postStartCommand": "touch /tmp/started",
  "forwardPorts": [6379, "db:5432"],
}
`

// initWebApp writes the repository, and lets init write its spec.
func (p project) initWebApp(t *testing.T, images stack) {
	names := strings.NewReplacer("image: NODE", "image: "+images.node, "image: REDIS", "image: "+images.redis,
		"image: POSTGRES", "image: "+strings.TrimSuffix(images.postgres, ":1"))
	for _, f := range txtar.Parse([]byte(webApp)).Files {
		p.Write(f.Name, names.Replace(string(f.Data)))
	}
	p.Sh("rm agent.cue; git add .; git commit -qm Begin")
	p.Agentspec("init", "--agent", "none").OK()
	if spec := p.Read("agent.cue"); strings.Contains(spec, "only-on-this-machine") {
		t.Errorf("the spec has the user's password:\n%s", spec)
	}
}

// testAtOnce has several runs of npm test alive together.
func (p project) testAtOnce(t *testing.T, count int) {
	const databasePorts = "ss -Hltn '( sport = :5432 or sport = :6379 )'"
	before := p.Sh(databasePorts)
	held, release, err := os.Pipe()
	testenv.Check(t, err)
	defer held.Close()
	defer release.Close()
	var runs []*testenv.Process
	for range count {
		cmd := p.Command("agentspec", "run", "--trust", "--target", string(p.Runtime.Target), "--", "npm", "test")
		cmd.Stdin = held
		runs = append(runs, p.Start(cmd))
	}
	for _, run := range runs {
		// Pulling the images and making the databases can each take as long as one wait.
		testenv.Eventually(func() bool { return strings.Contains(run.Out.String(), "both work") })
		run.Await("both work")
	}
	listening := p.Sh("ss -Hltnp")
	if now := p.Sh(databasePorts); now != before {
		t.Errorf("the host had %q, and has %q", before, now)
	}
	for _, run := range runs {
		if strings.Contains(listening, fmt.Sprintf("pid=%d,", run.Process.Pid)) {
			t.Errorf("a runner listens on the host: %s", listening)
		}
	}
	release.Close()
	for _, run := range runs {
		run.Wait().OK()
	}
}

func TestAWebAppWorksAfterInit(t *testing.T) {
	test := func(t *testing.T, p project) {
		p.initWebApp(t, pushStack(t, p.registry, testenv.OwnPostgresEntrypoint, ownRedisEntrypoint))
		p.testAtOnce(t, 3)
	}
	t.Parallel()
	t.Run("runc", func(t *testing.T) { test(t, newProject(t, "runc")) })
	if testenv.Long() {
		t.Run("gvisor", func(t *testing.T) { test(t, newProject(t, "gvisor")) })
	}
}

func TestAWebAppWorksWithTheOfficialEntrypoints(t *testing.T) {
	entrypoint := func(image string) string {
		script, err := os.ReadFile(filepath.Join(testenv.Shared(t, "corpus/images"), image, "docker-entrypoint.sh"))
		testenv.Check(t, err)
		return string(script)
	}
	postgres := entrypoint("postgres")
	redis := entrypoint("redis")
	onEachIfLong(t, func(t *testing.T, p project) {
		p.initWebApp(t, pushStack(t, p.registry, postgres, redis))
		p.testAtOnce(t, 1)
		p.output("db").Says("running /docker-entrypoint-initdb.d/init.sql").Says("PostgreSQL init process complete")
	})
}

// An application that runs on the host finds its servers by its .env, at the ports that Compose publishes.
func TestAnAppOfTheHostFindsItsServersAfterInit(t *testing.T) {
	p := onRunc(t)
	p.Write("compose.yaml", fmt.Sprintf(`services: {web: {image: %q, command: [sh, -c, %q], ports: ["8081:80"]}}`, p.busybox, web("page", 80)))
	p.Write(".devcontainer.json", fmt.Sprintf(`{"image": %q}`, p.busybox))
	p.Write(".gitignore", ".env\n")
	p.Write(".env", "WEB_URL=http://localhost:8081\nAPI_KEY=a-key-of-the-user\n")
	p.Sh("rm agent.cue")
	p.Agentspec("init", "--agent", "none").OK()
	p.Run("wget -qO- -Y off $WEB_URL; echo ${API_KEY:-unset}").OK().Prints("page\nunset\n")
}
