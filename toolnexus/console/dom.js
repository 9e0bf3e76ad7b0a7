// The pieces that every view is made of. Text only ever becomes a text node.

import { Refusal, Unreachable } from "./api.js";

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[]} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Properties */

/**
 * Replaces what an element holds.
 * @template {Element} T
 * @param {T} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
  const present = children.flat().filter((child) => child || child === 0);
  element.replaceChildren(...present.map((child) => (child instanceof Node ? child : String(child))));
  return element;
}

/**
 * @template {Element} T
 * @param {T} element
 * @param {Properties} properties
 */
function dress(element, properties) {
  for (const [name, value] of Object.entries(properties)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Properties | string} [properties] A string is the class.
 * @param {...Child} children
 */
export function h(tag, properties = {}, ...children) {
  const named = typeof properties === "string" ? { class: properties || undefined } : properties;
  return fill(dress(document.createElement(tag), named), ...children);
}

/** @type {(tag: keyof SVGElementTagNameMap, properties: Properties, ...children: Child[]) => SVGElement} */
export const svg = (tag, properties, ...children) =>
  fill(dress(document.createElementNS("http://www.w3.org/2000/svg", tag), properties), ...children);

const TONES = {
  good: ["done", "completed", "connected", "read-only", "approved", "answered", "logged in", "undone"],
  bad: ["failed", "rejected", "destructive", "refused", "withheld"],
  wait: ["suspended", "input-required", "auth-required", "waiting", "sleeping", "needs a login"],
  busy: ["submitted", "working", "connecting"],
};

/** @param {string} word */
export function badge(word) {
  const [tone = ""] = Object.entries(TONES).find(([, words]) => words.includes(word)) ?? [];
  return h("span", `badge ${tone}`, word);
}

/** @type {(title: string, ...hint: Child[]) => HTMLElement} */
export const empty = (title, ...hint) => h("div", "empty", h("strong", "", title), h("p", "", ...hint));

/** @type {(error: unknown) => HTMLElement} */
export const failure = (error) =>
  h("p", { class: "failure", role: "alert" }, error instanceof Error ? error.message : String(error));

/** @type {(title: string, about: string, ...tools: Child[]) => HTMLElement} */
export const heading = (title, about, ...tools) =>
  h("header", "heading", h("div", "", h("h1", "", title), h("p", "muted", about)), ...tools);

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${ms.toFixed(Number.isInteger(ms) || ms >= 10 ? 0 : ms < 1 ? 2 : 1)} ms`;
  if (ms < 120_000) return `${(ms / 1000).toFixed(2)} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${(ms / 3_600_000).toFixed(1)} h`;
}

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string | number} moment */
export function clock(moment) {
  const date = new Date(moment);
  const isToday = date.toDateString() === new Date().toDateString();
  const shown = date.toLocaleString([], isToday ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" });
  return h("time", { datetime: date.toISOString(), title: date.toString() }, shown);
}

/** @type {(caller: string | null | undefined) => string} */
export const nameOf = (caller) => caller ?? "anonymous";

/**
 * Named facts, side by side. One without a value is left out.
 * @param {Record<string, Child>} all
 */
export const facts = (all) =>
  h("dl", "facts", Object.entries(all).map(([name, value]) => value && h("div", "", h("dt", "", name), h("dd", "", value))));

/**
 * A choice among filters, whose first entry sets none.
 * @type {(label: string, options: string[][]) => HTMLSelectElement}
 */
export const choice = (label, options) => h("select", { "aria-label": label }, options.map(([value, words]) => h("option", { value }, words ?? value)));

/**
 * A table with these headings. `wide` makes a row that spans it.
 * @param {string[]} columns
 */
export function table(columns) {
  const rows = h("tbody");
  const head = h("thead", "", h("tr", "", columns.map((name) => h("th", { scope: "col" }, name))));
  /** @param {HTMLElement} content */
  const wide = (content) => h("tr", "", h("td", { colspan: columns.length }, content));
  return { element: h("div", "card flush", h("table", "records", head, rows)), rows, wide };
}

/**
 * The buttons that move through a list a page at a time.
 * @param {() => unknown} reload Reads the page that begins at `cursor()`.
 */
export function pager(reload) {
  /** @type {unknown[]} */
  let cursors = [];
  /** @type {unknown} */
  let next;
  /** @param {unknown[]} wanted */
  const go = (wanted) => {
    [cursors, next] = [wanted, undefined];
    reload();
  };
  const newer = h("button", { type: "button", onclick: () => cursors.length && go(cursors.slice(0, -1)) }, "Newer");
  const older = h("button", { type: "button", onclick: () => next && go([...cursors, next]) }, "Older");
  const number = h("small", "muted");
  const element = h("div", { class: "row spread pager", hidden: true }, newer, number, older);
  /** @param {unknown} given Where the page after this one begins, if there is one. */
  const setNext = (given) => {
    next = given;
    [newer.ariaDisabled, older.ariaDisabled] = [String(!cursors.length), String(!next)];
    element.hidden = !cursors.length && !next;
    fill(number, `Page ${cursors.length + 1}`);
  };
  return { element, setNext, cursor: () => cursors.at(-1), restart: () => go([]) };
}

/** @type {(url: string) => boolean} */
export const isWebPage = (url) => /^https?:\/\//i.test(url);

/** @type {(url: string) => HTMLElement} */
export const linkOut = (url) => h("a", { href: url, title: url, target: "_blank", rel: "noopener noreferrer" });

/**
 * A link that leaves the console, or plain text if the address is no web page.
 * @type {(url: string) => HTMLElement}
 */
export const outside = (url) => fill(isWebPage(url) ? linkOut(url) : h("code"), url);

/** Whether the page is dark, by the person's choice here or else by that of their system. */
export function isDark() {
  const chosen = document.documentElement.dataset.theme;
  return chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
}

/**
 * Runs the work of a button, unless its last is still running. The button is not `disabled` meanwhile, which would take
 * the focus away.
 * @param {HTMLElement} button
 * @param {() => Promise<unknown>} work It shows its own failure.
 */
export async function whileBusy(button, work) {
  if (button.ariaBusy) return;
  button.ariaBusy = "true";
  await work();
  button.ariaBusy = null;
}

/**
 * A button that is off while its work runs, and shows a failure beside itself.
 * @param {string} label
 * @param {() => Promise<unknown>} work
 */
export function action(label, work) {
  const problem = h("span");
  /** @type {() => Promise<void>} */
  const onclick = () => whileBusy(button, () => work().then(() => fill(problem), (error) => fill(problem, failure(error))));
  const button = h("button", { type: "button", onclick }, label);
  return h("span", "action", button, problem);
}

/**
 * Gives what keeps `parent` in step with a list. An item that has not changed keeps its element,
 * and with it the focus and whatever has been typed into it.
 * @template Item
 * @param {HTMLElement} parent
 * @param {(item: Item) => HTMLElement} render
 * @param {() => HTMLElement} none
 * @returns {(items: Item[]) => void}
 */
export function list(parent, render, none) {
  /** @type {Map<string, HTMLElement>} */
  let shown = new Map();
  return (items) => {
    const keyed = items.map((item) => /** @type {const} */ ([JSON.stringify(item), item]));
    shown = new Map(keyed.map(([key, item]) => [key, shown.get(key) ?? render(item)]));
    const wanted = shown.size ? [...shown.values()] : [none()];
    for (const child of [...parent.children]) if (!wanted.some((element) => element === child)) child.remove();
    wanted.forEach((element, at) => parent.children[at] === element || parent.insertBefore(element, parent.children[at] ?? null));
  };
}

/** A slow read is followed by a pause this many times as long, so that an open page costs its program little. */
const PAUSE_FACTOR = 4;
const MAX_PAUSE_MS = 15_000;
/** How often in a row a read may meet the rate limit before the page says so. */
const QUIET_REFUSALS = 4;

/**
 * Runs `read` now, and again and again while the page is in sight. Two reads never overlap.
 * @param {AbortSignal} signal
 * @param {number} everyMs
 * @param {() => Promise<unknown>} read It gives `false` to stop, or a number for another pause.
 * @returns {{ problem: HTMLElement, now: () => void }} Where its latest failure stands, and what ends its pause.
 */
export function poll(signal, everyMs, read) {
  const problem = h("div", "problem");
  let [isWanted, wake] = [false, () => {}];
  let refusals = 0;
  const attempt = async () => {
    const started = performance.now();
    try {
      const result = document.hidden || (await read());
      fill(problem);
      refusals = 0;
      return result === false || typeof result === "number" ? result : Math.max(everyMs, Math.min(PAUSE_FACTOR * (performance.now() - started), MAX_PAUSE_MS));
    } catch (error) {
      const isLimited = error instanceof Refusal && error.status === 429;
      // The frame says once for the whole page that the program does not answer.
      const isQuiet = error instanceof Unreachable || (isLimited && ++refusals <= QUIET_REFUSALS);
      const told = failure(error);
      if (!isQuiet && told.textContent !== problem.textContent) fill(problem, told);
      // By chance, so that the reads which were refused together do not return together.
      return isLimited ? Math.random() * Math.min(1000 * 2 ** refusals, MAX_PAUSE_MS) : everyMs;
    }
  };
  const run = async () => {
    for (let pause; !signal.aborted && (pause = await attempt()) !== false; isWanted = false) {
      if (isWanted) continue;
      await new Promise((resolve) => {
        wake = () => resolve(undefined);
        setTimeout(wake, Number(pause));
      });
    }
  };
  // The first read waits until the caller has built what it fills.
  queueMicrotask(run);
  const now = () => {
    isWanted = true;
    wake();
  };
  return { problem, now };
}
