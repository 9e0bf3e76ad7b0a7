// Requests to the program, and what it last said of itself.

/** @typedef {any} Json What a tool, a peer or a schema may hold. */
/** @typedef {{ name: string, description: string, path: string }} Agent */
/**
 * @typedef {object} Source
 * @property {string} name
 * @property {string} source
 * @property {string} state
 * @property {string | null} error
 * @property {string[]} stderr
 * @property {string[]} skipped
 * @property {string | null} protocol
 * @property {number} tools
 * @property {number | null} elapsedMs
 */
/** @typedef {{ name: string, version: string, caller: string | null, operator: boolean, generation: number, sources: Source[], agents: Agent[] }} Overview */
/** @typedef {(main: HTMLElement, signal: AbortSignal) => ((chosen: string) => void) | void} View It may give what shows one of its items. */

/** Where the app is mounted, behind whatever proxy. */
export const ROOT = new URL("..", import.meta.url).href.replace(/\/$/, "");
const TOKEN = `toolnexus token ${ROOT}`;

/** @type {Overview} */
export const overview = { name: "", version: "", caller: null, operator: false, generation: -1, sources: [], agents: [] };

/** It lasts as long as the tab. It is no cookie, so the browser never sends it by itself. */
export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  /** @param {string} value */
  set: (value) => (value ? sessionStorage.setItem(TOKEN, value) : sessionStorage.removeItem(TOKEN)),
};

export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * JSON, with each integer that a float would round kept as it is written.
 * @param {string} text
 * @returns {Json}
 */
export function parse(text) {
  /** @type {(key: string, value: Json, context?: { source: string }) => Json} */
  const keep = (_, value, context) =>
    context && Number.isInteger(value) && !Number.isSafeInteger(value) ? /** @type {Json} */ (JSON).rawJSON(context.source) : value;
  return JSON.parse(text, /\d{16}/.test(text) ? keep : undefined);
}

/** @type {(value: Json) => string} */
export const pretty = (value) => JSON.stringify(value, null, 2);

/**
 * @param {string} path
 * @param {Json} [body] Without one it is a GET.
 * @param {{ headers?: Record<string, string>, signal?: AbortSignal }} [options]
 */
export async function send(path, body, { headers, signal } = {}) {
  const all = new Headers({ "Content-Type": "application/json", ...headers });
  if (token.get()) all.set("Authorization", `Bearer ${token.get()}`);
  const response = await fetch(ROOT + path, { method: body ? "POST" : "GET", headers: all, body: JSON.stringify(body), signal }).catch(() => {
    throw new Error(signal?.aborted ? "Stopped." : "The program does not answer. Is it still running?");
  });
  if (response.ok) return response;
  const text = await response.text();
  const said = response.headers.get("Content-Type")?.includes("json") ? parse(text).error?.message : text.slice(0, 500);
  throw new Refusal(response.status, said || `HTTP ${response.status}`);
}

/** @type {(operation: string, body?: Json) => Promise<Json>} */
export const ask = async (operation, body = {}) =>
  parse(await (await send(`/console/api/${operation}`, body, { headers: { "X-Toolnexus-Console": "1" } })).text());

/**
 * The JSON of each server-sent event.
 * @param {Response} response
 * @returns {AsyncGenerator<Json>}
 */
export async function* events(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; reader && !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop() ?? "";
    yield* lines.filter((line) => line.startsWith("data:")).map((line) => parse(line.slice("data:".length)));
  }
}

/** `crypto.randomUUID` is there only on https and on loopback. */
export const newId = () => crypto.getRandomValues(new BigUint64Array(2)).join("-");
