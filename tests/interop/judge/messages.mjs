// messages.mjs FOLDER FIXTURE EVERYTHING SUITE: has a client of each revision use a gateway, and checks every message
// that the gateway has sent, to that client and to its servers.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

import { ASKING, ELICITING, FAILING, PLAIN, PROMPTS, URIS } from "./calls.mjs";
import { Client, answers } from "./client.mjs";
import { LEGACY, MODERN, check } from "./types.mjs";

const [folder, fixture, everything, suite] = process.argv.slice(2);
const TASKS = { "io.modelcontextprotocol/tasks": {} };

/** Checks the messages of `senders` in the transcript of one connection, and returns what each was. */
function judge(transcript, senders) {
  const greeting = transcript.find(({ message }) => message.result?.protocolVersion);
  const requests = new Map();
  const kinds = [];
  for (const { sender, message } of transcript) {
    if (message.method) requests.set(`${sender} ${message.id}`, message);
    if (!senders.includes(sender)) continue;

    const request = requests.get(`${sender === "Client" ? "Server" : "Client"} ${message.id}`);
    // These two come before there is a session.
    const stated = { "server/discover": MODERN, initialize: message.params?.protocolVersion }[message.method];
    const revision = stated ?? greeting?.message.result.protocolVersion ?? MODERN;
    try {
      check(message, revision, sender, request);
    } catch (cause) {
      throw new Error(`invalid in ${revision}: ${JSON.stringify(message).slice(0, 2000)}`, { cause });
    }
    kinds.push(message.method ?? `${request.method} ${message.error ? "error" : "result"}`);
  }
  return kinds;
}

async function succeed(client, method, params, extensions) {
  const response = await client.request(method, params, extensions);
  assert.ok(response.result && !response.result.isError, `${JSON.stringify(params)}: ${JSON.stringify(response)}`);
  return response.result;
}

async function useTools(client) {
  const canElicit = client.revision >= "2025-06-18";
  for (const [name, args] of [...PLAIN, ...ASKING, ...(canElicit ? ELICITING : [])]) {
    await succeed(client, "tools/call", { name, arguments: args });
  }
  for (const [name, args] of [...FAILING, ...(canElicit ? [] : ELICITING)]) {
    await client.request("tools/call", { name, arguments: args });
  }
  await succeed(client, "tools/call", { name: "suite_test_trigger_tool_change" });
}

async function useLegacyTasks(client) {
  const research = { name: "everything_simulate-research-query", arguments: { topic: "bees", ambiguous: true } };
  for (const call of [research, { name: "own_interview" }]) {
    const { taskId } = (await succeed(client, "tools/call", { ...call, task: {} })).task;
    await succeed(client, "tasks/result", { taskId });
    await succeed(client, "tasks/get", { taskId });
  }
  const { taskId } = (await succeed(client, "tools/call", { name: "own_hang", task: {} })).task;
  await succeed(client, "tasks/cancel", { taskId });
}

async function useModernTasks(client) {
  const { taskId } = await succeed(client, "tools/call", { name: "own_interview" }, TASKS);
  for (let polls = 0; polls < 600; polls++) {
    const { status, inputRequests } = await succeed(client, "tasks/get", { taskId }, TASKS);
    if (status === "completed") return;
    if (inputRequests) await succeed(client, "tasks/update", { taskId, inputResponses: answers(inputRequests) }, TASKS);
    await sleep(50);
  }
  assert.fail("the task does not end");
}

async function use(client) {
  await client.open();
  if (client.revision === MODERN) {
    const notifications = { toolsListChanged: true, resourceSubscriptions: ["notes://1"] };
    client.request("subscriptions/listen", { notifications });
  } else {
    await succeed(client, "ping");
    await succeed(client, "logging/setLevel", { level: "debug" });
    await succeed(client, "resources/subscribe", { uri: "notes://1" });
    await succeed(client, "resources/subscribe", { uri: URIS[0] });
  }
  for (const list of ["tools", "prompts", "resources", "resources/templates"]) await succeed(client, `${list}/list`);

  await useTools(client);
  for (const [name, args] of PROMPTS) await succeed(client, "prompts/get", { name, arguments: args });
  for (const uri of URIS) await succeed(client, "resources/read", { uri });
  await client.request("resources/read", { uri: "missing://1" });
  for (const name of ["everything_completable-prompt", "awkward_sloppy"]) {
    const argument = { name: "department", value: "E" };
    await succeed(client, "completion/complete", { ref: { type: "ref/prompt", name }, argument });
  }

  if (client.revision === MODERN) await useModernTasks(client);
  else client.send({ method: "notifications/roots/list_changed" });
  if (client.revision === "2025-11-25") await useLegacyTasks(client);
}

/** Runs one gateway, whose `server-everything` speaks the client's revision if it can. */
async function run(revision) {
  const log = (name) => `${folder}/${revision}-${name}.jsonl`;
  const asked = revision === MODERN ? LEGACY.at(-1) : revision;
  const tee = (name, ...command) => ({ command: ["node", "tee.mjs", log(name), asked, ...command] });
  const mcpServers = {
    everything: tee("everything", "node", everything, "stdio"),
    awkward: tee("awkward", "node", "awkward.mjs"),
    own: tee("own", fixture, "--stdio"),
    suite: { url: `${suite}/mcp` },
  };
  const config = `${folder}/gateway.json`;
  writeFileSync(config, JSON.stringify({ mcpServers, toolnexus: { limits: { startupWaitMs: 60000 } } }));

  const client = new Client(revision, fixture, ["--stdio", "--config", config]);
  try {
    await use(client);
  } finally {
    await client.close();
  }

  const read = (name) => readFileSync(log(name), "utf8").trim().split("\n").map(JSON.parse);
  const toClient = judge(client.transcript, ["Server"]);
  const toServers = [
    ...judge(read("everything"), ["Client"]),
    ...judge(read("awkward"), ["Client"]),
    ...judge(read("own"), ["Client", "Server"]),
  ];
  for (const kind of ["notifications/progress", "notifications/message", "notifications/resources/updated"]) {
    assert.ok(toClient.includes(kind), `the client got no ${kind}`);
  }
  assert.ok(toServers.includes("sampling/createMessage result"));
  console.log(`${revision}: ${toClient.length} valid messages to the client, and ${toServers.length} with the servers`);

  // The judge must be able to fail, and what the awkward server itself sends is valid in no revision.
  const sloppy = read("awkward").findLast(({ message }) => message.result?.content).message;
  assert.throws(() => check(sloppy, revision, "Server", { method: "tools/call" }));
}

for (const revision of [...LEGACY, MODERN]) await run(revision);
