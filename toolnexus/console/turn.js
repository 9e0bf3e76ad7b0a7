// One message of a chat, and all that its agent does about it.
//
// A message goes over A2A as a stream, since an agent's model streams only to such a caller. That stream is closed at its
// first event. The reply is read from the task's log instead, which a reload, a restart or a lost connection cannot break.

import { ask, events, newId, send } from "./api.js";
import { Reply, argumentsOf, parts } from "./content.js";
import { action, badge, failure, fill, h, list, nameOf } from "./dom.js";
import { Journal, decision } from "./journal.js";
import { Follower, hasEnded, linkTo, stateOf, waitsOf } from "./task.js";

/** @import { Agent, Json, Task } from "./api.js" */
/** @import { Page } from "./task.js" */

/**
 * Sends a message, and gives the first event about it.
 * @type {(agent: Agent, message: Json) => Promise<Json>}
 */
async function post(agent, message) {
  const stream = new AbortController();
  const options = { headers: { "A2A-Version": "1.0" }, signal: stream.signal };
  const response = await send(`${agent.path}/message:stream`, { message: { role: "ROLE_USER", ...message } }, options);
  const { value: event } = await events(response).next();
  stream.abort();
  if (!event || event.error) throw new Error(event?.error.message ?? "The connection was lost.");
  return event;
}

export class Turn {
  /** @type {Follower | undefined} */
  follower;
  /** @type {Page | undefined} What was last read of its task. */
  page;
  /** @type {Map<string, { reply: Reply, text: string }>} */
  artifacts = new Map();
  /** @type {Json} The message of the task's latest status. */
  said;
  /** When it began, for its place among the others. */
  began = Infinity;
  mayAsk = false;
  asked = h("div", "turn user");
  flow = h("div", "parts");
  status = h("div", { role: "status" });
  journal = new Journal((entry) => this.flow.append(entry));

  /**
   * @param {Agent} agent
   * @param {string} contextId
   * @param {AbortSignal} signal
   * @param {() => void} onBegan Called once `began` is known.
   */
  constructor(agent, contextId, signal, onBegan) {
    this.agent = agent;
    this.contextId = contextId;
    this.signal = signal;
    this.onBegan = onBegan;
    this.name = h("small", "muted", agent.name);
    this.answer = h("div", "turn agent", this.name, this.flow, this.status);
    this.element = h("div", "exchange", this.asked, this.answer);
    this.showStatus = list(this.status, (/** @type {Page} */ page) => this.describe(page), () => h("div"));
  }

  /**
   * Sends the message. If that is tried again, it has the same id, so the agent gets it once.
   * @param {Json} message
   * @param {() => void} onSent
   */
  async send(message, onSent) {
    fill(this.asked, parts(message));
    fill(this.status, badge("submitted"));
    try {
      await post(this.agent, { ...message, contextId: this.contextId });
    } catch (error) {
      if (!this.follower) fill(this.status, failure(error), action("Send again", () => this.send(message, onSent)));
    }
    onSent();
  }

  /** @param {Task} task */
  follow(task) {
    if (this.follower) return;
    this.mayAsk = task.asks;
    fill(this.name, h("a", { href: linkTo(task), title: "Show the task's timeline" }, this.agent.name));
    const show = {
      page: (/** @type {Page} */ page) => this.take(page),
      question: (/** @type {HTMLElement} */ card) => this.flow.append(card),
      gone: (/** @type {Error} */ error) => void fill(this.status, failure(error)),
    };
    /** @param {Json} data */
    const answer = (data) => post(this.agent, { messageId: newId(), contextId: this.contextId, taskId: task.id, parts: [{ data }] });
    this.follower = new Follower(task, this.signal, show, answer);
    this.answer.append(this.follower.polling.problem);
  }

  get questions() {
    return [...(this.follower?.questions.values() ?? [])];
  }

  /** Whether it may have a question that is not shown yet. */
  get isLoading() {
    return this.mayAsk && !this.follower?.isCurrent;
  }

  /** @param {Page} page */
  take(page) {
    if (!this.page) {
      this.began = new Date(page.items.find(({ at }) => at)?.at ?? page.task.at).getTime();
      this.onBegan();
    }
    this.page = page;
    for (const item of page.items) this.takeItem(item, nameOf(page.task.scope.caller));
    if (page.more) return;
    if (hasEnded(page.task)) this.journal.end();
    this.showStatus([{ ...page, items: [this.said] }]);
  }

  /** @param {Json} item @param {string} caller */
  takeItem(item, caller) {
    if (item.type === "message") fill(this.asked, parts(item.message));
    else if (item.type === "call") fill(this.asked, h("span", "name", item.call.tool), argumentsOf(item.call.tool, item.call.arguments));
    else if (item.type === "status") this.said = item.message;
    else if (item.type === "artifact") this.write(item);
    else if (item.type === "answered") {
      const { outcome, element } = decision(item, this.journal, caller);
      const card = this.follower?.cardOf(item.answer.id);
      if (card) card.close(outcome, true);
      else this.flow.append(element);
    } else this.journal.take(item);
  }

  /** @param {Json} update A chunk that does not append replaces its artifact, which then stands after the latest calls. */
  write({ artifact: { artifactId, parts: more }, append }) {
    let known = this.artifacts.get(artifactId);
    if (!known || !append) {
      known?.reply.element.remove();
      this.artifacts.set(artifactId, (known = { reply: new Reply(), text: "" }));
      this.flow.append(known.reply.element);
    }
    known.reply.add(more, true);
    known.text += textOf(more);
  }

  /** @param {Page} page */
  describe(page) {
    const { task, waits } = page;
    if (task.state === "completed") {
      const isRepeated = [...this.artifacts.values()].some(({ text }) => text && text === textOf(this.said?.parts));
      return isRepeated ? h("div") : new Reply().add(this.said?.parts).element;
    }
    const stop = !hasEnded(task) && action("Stop", () => ask("cancel", task).finally(this.follower?.polling.now));
    return h("div", "row", badge(stateOf(page)), waits ? waitsOf(page) : this.said && parts(this.said), stop);
  }
}

/** @type {(pieces?: Json[]) => string} */
const textOf = (pieces = []) => pieces.map(({ text }) => text ?? "").join("");
