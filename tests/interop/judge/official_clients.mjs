// official_clients.mjs GATEWAY: the official client of each legacy revision uses a gateway over HTTP.

import assert from "node:assert/strict";

import { PLAIN } from "./calls.mjs";
import { LEGACY } from "./types.mjs";

const [gateway] = process.argv.slice(2);

async function connect(revision, fetcher = fetch) {
  const { Client } = await import(`sdk-${revision}/client/index.js`);
  const client = new Client({ name: "judge", version: "1" }, { capabilities: {} });
  if (revision === "2024-11-05") {
    const { SSEClientTransport } = await import(`sdk-${revision}/client/sse.js`);
    await client.connect(new SSEClientTransport(new URL(`${gateway}/mcp/sse`)));
  } else {
    const { StreamableHTTPClientTransport } = await import(`sdk-${revision}/client/streamableHttp.js`);
    await client.connect(new StreamableHTTPClientTransport(new URL(`${gateway}/mcp`), { fetch: fetcher }));
  }
  return client;
}

/** A client that has listed the tools also checks each result against its output schema. */
async function callEverything(revision) {
  const client = await connect(revision);
  const listed = (await client.listTools()).tools.map((tool) => tool.name);
  for (const [name, args] of PLAIN.filter(([name]) => !name.startsWith("own_"))) {
    assert.ok(listed.includes(name), name);
    const result = await client.callTool({ name, arguments: args });
    assert.ok(!result.isError, JSON.stringify(result));
  }
  await client.close();
}

/** Breaks the stream of a call after its first event, as a proxy might. */
async function resumeBrokenStream() {
  let resumptions = 0;
  const client = await connect("2025-11-25", async (url, init) => {
    resumptions += new Headers(init.headers).has("last-event-id");
    const response = await fetch(url, init);
    if (!init.body?.includes("tools/call")) return response;
    const reader = response.body.getReader();
    const { value: firstEvent } = await reader.read();
    await reader.cancel();
    return new Response(firstEvent, response);
  });

  const progress = [];
  const onprogress = (report) => progress.push(report.progress);
  const call = { name: "steps", arguments: { count: 3, pause_ms: 700 } };
  const reporting = await client.callTool(call, undefined, { onprogress });
  const silent = await client.callTool({ name: "steps", arguments: { count: 1, pause_ms: 4000 } });

  assert.deepEqual([reporting.content[0].text, silent.content[0].text], ["done", "done"]);
  assert.deepEqual([progress, resumptions], [[1, 2, 3], 2]);
  await client.close();
}

async function callAsTask() {
  const client = await connect("2025-11-25");
  await client.listTools();
  const call = { name: "everything_simulate-research-query", arguments: { topic: "bees" } };
  const messages = [];
  for await (const message of client.experimental.tasks.callToolStream(call)) messages.push(message);

  assert.equal(messages[0].type, "taskCreated");
  assert.match(messages.at(-1).result.content[0].text, /bees/);
  await client.close();
}

for (const revision of LEGACY) await callEverything(revision);
await resumeBrokenStream();
await callAsTask();
console.log("each official client has done its work");
