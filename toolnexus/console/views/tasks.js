// The latest tasks, and the timeline of one.

import { ask, overview } from "../api.js";
import { addParts, json, parts } from "../content.js";
import { action, badge, clock, empty, fill, h, heading, list, poll } from "../dom.js";
import { ofTask } from "../question.js";
import { callsOf } from "./calls.js";

/** @import { Json, View } from "../api.js" */
/** @typedef {{ caller: string | null, tenant: string | null, agent: string }} Scope */
/** @typedef {{ scope: Scope, id: string, state: string, at: string, asked: string, question: Json }} Task */

const ENDED = ["completed", "failed", "canceled", "rejected"];

/** @type {(status: Json) => string} */
export const stateOf = (status) => status.state.replace("TASK_STATE_", "").replace("_", "-").toLowerCase();

/** @type {(state: string) => boolean} */
export const isWaiting = (state) => state.endsWith("-required");

/** @type {(scope: Scope) => string} */
export const owner = ({ agent, tenant, caller }) => [agent === "/mcp" ? "MCP call" : agent, tenant, caller].filter(Boolean).join(" · ");

/** @type {(task: Task) => string} */
export const linkTo = ({ scope, id }) => `#/tasks/${encodeURIComponent(JSON.stringify([scope, id]))}`;

/**
 * A task's events as they come, with its question and a way to cancel it.
 * @type {(scope: Scope, id: string, signal: AbortSignal) => HTMLElement}
 */
export function timeline(scope, id, signal) {
  const [head, steps, open, made] = [h("div"), h("ol", "timeline"), h("div"), callsOf(id)];
  /** @type {Map<string, HTMLElement>} */
  const artifacts = new Map();
  /** @type {(label: HTMLElement, at: string | undefined, body: HTMLElement | false) => void} */
  const add = (label, at, body) => steps.append(h("li", "", h("div", "row spread", label, at && clock(at)), body));

  /** @param {Json} event */
  const note = (event) => {
    const { status, artifact, message, answered, by } = event;
    if (status) {
      // The second part of a question is the same again, for programs.
      const said = isWaiting(stateOf(status)) ? { parts: status.message?.parts.slice(0, 1) } : status.message;
      add(badge(stateOf(status)), status.timestamp, Boolean(said) && parts(said));
    } else if (artifact) {
      const { artifactId, name, parts: more } = artifact.chunk;
      const known = artifact.append && artifacts.get(artifactId);
      const body = addParts(known || h("div", "parts"), more);
      if (!known) add(badge(name ? `artifact: ${name}` : "artifact"), undefined, body);
      artifacts.set(artifactId, body);
    } else if (answered) {
      const { ok, data, reason } = answered;
      const label = h("span", "row", badge(ok ? (data === undefined ? "approved" : "answered") : "declined"), by && by !== "anonymous" && h("span", "muted", `by ${by}`));
      add(label, undefined, data !== undefined ? json(data) : Boolean(reason) && h("p", "", reason));
    } else if (typeof message?.parts[0]?.data?.ok !== "boolean" || !steps.children.length) {
      // A message that is only an answer is left out, since the event for that answer follows it.
      add(badge(message ? "message" : "taken over"), undefined, Boolean(message) && parts(message));
    }
  };

  const cancel = action("Cancel", () => ask("cancel", { scope, id }));
  const showHead = list(head, (/** @type {string} */ state) => h("div", "row", h("h2", "", owner(scope)), badge(state), !ENDED.includes(state) && h("span", "push", cancel)), () => h("div"));
  const showOpen = list(open, (request) => ofTask(request, (answer) => ask("answer", { scope, id, answer })), () => h("div"));
  let after = 0;
  const problem = poll(signal, 700, async () => {
    const { task, first, events, next, more } = await ask("timeline", { scope, id, after });
    if (first && !steps.children.length) note({ message: first });
    events.forEach(note);
    after = next;
    showHead([task.state]);
    showOpen(task.question ? [task.question] : []);
    if (events.length) await made.refresh();
    return more || !ENDED.includes(task.state);
  });
  return h("div", "task", head, h("small", "muted name", id), problem, steps, open, made.element);
}

/** @type {View} */
export function tasks(main, signal) {
  const [index, pane] = [h("div", "index"), h("section", "card pane")];
  let open = new AbortController();
  const mark = () => index.querySelectorAll("a").forEach((link) => (link.ariaCurrent = link.hash === location.hash ? "true" : null));
  /** @param {Task} task */
  const row = (task) =>
    h("a", { href: linkTo(task) }, h("span", "row spread", h("strong", "", owner(task.scope)), badge(task.state)), h("small", "row spread", h("span", "muted", task.asked), clock(task.at)));
  const show = list(index, row, () => empty("No tasks yet", "Each message to an agent is one. Start a ", h("a", { href: "#/chat" }, "chat"), "."));
  const problem = poll(signal, 1500, () => ask("tasks").then(show).then(mark));
  const about = overview.operator ? "The latest of every caller, as they change." : "Your latest, as they change.";
  fill(main, heading("Tasks", about), problem, h("div", "split", h("div", "card list", index), pane));
  return (chosen) => {
    open.abort();
    open = new AbortController();
    mark();
    try {
      const [scope, id] = JSON.parse(chosen);
      fill(pane, h("a", { class: "back", href: "#/tasks" }, "← All tasks"), timeline(scope, id, AbortSignal.any([signal, open.signal])));
    } catch {
      fill(pane, empty("Choose a task", "Its events appear here as they happen."));
    }
  };
}
