// This program uses testcontainers as a test suite would, and prints what it finds.
// It takes the images from BUSYBOX and POSTGRES.
import { PostgreSqlContainer } from "@testcontainers/postgresql";
import pg from "pg";
import { GenericContainer, Network, Wait } from "testcontainers";

async function postgres() {
  const db = await new PostgreSqlContainer(process.env.POSTGRES)
    .withCopyFilesToContainer([{ source: "init.sql", target: "/docker-entrypoint-initdb.d/init.sql" }])
    .withStartupTimeout(600_000) // This is enough for PostgreSQL to make its files in an emulated machine.
    .start();
  const client = new pg.Client({ connectionString: db.getConnectionUri() });
  await client.connect();
  const { rows } = await client.query("select word from greetings");
  console.log("query:", rows[0].word);
  await client.end();
  await db.stop();
}

async function firstLine(container) {
  for await (const chunk of await container.logs()) {
    return chunk.toString().trim();
  }
}

async function generic() {
  const group = await new Network().start();
  const web = await new GenericContainer(process.env.BUSYBOX)
    .withCommand(["sh", "-c", "sleep 0.3; echo starting; exec httpd -f -p 8080 -h /www"])
    .withExposedPorts(8080)
    .withCopyContentToContainer([{ content: "page", target: "/www/index.html" }])
    .withNetwork(group)
    .withNetworkAliases("web")
    .withWaitStrategy(Wait.forAll([Wait.forLogMessage("starting"), Wait.forListeningPorts(), Wait.forHttp("/", 8080)]))
    .start();
  const reply = await fetch(`http://${web.getHost()}:${web.getMappedPort(8080)}`);
  console.log("http:", await reply.text());
  console.log("logs:", await firstLine(web));

  const archive = await (await web.copyArchiveFromContainer("/www/index.html")).toArray();
  console.log("file:", Buffer.concat(archive).includes("page\0") ? "page" : "missing");

  const { output, exitCode } = await web.exec(["sh", "-c", "echo inside; exit 3"]);
  console.log("exec:", output.trim(), exitCode);

  const peer = await new GenericContainer(process.env.BUSYBOX)
    .withCommand(["wget", "-qO-", "http://web:8080"])
    .withNetwork(group)
    .withWaitStrategy(Wait.forOneShotStartup())
    .start();
  console.log("peer:", await firstLine(peer));

  await peer.stop();
  await web.stop();
  await group.stop();
}

// A stream of logs does not keep Node running. In a suite, the test runner's timer does.
const timer = setInterval(() => {}, 1000);
await { postgres, generic }[process.argv[2]]();
clearInterval(timer);
