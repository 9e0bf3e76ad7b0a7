// The tasks, a page at a time, and the timeline of one.

import { ask, overview } from "../api.js";
import { badge, choice, clock, empty, fill, h, heading, list, pager, poll } from "../dom.js";
import { linkTo, owner } from "../task.js";
import { timeline } from "../timeline.js";

/** @import { Task, View } from "../api.js" */

const PHASES = [["", "Any state"], ["waiting", "Waiting for a person"], ["working", "Working or sleeping"], ["completed", "Completed"], ["failed", "Failed"], ["canceled", "Canceled"]];

/** @param {Task} task */
const row = (task) =>
  h(
    "a",
    { href: linkTo(task) },
    h("span", "row spread", h("strong", "", owner(task.scope)), badge(task.state)),
    h("small", "row spread", h("span", "muted", task.asked), clock(task.at)),
    task.status && h("small", "row", h("span", "wait", task.status)),
  );

/** @type {View} */
export function tasks(main, signal) {
  const [index, pane] = [h("div", "index"), h("section", { class: "card pane", tabindex: -1 })];
  let open = new AbortController();
  const mark = () => index.querySelectorAll("a").forEach((link) => (link.ariaCurrent = link.hash === location.hash ? "true" : null));

  const phase = choice("State", PHASES);
  const agent = choice("Agent", [["", "Any agent"], ["/mcp", "MCP calls"], ...overview.agents.map(({ path }) => [path.slice("/a2a/".length)])]);
  const caller = h("input", { type: "search", "aria-label": "Caller", placeholder: "Caller's name", hidden: !overview.operator });
  const query = () => ({ phase: phase.value || undefined, agent: agent.value || undefined, caller: caller.value.trim() || undefined, before: pages.cursor() });

  const none = () => {
    if (!Object.values(query()).some(Boolean)) return empty("No tasks yet", "Each message to an agent is one. Start a ", h("a", { href: "#/chat" }, "chat"), ".");
    return empty("No task matches", pages.element.hidden ? "Try fewer filters." : "There may be one on another page.");
  };
  const show = list(index, row, none);
  const polling = poll(signal, 1500, async () => {
    const asked = query();
    const page = await ask("tasks", asked);
    if (JSON.stringify(asked) !== JSON.stringify(query())) return;
    pages.setNext(page.next);
    show(page.tasks);
    mark();
  });
  const pages = pager(() => {
    index.scrollTop = 0;
    polling.now();
  });

  const filters = h("div", { class: "filters", oninput: pages.restart }, phase, agent, caller);
  const about = overview.operator ? "Those of every caller, the latest first." : "Your own, the latest first.";
  fill(main, heading("Tasks", about), h("div", "split", h("div", "card list", filters, index, pages.element, polling.problem), pane));
  return (chosen) => {
    open.abort();
    open = new AbortController();
    mark();
    try {
      const [scope, id] = JSON.parse(chosen);
      fill(pane, h("a", { class: "back", href: "#/tasks" }, "← All tasks"), timeline(scope, id, AbortSignal.any([signal, open.signal])));
      pane.focus();
    } catch {
      fill(pane, empty("Choose a task", "Its events appear here as they happen."));
    }
  };
}
