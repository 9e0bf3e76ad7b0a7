// Checks a message with the types of the official TypeScript SDK, in the last release for the message's revision.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";

import { CreateTaskResultSchema, DetailedTaskSchema } from "@modelcontextprotocol/core/ext/tasks";

export const LEGACY = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];
export const MODERN = "2026-07-28";

/** The name of the type of each method's result. Any other method has an empty one. */
const RESULTS = {
  "completion/complete": "Complete",
  "elicitation/create": "Elicit",
  initialize: "Initialize",
  "prompts/get": "GetPrompt",
  "prompts/list": "ListPrompts",
  "resources/list": "ListResources",
  "resources/read": "ReadResource",
  "resources/templates/list": "ListResourceTemplates",
  "roots/list": "ListRoots",
  "sampling/createMessage": "CreateMessage",
  "tasks/cancel": "CancelTask",
  "tasks/get": "GetTask",
  "tasks/result": "CallTool",
  "tools/call": "CallTool",
  "tools/list": "ListTools",
};

const types = {};
for (const revision of LEGACY) {
  types[revision] = await import(`sdk-${revision}/types.js`);
  assert.equal(types[revision].LATEST_PROTOCOL_VERSION, revision);
}

/** The SDK's public types accept every revision at once. Those of the modern one alone are in a file of its own. */
async function modernCodec() {
  const folder = new URL(".", import.meta.resolve("@modelcontextprotocol/client"));
  const file = readdirSync(folder).find((name) => /^src-.*\.mjs$/.test(name));
  const exported = Object.values(await import(new URL(file, folder)));
  return exported.find((item) => item?.name === "codecForVersion")(MODERN);
}
const codec = await modernCodec();

/**
 * Throws unless `message` is valid in `revision`.
 * `sender` is "Client" or "Server", and `request` is the one that the message answers, if any.
 */
export function check(message, revision, sender, request) {
  (types[revision] ?? types[LEGACY.at(-1)]).JSONRPCMessageSchema.parse(message);
  if (message.error) return;
  if (revision === MODERN) return checkModern(message, request);

  const { method, params, result } = message;
  if (method) {
    types[revision][`${sender}${"id" in message ? "Request" : "Notification"}Schema`].parse({ method, params });
  } else {
    const name = request.params?.task && result.task ? "CreateTask" : (RESULTS[request.method] ?? "Empty");
    types[revision][`${name}ResultSchema`].parse(result);
  }
}

function checkModern({ id, method, params, result }, request) {
  const expectValid = (verdict) => assert.ok(verdict.ok, verdict.message ?? verdict.reason);
  if (method && id === undefined) {
    expectValid(codec.validateNotification(method, { method, params }));
  } else if (method) {
    assert.deepEqual(codec.validateEnvelopeMeta(params._meta), []);
    // The requests of an extension have no type, apart from their `_meta`.
    if (!method.startsWith("tasks/")) expectValid(codec.validateRequest(method, { method, params }));
  } else if (result.resultType === "task") {
    CreateTaskResultSchema.parse(result);
  } else {
    assert.ifError(codec.decodeResult(request.method, result).error);
    if (request.method === "tasks/get") DetailedTaskSchema.parse(result);
    for (const question of Object.values(result.inputRequests ?? {})) {
      expectValid(codec.validateInputRequest(question.method, question));
    }
  }
}
