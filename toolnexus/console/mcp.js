// Calls of tools and reads of resources, as an MCP client makes them.

import { ROOT, isTransient, parse, send, token } from "./api.js";

/** @import { Json } from "./api.js" */

const VERSION = "2026-07-28";
const APP_TYPE = "text/html;profile=mcp-app";
const META = {
  "io.modelcontextprotocol/protocolVersion": VERSION,
  "io.modelcontextprotocol/clientCapabilities": {
    elicitation: { form: {}, url: {} },
    extensions: { "io.modelcontextprotocol/tasks": {}, "io.modelcontextprotocol/ui": { mimeTypes: [APP_TYPE] } },
  },
};
/** A browser sends at most 64 KiB from a page that is closing, and a character may have three bytes. */
const MAX_KEEPALIVE_CHARACTERS = 20_000;
/** How many further questions of a call that has been left are dismissed. */
const MAX_DISMISSALS = 8;

/** @type {(params: Json, method?: string) => Json} */
const request = (params, method = "tools/call") => ({ jsonrpc: "2.0", id: 1, method, params });

/** @param {Json} value */
function headerValue(value) {
  const text = typeof value === "string" ? value : JSON.stringify(value);
  if (/^[\w.-]*$/.test(text)) return text;
  return `=?base64?${btoa(Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join(""))}?=`;
}

/**
 * The headers that a schema wants its arguments repeated in.
 * @type {(schema: Json, value: Json) => string[][]}
 */
const mirrored = (schema, value) =>
  Object.entries(schema?.properties ?? {}).flatMap(([name, property]) => {
    const [header, given] = [property?.["x-mcp-header"], value?.[name] ?? null];
    return [...(header && given !== null ? [[`Mcp-Param-${header}`, headerValue(given)]] : []), ...mirrored(property, given)];
  });

/** @type {(method: string, params: Json, headers: string[][], options: { signal?: AbortSignal, keepalive?: boolean }) => Promise<Json>} */
async function exchange(method, params, more, options) {
  const headers = {
    Accept: "application/json",
    "MCP-Protocol-Version": VERSION,
    "Mcp-Method": method,
    "Mcp-Name": headerValue(params.name ?? params.uri),
    ...Object.fromEntries(more),
  };
  const response = await send("/mcp", request({ ...params, _meta: META }, method), { headers, ...options });
  const { result, error } = parse(await response.text());
  if (error) throw new Error(error.message);
  return result;
}

/** @type {(uri: string, signal: AbortSignal) => Promise<Json>} */
export const readResource = (uri, signal) => exchange("resources/read", { uri }, [], { signal });

/**
 * Calls a tool, and answers its questions through `ask`. Gives its result, or its task.
 *
 * A server may hold the call open for an answer, and can then ask nobody else. So if `signal` aborts while a question is
 * shown, that question is declined.
 * @param {Json} tool Its definition.
 * @param {Json} given The arguments.
 * @param {AbortSignal} signal
 * @param {(params: Json, respond: (response: Json) => Promise<void>) => void} ask Shows an elicitation. If `respond`
 *   fails, the question is still open.
 * @returns {Promise<Json>}
 */
export async function call(tool, given, signal, ask) {
  const [params, headers] = [{ name: tool.name, arguments: given }, mirrored(tool.inputSchema, given)];
  /** @type {(round: Json, response: Json) => Json} The parameters that answer the first question of a round. */
  const answering = ({ requestState, inputRequests }, response) => ({ ...params, requestState, inputResponses: { [Object.keys(inputRequests)[0]]: response } });

  /** @param {Json} round @param {string} action */
  const leave = async (round, action) => {
    // Nobody sees the questions that follow, so those are dismissed, and not declined.
    for (let count = 0; round.resultType === "input_required" && count <= MAX_DISMISSALS; count++) {
      const answer = answering(round, { action: count ? "cancel" : action });
      round = await exchange("tools/call", answer, headers, { keepalive: JSON.stringify(answer).length < MAX_KEEPALIVE_CHARACTERS });
    }
  };

  /** @type {(round: Json) => Promise<Json>} Gives the round that follows a question. */
  const next = (round) =>
    new Promise((resolve, reject) => {
      /** @param {string} action */
      const giveUp = (action) => {
        // There is nobody left to tell of a failure, and the question then expires.
        leave(round, action).catch(() => {});
        reject(new Error("Stopped."));
      };
      if (signal.aborted) return giveUp("cancel");
      const onLeave = () => giveUp("decline");
      signal.addEventListener("abort", onLeave);
      ask(Object.values(round.inputRequests)[0].params, async (response) => {
        signal.removeEventListener("abort", onLeave);
        try {
          resolve(await exchange("tools/call", answering(round, response), headers, { signal }));
        } catch (error) {
          if (!isTransient(error)) return reject(error);
          signal.addEventListener("abort", onLeave);
          throw error;
        }
      });
    });

  let round = await exchange("tools/call", params, headers, { signal });
  while (round.resultType === "input_required") round = await next(round);
  return round;
}

/** @type {(text: string) => string} */
const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/**
 * The same call for a shell, with a variable in place of the token.
 * @type {(tool: Json, given: Json) => string}
 */
export const curl = (tool, given) =>
  [
    `curl ${quoted(`${ROOT}/mcp`)}`,
    "-H 'Content-Type: application/json'",
    ...(token.get() ? ['-H "Authorization: Bearer $TOKEN"'] : []),
    `-d ${quoted(JSON.stringify(request({ name: tool.name, arguments: given })))}`,
  ].join(" \\\n  ");
