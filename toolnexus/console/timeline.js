// A task's timeline: its messages, states, journal and cost.

import { ask } from "./api.js";
import { Reply, argumentsOf, parts, result } from "./content.js";
import { action, badge, clock, counted, failure, fill, h, list, nameOf } from "./dom.js";
import { Journal, decision } from "./journal.js";
import { Follower, callResult, hasEnded, owner, stateOf, waitsOf } from "./task.js";

/** @import { Json, Scope } from "./api.js" */
/** @import { Page } from "./task.js" */

/** Cost is counted in billionths. */
const COST_UNITS = 1e9;

/** What the models of a task have used. */
class Cost {
  element = h("div");
  /** @type {Map<string, { input: number, output: number, cost?: number }>} */
  byModel = new Map();

  /** @param {Json} spending */
  add({ model = "A model", tokens: [input, output], cost }) {
    if (!input && !output && !cost) return;
    const known = this.byModel.get(model) ?? { input: 0, output: 0 };
    this.byModel.set(model, { input: known.input + input, output: known.output + output, cost: cost === undefined ? known.cost : (known.cost ?? 0) + cost });
    const lines = [...this.byModel].map(([name, used]) => {
      const price = used.cost === undefined ? "no price is set" : `cost ${(used.cost / COST_UNITS).toLocaleString([], { maximumSignificantDigits: 4 })}`;
      return h("p", "", h("span", "name", name), `: ${counted(used.input, "token")} in, ${used.output.toLocaleString()} out, ${price}`);
    });
    fill(this.element, h("h3", "", "Cost"), lines);
  }
}

/**
 * A task's events as they come, with its question and a way to cancel it.
 * @param {Scope} scope
 * @param {string} id
 * @param {AbortSignal} signal
 * @param {(result: Json) => void} [onResult] Gets the result of an MCP task.
 */
export function timeline(scope, id, signal, onResult) {
  const [head, waiting, open, steps, cost] = [h("div"), h("div"), h("div"), h("ol", "timeline"), new Cost()];
  /** @type {(label: HTMLElement | string, at: string | number | null, ...body: (HTMLElement | false)[]) => HTMLElement} */
  const add = (label, at, ...body) => steps.appendChild(h("li", "", h("div", "row spread", label, at && clock(at)), body));
  const journal = new Journal((element) => steps.append(h("li", "", element)));
  /** @type {Map<string, Reply>} */
  const artifacts = new Map();
  let isError = false;

  /** @type {Record<string, (item: Json) => unknown>} */
  const shown = {
    message: ({ message }) => add(badge("message"), null, parts(message)),
    call: ({ call }) => add(h("span", "row", badge("call"), h("span", "name", call.tool)), null, argumentsOf(call.tool, call.arguments), journal.scriptCalls),
    status: ({ state, at, message }) => {
      // The entries around it say more than that the task is working.
      if (state === "working" && !message) return;
      // The second part of a question is the same again, for programs.
      add(badge(state), at, message && parts({ parts: message.parts.slice(0, state.endsWith("-required") ? 1 : undefined) }));
    },
    takenOver: () => add(h("span", "muted", "Another run has taken over, as after a crash."), null),
    spent: ({ spending }) => cost.add(spending),
    answered: (item) => {
      const { outcome, element } = decision(item, journal, nameOf(scope.caller));
      follower.cardOf(item.answer.id)?.close(outcome, true);
      steps.append(h("li", "", element));
    },
    artifact: ({ artifact, append }) => {
      if (scope.agent === "/mcp") {
        const called = callResult(artifact);
        isError = Boolean(called.isError);
        onResult?.(called);
        return add(badge(isError ? "failed" : "result"), null, h("div", "parts result", result(called)));
      }
      const known = append ? artifacts.get(artifact.artifactId) : undefined;
      const reply = (known ?? new Reply()).add(artifact.parts, true);
      artifacts.set(artifact.artifactId, reply);
      if (!known) add(badge(artifact.name ? `artifact: ${artifact.name}` : "artifact"), null, reply.element);
    },
  };

  const cancel = action("Cancel", () => ask("cancel", { scope, id }).finally(follower.polling.now));
  /** @param {{ state: string, isOver: boolean, isError: boolean }} now */
  const title = ({ state, isOver, isError }) =>
    h("div", "row", h("h2", "", owner(scope)), badge(state), isError && h("span", "bad", "with an error result"), !isOver && h("span", "push", cancel));
  const showHead = list(head, title, () => h("div"));
  const showWaits = list(waiting, (/** @type {Page} */ page) => h("div", "waits", waitsOf(page)), () => h("div"));
  /** @param {Page} page */
  const showPage = (page) => {
    for (const item of page.items) (shown[item.type] ?? ((other) => journal.take(other)))(item);
    if (hasEnded(page.task) && !page.more) journal.end();
    showHead([{ state: stateOf(page), isOver: hasEnded(page.task), isError }]);
    showWaits(waitsOf(page).length ? [{ ...page, items: [] }] : []);
  };
  /** @param {Error} error */
  const gone = (error) => void fill(head, failure(error));
  const follower = new Follower({ scope, id }, signal, { page: showPage, question: (card) => fill(open, card), gone });
  // What the task waits for comes first, where a timeline that grows does not move it.
  return h("div", "task", head, h("small", "muted name", id), waiting, open, cost.element, steps, follower.polling.problem);
}
