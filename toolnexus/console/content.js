// Results and messages: MCP's content blocks, and A2A's parts.

import { pretty } from "./api.js";
import { h, outside } from "./dom.js";

/** @import { Json } from "./api.js" */

/** @type {(value: Json) => HTMLElement} */
export const json = (value) => h("pre", { tabindex: 0 }, pretty(value));

/** @type {(words: string) => HTMLElement} */
export const text = (words) => h("div", "text", words);

/** @type {(type: string | undefined, base64: string, name: string | undefined) => HTMLElement} */
function media(type, base64, name) {
  const [, kind] = /^(image|audio)\/[\w.+-]+$/.exec(type ?? "") ?? [];
  if (kind === "image") return h("img", { src: `data:${type};base64,${base64}`, alt: name ?? "A picture" });
  if (kind === "audio") return h("audio", { src: `data:${type};base64,${base64}`, controls: true });
  const label = `Save ${name ?? "the file"} (${type ?? "unknown type"})`;
  return h("a", { href: `data:application/octet-stream;base64,${base64}`, download: name ?? true }, label);
}

/** @param {Json} block */
function content(block) {
  const held = block?.resource ?? block ?? {};
  if (typeof held.text === "string") return text(held.text);
  if (held.data ?? held.blob) return media(held.mimeType, held.data ?? held.blob, held.uri);
  return typeof held.uri === "string" ? outside(held.uri) : json(block);
}

/**
 * @param {Json} called A tool's result.
 * @returns {HTMLElement[]}
 */
export function result({ content: blocks = [], structuredContent }) {
  const structured = JSON.stringify(structuredContent);
  const rest = blocks.filter((/** @type {Json} */ block) => structured === undefined || block?.text !== structured).map(content);
  const shown = structured === undefined ? rest : [json(structuredContent), ...rest];
  return shown.length ? shown : [h("p", "muted", "The result is empty.")];
}

/** @param {Json} piece */
function part(piece) {
  if (typeof piece.text === "string") return text(piece.text);
  if (piece.raw) return media(piece.mediaType, piece.raw, piece.filename);
  return piece.url ? outside(piece.url) : json(piece.data);
}

/**
 * Adds parts to an element. Text that follows text runs on, as the chunks of a stream are meant to.
 * @param {HTMLElement} element
 * @param {Json[]} [more]
 */
export function addParts(element, more = []) {
  for (const piece of more) {
    const last = element.lastElementChild;
    if (typeof piece.text === "string" && last?.className === "text") last.append(piece.text);
    else element.append(part(piece));
  }
  return element;
}

/** @type {(message: Json) => HTMLElement} */
export const parts = (message) => h("div", "parts", message?.parts?.map(part));
