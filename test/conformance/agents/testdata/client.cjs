// Hands a prompt to a sandbox with the TypeScript SDK's client, which checks each reply against the tool's schema.
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");

async function main() {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StdioClientTransport({ command: "agentspec", args: ["mcp"], env: process.env }));
  const { tools } = await client.listTools();
  console.log(tools.map((tool) => tool.name).join(" "));
  const call = async (name, args) => {
    const result = await client.callTool({ name, arguments: args }, undefined, { timeout: 300_000 });
    if (result.isError) throw new Error(`${name}: ${result.content[0].text}`);
    return result.structuredContent;
  };
  const { run } = await call("start", { prompt: "the task" });
  const ended = await call("wait", { run, timeoutSeconds: 200 });
  console.log(ended.state, ended.answer, ended.tokens.output > 0);
  console.log((await call("diff", { run })).changes.map((change) => change.path).join(" "));
  console.log((await call("output", { run })).text.includes(ended.answer), (await call("log", { run })).lines.length > 0);
  const fork = await call("fork", { run, command: ["sleep", "600"] });
  console.log((await call("exec", { run: fork.run, command: ["cat", "notes.txt"] })).output.trim());
  await call("stop", { run: fork.run });
  await call("discard", { run: fork.run });
  console.log((await call("list", {})).runs.length);
  await client.close();
}

main();
