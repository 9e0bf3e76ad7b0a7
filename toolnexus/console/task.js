// Follows one task by its log, and says what it waits for.

import { Refusal, ask, overview } from "./api.js";
import { clock, fill, h, poll } from "./dom.js";
import { ofTask } from "./question.js";

/** @import { Json, Scope, Task } from "./api.js" */
/** @import { Question } from "./question.js" */
/** @typedef {{ task: Task, items: Json[], waits: Json, question: string | null, more: boolean }} Page */

const ENDED = ["completed", "failed", "canceled", "rejected"];
/** How long a task that waits is left alone, and one that runs. The program holds a read of that until it has news. */
const [IDLE_MS, RUNNING_MS] = [1000, 50];

/** @type {(task: Task) => boolean} */
export const hasEnded = ({ state }) => ENDED.includes(state);

/** @type {(scope: Scope) => string} */
export const owner = ({ agent, tenant, caller }) => [agent === "/mcp" ? "MCP call" : agent, tenant, caller].filter(Boolean).join(" · ");

/** @type {(task: Task) => string} */
export const linkTo = ({ scope, id }) => `#/tasks/${encodeURIComponent(JSON.stringify([scope, id]))}`;

/** Reads a task's log from where it last stopped, whatever has happened to the program or the network meanwhile. */
export class Follower {
  /** @type {Map<string, Question>} The cards of its questions, by their keys. */
  questions = new Map();
  /** @type {number | undefined} */
  after;
  /** Whether its latest question, if it has one, is shown. */
  isCurrent = false;

  /**
   * @param {{ scope: Scope, id: string }} task
   * @param {AbortSignal} signal
   * @param {{ page: (page: Page) => void, question: (card: HTMLElement) => void, gone: (error: Error) => void }} show
   * @param {(answer: Json) => Promise<unknown>} [send] Another way to send an answer that names its question.
   */
  constructor({ scope, id }, signal, show, send) {
    this.task = { scope, id };
    this.show = show;
    this.send = send;
    this.polling = poll(signal, IDLE_MS, () => this.read());
  }

  async read() {
    const started = performance.now();
    /** @type {Page & { next: number }} */
    let page;
    try {
      page = await ask("timeline", { ...this.task, after: this.after });
    } catch (error) {
      if (!(error instanceof Refusal && error.status === 404)) throw error;
      for (const card of this.questions.values()) card.close("No longer waiting");
      this.isCurrent = true;
      this.show.gone(new Error("The program no longer has this task. Without a database, a restart loses every task."));
      return false;
    }
    const hasNews = page.next !== this.after;
    this.after = page.next;
    this.show.page(page);
    if (page.more) return 0;
    await this.showQuestion(page.question);
    this.isCurrent = true;
    if (hasEnded(page.task)) return false;
    // A long journal is slow to read, and is then read less often.
    return page.waits ? IDLE_MS : Math.max(RUNNING_MS, hasNews ? Math.min(performance.now() - started, IDLE_MS / 4) : 0);
  }

  /** @param {string | null} key That of the question that is open now. */
  async showQuestion(key) {
    for (const [other, card] of this.questions) {
      if (other === key || !card.isOpen || card.isSending) continue;
      card.close("No longer waiting");
      // A timer may have woken the task for a moment, and it then asks the same again.
      this.questions.delete(other);
    }
    if (!key || this.questions.has(key)) return;
    const found = await ask("question", this.task);
    if (!found || this.questions.has(found.key)) return;
    /** @param {Json} answer */
    const send = async (answer) => {
      await (this.send && typeof answer !== "string" ? this.send(answer) : ask("answer", { ...this.task, key: found.key, answer })).finally(this.polling.now);
      // The task's log will say whether the answer has counted.
      return "Sent";
    };
    const card = ofTask(this.task.scope, found, send);
    this.questions.set(found.key, card);
    this.show.question(card.element);
  }

  /** @param {string} id That of a question. */
  cardOf(id) {
    return [...this.questions].findLast(([key]) => key.startsWith(`${id}-`))?.[1];
  }
}

/**
 * What a task waits for, in sentences.
 * @param {Page} page
 */
export function waitsOf({ waits, question }) {
  if (!waits) return [];
  /** @param {string | null} time */
  const until = (time) => (time ? [" until ", clock(time)] : []);
  const { timer, signals, questions } = waits;
  const lines = questions.map((/** @type {Json} */ { prompt, approvers, expiresAt }) =>
    approvers ? h("p", "", `Waiting for approval by ${approvers}`, until(expiresAt), `: ${prompt}`) : !question && h("p", "", `Waiting for an answer: ${prompt}`),
  );
  if (signals.length) lines.push(h("p", "", "Waiting for the signal ", h("span", "name", signals.join(" or ")), until(timer), "."));
  else if (timer) lines.push(h("p", "", "Sleeping", until(timer), "."));
  return lines.filter(Boolean);
}

/**
 * A task's state. To A2A, one that sleeps or waits for a signal is `working`.
 * @param {Page} page
 */
export const stateOf = ({ task, waits }) => (task.state !== "working" || !waits ? task.state : waits.signals.length ? "waiting" : "sleeping");

/**
 * The result of a call that an MCP task has as its artifact.
 * @param {Json} artifact
 */
export function callResult({ parts: [{ data }] }) {
  const error = data?.["toolnexus/error"];
  return error ? { isError: true, content: [{ type: "text", text: error.message }] } : data;
}

/**
 * Waits for the result of one of the visitor's MCP tasks, and meanwhile shows in `place` what it waits for.
 * @param {string} id
 * @param {HTMLElement} place
 * @param {AbortSignal} signal
 * @returns {Promise<Json>}
 */
export const resultOf = (id, place, signal) =>
  new Promise((resolve, reject) => {
    const [waiting, open] = [h("div", "waits"), h("div")];
    /** @param {Page} page */
    const showPage = (page) => {
      fill(waiting, waitsOf(page));
      const found = page.items.find(({ type }) => type === "artifact");
      if (found) resolve(callResult(found.artifact));
      else if (hasEnded(page.task) && !page.more) reject(new Error(`The call is ${page.task.state}.`));
    };
    fill(place, waiting, open);
    new Follower({ scope: ownScope("/mcp"), id }, signal, { page: showPage, question: (card) => fill(open, card), gone: reject });
  });

/** @type {(agent: string) => Scope} */
export const ownScope = (agent) => ({ caller: overview.caller, tenant: null, agent });
