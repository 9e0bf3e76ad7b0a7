// Requests to the program, and what it last said of itself.

/** @typedef {any} Json What a tool, a peer or a schema may hold. */
/** @typedef {{ name: string, description: string, path: string }} Agent */
/** @typedef {{ caller: string | null, tenant: string | null, agent: string }} Scope */
/**
 * @typedef {object} Task A task as a list has it.
 * @property {Scope} scope
 * @property {string} id
 * @property {string} contextId
 * @property {string} messageId That of its first message.
 * @property {string} state
 * @property {string} at When it came to that state.
 * @property {string} asked The start of its first message.
 * @property {string | null} status What it says of itself, unless it has ended.
 * @property {boolean} asks Whether it may have a question for its caller.
 */
/**
 * @typedef {object} Overview
 * @property {string} name
 * @property {string} version
 * @property {string | null} caller
 * @property {boolean} operator
 * @property {string} generation It changes whenever the tools do.
 * @property {number} faults The sources that are down, and the mistakes in the config.
 * @property {boolean} approvals Whether the program has the routes `/approvals`.
 * @property {number} requestBytes
 * @property {Agent[]} agents
 */
/** @typedef {(main: HTMLElement, signal: AbortSignal) => ((chosen: string) => void) | void} View It may give what shows one of its items. */

/** Where the app is mounted, behind whatever proxy. */
export const ROOT = new URL("..", import.meta.url).href.replace(/\/$/, "");
const TOKEN = `toolnexus token ${ROOT}`;
/** A read that takes longer has lost its connection without a word. */
const READ_TIMEOUT_MS = 30_000;

/** @type {Overview} */
export const overview = { name: "", version: "", caller: null, operator: false, generation: "", faults: 0, approvals: false, requestBytes: 0, agents: [] };

/** It lasts as long as the tab. It is no cookie, so the browser never sends it by itself. */
export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  /** @param {string} value */
  set: (value) => (value ? sessionStorage.setItem(TOKEN, value) : sessionStorage.removeItem(TOKEN)),
};

export class Unreachable extends Error {
  constructor() {
    super("The program does not answer. Is it still running?");
  }
}

export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @type {(error: unknown) => boolean} Whether the same request may well succeed a little later. */
export const isTransient = (error) => error instanceof Unreachable || (error instanceof Refusal && [429, 502, 503, 504].includes(error.status));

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

/** Characters that show nothing, or that change how their neighbours are shown. */
const INVISIBLE = /[\p{Default_Ignorable_Code_Point}\p{Cf}\p{Zl}\p{Zp}\x7f-\x9f]/gu;

/** @type {(character: string) => string} */
const escaped = (character) => character.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);

/**
 * JSON for a person to read, in which nothing can hide.
 * @type {(value: Json, indent?: number) => string}
 */
export const pretty = (value, indent = 2) => JSON.stringify(value ?? null, null, indent).replace(INVISIBLE, escaped);

/** Control characters other than a tab and a line end. A lone carriage return ends a comment, but starts no new line here. */
const CONTROLS = /[^\P{Cc}\t\n\r]|\r(?!\n)/gu;
/** The invisible characters that emoji and some scripts are written with. */
const JOINERS = ["\u200c", "\u200d", "\ufe0f"];

/**
 * Code in which nothing can hide.
 * @type {(code: string) => string}
 */
export const visibleCode = (code) => code.replace(CONTROLS, escaped).replace(INVISIBLE, escaped);

/**
 * The same for prose, which keeps the joiners.
 * @type {(text: string) => string}
 */
export const visibleText = (text) => text.replace(CONTROLS, escaped).replace(INVISIBLE, (character) => (JOINERS.includes(character) ? character : escaped(character)));

/**
 * @param {string} path
 * @param {Json} [body] Without one it is a GET.
 * @param {{ headers?: Record<string, string>, signal?: AbortSignal, keepalive?: boolean }} [options]
 */
export async function send(path, body, { headers, signal, keepalive } = {}) {
  const all = new Headers({ "Content-Type": "application/json", ...headers });
  if (token.get()) all.set("Authorization", `Bearer ${token.get()}`);
  const request = { method: body ? "POST" : "GET", headers: all, body: JSON.stringify(body), signal, keepalive };
  const response = await fetch(ROOT + path, request).catch((error) => {
    throw error.name === "AbortError" ? new Error("Stopped.") : new Unreachable();
  });
  if (response.ok) return response;
  const text = await response.text();
  const said = response.headers.get("Content-Type")?.includes("json") ? parse(text).error : text.slice(0, 500);
  throw new Refusal(response.status, said?.message || said || `HTTP ${response.status}`);
}

/** @type {(path: string, body?: Json, headers?: Record<string, string>) => Promise<Json>} */
export const read = async (path, body, headers) => parse(await (await send(path, body, { headers, signal: AbortSignal.timeout(READ_TIMEOUT_MS) })).text());

/** @type {(operation: string, body?: Json) => Promise<Json>} */
export const ask = (operation, body = {}) => read(`/console/api/${operation}`, body, { "X-Toolnexus-Console": "1" });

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
