// A client of any revision for a server on stdio. It checks nothing, and keeps every message as it was sent.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

import { MODERN } from "./types.mjs";

/** It declares everything in every revision, as some real clients do. */
const CAPABILITIES = { roots: { listChanged: true }, sampling: { tools: {} }, elicitation: { form: {}, url: {} } };
const INFO = { name: "judge", version: "1" };

/** A value that fits one field of a form. */
function valueFor(field) {
  const option = field.enum?.[0] ?? (field.oneOf ?? field.anyOf)?.[0].const;
  const formatted = { email: "a@example.com", uri: "https://example.com", date: "2026-01-01" }[field.format];
  if (field.type === "array") return [valueFor(field.items)];
  return field.default ?? option ?? formatted ?? { string: "text", boolean: true }[field.type] ?? field.minimum ?? 1;
}

export function answer({ method, params }) {
  switch (method) {
    case "roots/list":
      return { roots: [{ uri: "file:///project" }] };
    case "sampling/createMessage":
      return { role: "assistant", model: "m", content: { type: "text", text: "A reply." } };
    case "elicitation/create": {
      const fields = Object.entries(params.requestedSchema?.properties ?? {});
      return { action: "accept", content: Object.fromEntries(fields.map(([name, field]) => [name, valueFor(field)])) };
    }
    default:
      return {};
  }
}

export class Client {
  transcript = [];
  #waiting = new Map();

  constructor(revision, command, args) {
    this.revision = revision;
    this.server = spawn(command, args, { stdio: ["pipe", "pipe", "ignore"] });
    createInterface({ input: this.server.stdout }).on("line", (line) => this.#receive(JSON.parse(line)));
  }

  async open() {
    if (this.revision === MODERN) return this.request("server/discover");
    await this.request("initialize", { protocolVersion: this.revision, capabilities: CAPABILITIES, clientInfo: INFO });
    this.send({ method: "notifications/initialized" });
  }

  async close() {
    this.server.stdin.end();
    await once(this.server, "exit");
  }

  send(members) {
    const message = { jsonrpc: "2.0", ...members };
    this.transcript.push({ sender: "Client", message });
    this.server.stdin.write(`${JSON.stringify(message)}\n`);
  }

  #receive(message) {
    this.transcript.push({ sender: "Server", message });
    if (!message.method) this.#waiting.get(message.id)?.(message);
    else if ("id" in message) this.send({ id: message.id, result: answer(message) });
  }

  /** Makes a request, answers its questions, and returns the last response. */
  async request(method, params = {}, extensions = {}) {
    const id = this.transcript.length;
    const _meta = { progressToken: id };
    if (this.revision === MODERN) {
      _meta["io.modelcontextprotocol/protocolVersion"] = MODERN;
      _meta["io.modelcontextprotocol/clientCapabilities"] = { ...CAPABILITIES, extensions };
      _meta["io.modelcontextprotocol/logLevel"] = "debug";
    }
    this.send({ id, method, params: { ...params, _meta } });
    const response = await new Promise((resolve) => this.#waiting.set(id, resolve));

    if (response.result?.resultType !== "input_required") return response;
    const { inputRequests, requestState } = response.result;
    return this.request(method, { ...params, requestState, inputResponses: answers(inputRequests) }, extensions);
  }
}

export function answers(questions) {
  return Object.fromEntries(Object.entries(questions).map(([key, question]) => [key, answer(question)]));
}
