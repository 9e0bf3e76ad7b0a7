// A call of a tool as an MCP client makes it.

import { ROOT, parse, send, token } from "./api.js";

/** @import { Json } from "./api.js" */

const VERSION = "2026-07-28";
const META = {
  "io.modelcontextprotocol/protocolVersion": VERSION,
  "io.modelcontextprotocol/clientCapabilities": { elicitation: { form: {}, url: {} }, extensions: { "io.modelcontextprotocol/tasks": {} } },
};

/** @type {(params: Json) => Json} */
const request = (params) => ({ jsonrpc: "2.0", id: 1, method: "tools/call", params });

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

/**
 * @param {Json} tool Its definition.
 * @param {Json} params The arguments, and the answers to its questions.
 * @param {AbortSignal} signal
 * @returns {Promise<Json>}
 */
export async function call(tool, params, signal) {
  const headers = {
    Accept: "application/json",
    "MCP-Protocol-Version": VERSION,
    "Mcp-Method": "tools/call",
    "Mcp-Name": headerValue(tool.name),
    ...Object.fromEntries(mirrored(tool.inputSchema, params.arguments)),
  };
  const response = await send("/mcp", request({ name: tool.name, ...params, _meta: META }), { headers, signal });
  const { result, error } = parse(await response.text());
  if (error) throw new Error(error.message);
  return result;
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
