// The tools, and a form that calls one.

import { ask, overview } from "../api.js";
import { json, result, text } from "../content.js";
import { action, badge, counted, duration, empty, failure, fill, h, heading, poll } from "../dom.js";
import { form } from "../form.js";
import { call, curl } from "../mcp.js";
import { appView, viewOf } from "../mcp-app.js";
import { ofCall } from "../question.js";
import { ownScope } from "../task.js";
import { timeline } from "../timeline.js";

/** @import { Json, View } from "../api.js" */
/** @import { Tool } from "../mcp-app.js" */

const HINTS = { readOnlyHint: "read-only", destructiveHint: "destructive", idempotentHint: "idempotent", openWorldHint: "open world" };
/** @type {Record<string, string>} */
const GROUPS = { native: "This program", skill: "Skills", builtin: "Built in", agent: "Agents", http: "HTTP", code: "Code mode", search: "Tool search" };

/** @type {(tool: Tool) => string} */
const groupOf = ({ origin, source }) => (origin ? `${origin} · ${source}` : (GROUPS[source] ?? source));

/**
 * Makes a call, and shows its questions and how it ends.
 * @type {(tool: Tool, allTools: () => Tool[], given: Json, output: HTMLElement, signal: AbortSignal) => Promise<void>}
 */
async function run(tool, allTools, given, output, signal) {
  const { definition } = tool;
  const [stop, command, view] = [new AbortController(), curl(definition, given), h("div")];
  const started = performance.now();
  const stopButton = h("button", { class: "quiet", onclick: () => stop.abort() }, "Stop");
  /** @type {(state: string, ...shown: HTMLElement[]) => void} */
  const show = (state, ...shown) => {
    // A later call has the output now.
    if (signal.aborted) return;
    const head = h("div", "row", h("h3", "", "Result"), badge(state), state === "suspended" ? stopButton : h("span", "muted", duration(performance.now() - started)));
    const copy = navigator.clipboard && action("Copy", () => navigator.clipboard.writeText(command));
    const same = h("div", "row spread", h("h3", "", "The same call with curl"), copy);
    fill(output, head, view, h("div", "parts result", shown), same, h("pre", { class: "curl", tabindex: 0 }, command));
    output.scrollIntoView({ block: "nearest" });
  };
  /** @param {Json} ended */
  const showView = (ended) => viewOf(tool) && fill(view, appView(tool, allTools, { arguments: given, result: ended }, signal));
  /** @type {Parameters<typeof call>[3]} */
  const askPerson = (asked, respond) => show("suspended", ofCall(asked, { tool: definition.name, arguments: given }, respond).element);

  fill(output, h("div", "row", badge("working"), stopButton));
  try {
    const ended = await call(definition, given, AbortSignal.any([signal, stop.signal]), askPerson);
    if (ended.resultType === "task") return show("task", timeline(ownScope("/mcp"), ended.taskId, signal, showView));
    show(ended.isError ? "failed" : "done", ...result(ended));
    showView(ended);
  } catch (error) {
    show(stop.signal.aborted ? "stopped" : "failed", failure(error));
  }
}

/** @type {(tool: Tool, allTools: () => Tool[], signal: AbortSignal) => HTMLElement[]} */
function detail(tool, allTools, signal) {
  const { definition } = tool;
  const hints = Object.entries(HINTS).filter(([key]) => definition.annotations?.[key] === true);
  const output = h("div", { class: "output", "aria-live": "polite" });
  let latest = new AbortController();
  /** @param {Json} given */
  const submit = (given) => {
    latest.abort();
    latest = new AbortController();
    return run(tool, allTools, given, output, AbortSignal.any([signal, latest.signal]));
  };
  return [
    h("a", { class: "back", href: "#/tools" }, "← All tools"),
    h("div", "row", h("h2", "name", definition.name), hints.map(([, word]) => badge(word)), viewOf(tool) && badge("has a view"), h("span", "muted push", groupOf(tool))),
    text(definition.description ?? ""),
    form(definition.inputSchema, "Call", submit),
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

/**
 * How well a tool's name matches a search, from 0 for the name itself. A match in its description comes last.
 * @type {(tool: Tool, words: string[]) => number}
 */
function rank({ definition }, words) {
  const name = definition.name.toLowerCase();
  const tests = [
    () => name === words.join("_"),
    () => name.endsWith(`_${words.join("_")}`),
    () => name.startsWith(words[0]) && words.every((word) => name.includes(word)),
    () => words.every((word) => name.includes(word)),
    () => words.some((word) => name.includes(word)),
    () => true,
  ];
  return tests.findIndex((passes) => passes());
}

/** @type {View} */
export function tools(main, signal) {
  /** @type {ReturnType<typeof entry>[]} */
  let entries = [];
  let [generation, listed, chosen, shown, open] = ["", "", "", "", new AbortController()];
  const [index, pane] = [h("div", "index"), h("section", { class: "card pane", tabindex: -1 })];

  const filter = () => {
    const words = search.value.toLowerCase().match(/\S+/g) ?? [];
    const matching = entries.filter((known) => words.every((word) => known.words.includes(word)));
    const ranked = words.length ? matching.sort((a, b) => rank(a.tool, words) - rank(b.tool, words)) : matching;
    const groups = Map.groupBy(ranked, ({ tool }) => (words.length ? "Matches" : groupOf(tool)));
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
    if (tool) fill(pane, detail(tool, () => entries.map((known) => known.tool), AbortSignal.any([signal, open.signal])));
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

  const { problem } = poll(signal, 500, async () => {
    const latest = overview.generation;
    // A new definition replaces the form, which would decline the question of a call that is under way.
    if (generation === latest || pane.querySelector("[aria-busy]")) return;
    const all = await ask("tools");
    if (pane.querySelector("[aria-busy]")) return;
    generation = latest;
    if (listed === (listed = JSON.stringify(all))) return;
    entries = all.map(entry);
    search.placeholder = `Search ${counted(entries.length, "tool")}`;
    filter();
    choose();
  });
  fill(main, heading("Tools", "Everything at /mcp, whatever its source."), problem, h("div", "split", h("div", { class: "card list", onkeydown }, search, index), pane));
  return (name) => {
    chosen = name;
    if (generation) choose();
    if (name) /** @type {HTMLElement} */ (pane.querySelector("input, select, textarea") ?? pane).focus();
  };
}
