// The tools, and a form that calls one.

import { ask, overview } from "../api.js";
import { json, result, text } from "../content.js";
import { action, badge, counted, duration, empty, failure, fill, h, heading, poll } from "../dom.js";
import { form } from "../form.js";
import { call, curl } from "../mcp.js";
import { ofCall } from "../question.js";
import { timeline } from "./tasks.js";

/** @import { Json, View } from "../api.js" */
/** @typedef {{ definition: Json, source: string, origin: string | null }} Tool */

const HINTS = { readOnlyHint: "read-only", destructiveHint: "destructive", idempotentHint: "idempotent", openWorldHint: "open world" };
/** @type {Record<string, string>} */
const GROUPS = { native: "This program", skill: "Skills", builtin: "Built in", agent: "Agents", http: "HTTP" };

/** @type {(tool: Tool) => string} */
const groupOf = ({ origin, source }) => (origin ? `${origin} · ${source}` : (GROUPS[source] ?? source));

/**
 * Makes a call and shows how it ends. An answer to its question makes it again.
 * @type {(definition: Json, params: Json, output: HTMLElement, signal: AbortSignal) => Promise<void>}
 */
async function run(definition, params, output, signal) {
  const [started, stop, command] = [performance.now(), new AbortController(), curl(definition, params.arguments)];
  fill(output, h("div", "row", badge("working"), h("button", { class: "quiet", onclick: () => stop.abort() }, "Stop")));
  /** @type {(state: string, ...shown: HTMLElement[]) => void} */
  const show = (state, ...shown) => {
    const head = h("div", "row", h("h3", "", "Result"), badge(state), h("span", "muted", duration(performance.now() - started)));
    const copy = navigator.clipboard && action("Copy", () => navigator.clipboard.writeText(command));
    const same = h("div", "row spread", h("h3", "", "The same call with curl"), copy);
    fill(output, head, h("div", "parts result", shown), same, h("pre", { class: "curl", tabindex: 0 }, command));
    output.scrollIntoView({ block: "nearest" });
  };
  try {
    const ended = await call(definition, params, AbortSignal.any([signal, stop.signal]));
    if (ended.resultType === "task") {
      show("submitted", timeline({ caller: overview.caller, tenant: null, agent: "/mcp" }, ended.taskId, signal));
    } else if (ended.resultType === "input_required") {
      const [[key, request]] = Object.entries(ended.inputRequests);
      /** @param {Json} response */
      const again = (response) => run(definition, { ...params, requestState: ended.requestState, inputResponses: { [key]: response } }, output, signal);
      show("suspended", ofCall(request.params, again));
    } else show(ended.isError ? "failed" : "done", ...result(ended));
  } catch (error) {
    show(stop.signal.aborted ? "stopped" : "failed", failure(error));
  }
}

/** @type {(tool: Tool, signal: AbortSignal) => HTMLElement[]} */
function detail(tool, signal) {
  const { definition } = tool;
  const hints = Object.entries(HINTS).filter(([key]) => definition.annotations?.[key] === true);
  const output = h("div", { class: "output", "aria-live": "polite" });
  return [
    h("a", { class: "back", href: "#/tools" }, "← All tools"),
    h("div", "row", h("h2", "name", definition.name), hints.map(([, word]) => badge(word)), h("span", "muted push", groupOf(tool))),
    text(definition.description ?? ""),
    form(definition.inputSchema, "Call", (given) => run(definition, { arguments: given }, output, signal)),
    output,
    h("details", "", h("summary", "", "Definition"), json(definition)),
  ];
}

/** @param {Tool} tool */
function entry(tool) {
  const { name, description = "" } = tool.definition;
  const link = h("a", { href: `#/tools/${encodeURIComponent(name)}` }, h("span", "name", name), h("small", "muted", description.slice(0, 160)));
  return { tool, link, words: `${name} ${description} ${groupOf(tool)}`.toLowerCase() };
}

/** @type {View} */
export function tools(main, signal) {
  /** @type {ReturnType<typeof entry>[]} */
  let entries = [];
  let [generation, chosen, shown, open] = [-1, "", "", new AbortController()];
  const [index, pane] = [h("div", "index"), h("section", { class: "card pane", tabindex: -1 })];

  const filter = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    const groups = Map.groupBy(entries.filter((known) => words.every((word) => known.words.includes(word))), ({ tool }) => groupOf(tool));
    const sections = [...groups].map(([name, found]) => h("section", "", h("h3", "", h("span", "", name), found.length), found.map(({ link }) => link)));
    fill(index, sections.length || !entries.length ? sections : empty("No tool matches", "Try fewer words."));
  };

  const choose = () => {
    const tool = entries.find((known) => known.tool.definition.name === chosen)?.tool;
    for (const known of entries) known.link.ariaCurrent = known.tool === tool ? "true" : null;
    // What has been typed outlasts a change to the other tools.
    if (shown === (shown = JSON.stringify(tool ?? [chosen, entries.length]))) return;
    open.abort();
    open = new AbortController();
    if (tool) fill(pane, detail(tool, AbortSignal.any([signal, open.signal])));
    else if (chosen) fill(pane, empty("There is no such tool", h("a", { href: "#/tools" }, "See all tools")));
    else if (entries.length) fill(pane, empty("Choose a tool", "Its form is made from its schema. Press / to search."));
    else fill(pane, empty("No tools are served to you", "Put #[tool] on a function, or add a server under mcpServers in the config."));
  };

  const search = h("input", { type: "search", "aria-label": "Search the tools", oninput: filter });
  /** @param {KeyboardEvent & { target: HTMLElement }} event */
  const onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const stops = [search, ...index.querySelectorAll("a")];
    if (event.key === "Enter" && event.target === search) stops[1]?.click();
    if (!step) return;
    event.preventDefault();
    stops[stops.findIndex((stop) => stop === event.target) + step]?.focus();
  };
  /** @param {KeyboardEvent} event */
  const shortcut = (event) => {
    if (event.key !== "/" || (event.target instanceof Element && event.target.matches("input, textarea, select"))) return;
    event.preventDefault();
    search.focus();
  };
  addEventListener("keydown", shortcut, { signal });

  const problem = poll(signal, 500, async () => {
    const latest = overview.generation;
    if (generation === latest) return;
    [entries, generation] = [(await ask("tools")).map(entry), latest];
    search.placeholder = `Search ${counted(entries.length, "tool")}`;
    filter();
    choose();
  });
  fill(main, heading("Tools", "Everything at /mcp, whatever its source."), problem, h("div", "split", h("div", { class: "card list", onkeydown }, search, index), pane));
  return (name) => {
    chosen = name;
    if (generation >= 0) choose();
    if (name) /** @type {HTMLElement} */ (pane.querySelector("input, select, textarea") ?? pane).focus();
  };
}
