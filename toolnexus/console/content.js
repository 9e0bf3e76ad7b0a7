// Results and messages: MCP's content blocks, and A2A's parts.

import { pretty, visibleCode } from "./api.js";
import { h, outside } from "./dom.js";
import { markdown } from "./markdown.js";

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

/**
 * The arguments of a call. A script is shown as its code.
 * @param {string} tool
 * @param {Json} given
 */
export function argumentsOf(tool, given) {
  if (tool === "run_code" && typeof given?.code === "string" && Object.keys(given).length === 1) {
    return h("pre", { class: "script", tabindex: 0 }, visibleCode(given.code));
  }
  return json(given ?? {});
}

/** @param {Json} piece */
function part(piece) {
  if (typeof piece.text === "string") return text(piece.text);
  if (typeof piece.raw === "string") return media(piece.mediaType, piece.raw, piece.filename);
  return piece.url ? outside(piece.url) : json(piece.data);
}

/** @type {(message: Json) => HTMLElement} */
export const parts = (message) => h("div", "parts", message?.parts?.map(part));

/** What an agent has written, with its text as Markdown. */
export class Reply {
  element = h("div", "parts");
  /** @type {ReturnType<typeof markdown> | undefined} The text that a next chunk continues. */
  open;

  /**
   * @param {Json[]} more
   * @param {boolean} [runsOn] Whether text continues the text before it, as the chunks of a stream do.
   */
  add(more = [], runsOn = false) {
    for (const piece of more) {
      const isMarkdown = typeof piece.text === "string" && (piece.mediaType ?? "text/markdown").startsWith("text/markdown");
      if (!isMarkdown || !runsOn) this.open = undefined;
      if (!isMarkdown) this.element.append(part(piece));
      else if (this.open) this.open.append(piece.text);
      else this.element.append((this.open = markdown(piece.text)).element);
    }
    return this;
  }
}
