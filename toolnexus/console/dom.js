// The pieces that every view is made of. Text only ever becomes a text node.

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
  good: ["done", "completed", "connected", "read-only"],
  bad: ["failed", "rejected", "destructive"],
  wait: ["suspended", "input-required", "auth-required"],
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

/** @type {(ms: number) => string} */
export const duration = (ms) => (ms >= 1000 ? `${(ms / 1000).toFixed(2)} s` : `${ms.toFixed(ms < 1 ? 2 : ms < 10 ? 1 : 0)} ms`);

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string | number} moment */
export function clock(moment) {
  const date = new Date(moment);
  const isToday = date.toDateString() === new Date().toDateString();
  return h("time", { class: "muted", title: date.toLocaleString() }, isToday ? date.toLocaleTimeString() : date.toLocaleDateString());
}

/**
 * A link that leaves the console, or plain text if the address is no web page.
 * @param {string} url
 */
export function outside(url) {
  return /^https?:\/\//i.test(url) ? h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, url) : h("code", "", url);
}

/**
 * A button that is off while its work runs, and shows a failure beside itself.
 * @param {string} label
 * @param {() => Promise<unknown>} work
 */
export function action(label, work) {
  const problem = h("span");
  const onclick = async () => {
    button.disabled = true;
    await work().then(() => fill(problem), (error) => fill(problem, failure(error)));
    button.disabled = false;
  };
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

/**
 * Runs `read` now, and again and again while the page is in sight, until it gives `false`.
 * @param {AbortSignal} signal
 * @param {number} everyMs
 * @param {() => Promise<unknown>} read
 * @returns {HTMLElement} Where its latest failure stands.
 */
export function poll(signal, everyMs, read) {
  const problem = h("div");
  const once = async () => {
    if (signal.aborted) return;
    try {
      const isOver = !document.hidden && (await read()) === false;
      fill(problem);
      if (isOver) return;
    } catch (error) {
      const told = failure(error);
      if (told.textContent !== problem.textContent) fill(problem, told);
    }
    setTimeout(once, everyMs);
  };
  once();
  return problem;
}
