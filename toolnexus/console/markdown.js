// Shows Markdown. The program parses it into a list of elements and texts, so no string ever becomes markup here.

import { ask, isTransient } from "./api.js";
import { fill, h, isWebPage, linkOut } from "./dom.js";

/** @import { Json } from "./api.js" */

/** The program takes 256 KiB in one request, and a character may have three bytes. A longer text stays as it is written. */
const MAX_CHARACTERS = 80_000;
/** Deeper elements are left out, and their text is kept. */
const MAX_DEPTH = 24;
const [PAUSE_MS, RETRY_MS] = [100, 2000];
const TAGS = ["p", "h4", "blockquote", "pre", "ul", "ol", "li", "table", "thead", "tr", "td", "em", "strong", "del", "code", "hr"];

/** @type {Map<HTMLElement, string>} The texts that have changed since they were last parsed. */
const changed = new Map();
let isParsing = false;

/** @param {Json} node */
function open({ open: tag, url, start }) {
  if (tag === "a" && isWebPage(url)) return linkOut(url);
  return h(TAGS.includes(tag) ? tag : "span", { start, tabindex: tag === "pre" || tag === "table" ? 0 : undefined });
}

/** @type {(element: HTMLElement, nodes: Json[]) => void} */
function build(element, nodes) {
  const path = [fill(element)];
  for (const node of nodes) {
    const parent = path[path.length - 1];
    if (node === null) path.pop();
    else if (typeof node === "string") parent.append(node);
    else path.push(path.length > MAX_DEPTH ? parent : parent.appendChild(open(node)));
  }
  element.className = "markdown";
}

/** @type {(element: HTMLElement, source: string) => void} */
function showAsWritten(element, source) {
  fill(element, source).className = "text";
}

/** Takes as many of the changed texts as fit into one request. */
function nextBatch() {
  const batch = [];
  let length = 0;
  for (const [element, source] of changed) {
    if ((length += source.length + 1) > MAX_CHARACTERS) break;
    changed.delete(element);
    batch.push({ element, source });
  }
  return batch;
}

async function parseChanged() {
  for (isParsing = true; changed.size; ) {
    const batch = nextBatch();
    const parsed = await ask("markdown", { texts: batch.map(({ source }) => source) }).catch((error) => (isTransient(error) ? undefined : []));
    batch.forEach(({ element, source }, at) => {
      if (element.dataset.long) return;
      if (parsed?.[at]) return build(element, parsed[at]);
      showAsWritten(element, source);
      if (!parsed && element.isConnected && !changed.has(element)) changed.set(element, source);
    });
    await new Promise((resolve) => setTimeout(resolve, parsed ? PAUSE_MS : RETRY_MS));
  }
  isParsing = false;
}

/**
 * A text that may grow. It shows as it is written until it has been parsed.
 * @param {string} start
 */
export function markdown(start) {
  const element = h("div", "text");
  let source = "";
  /** @param {string} more */
  const append = (more) => {
    source += more;
    if (source.length >= MAX_CHARACTERS) {
      element.dataset.long = "true";
      changed.delete(element);
      return showAsWritten(element, source);
    }
    if (element.className === "text") element.append(more);
    changed.set(element, source);
    queueMicrotask(() => isParsing || parseChanged());
  };
  append(start);
  return { element, append };
}
