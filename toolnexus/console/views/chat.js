// A conversation with an agent, over A2A's HTTP+JSON binding.

import { events, newId, overview, send } from "../api.js";
import { addParts, parts } from "../content.js";
import { action, badge, empty, failure, fill, h, heading } from "../dom.js";
import { sendOnEnter } from "../form.js";
import { ofTask } from "../question.js";
import { callsOf } from "./calls.js";
import { isWaiting, stateOf } from "./tasks.js";

/** @import { Agent, Json, View } from "../api.js" */

const OPTIONS = { headers: { "A2A-Version": "1.0" } };

/** One message of the user's, and all that the agent does about it. */
class Turn {
  /** @param {Agent} agent @param {string} contextId */
  constructor(agent, contextId) {
    this.agent = agent;
    this.contextId = contextId;
    /** @type {Map<string, HTMLElement>} */
    this.artifacts = new Map();
    /** @type {{ id: string, calls: ReturnType<typeof callsOf> } | undefined} */
    this.task = undefined;
    this.body = h("div", "parts");
    this.status = h("div", { role: "status" });
    this.element = h("div", "turn agent", h("small", "muted", agent.name), this.body, this.status);
    this.stop = action("Stop", () => send(`${agent.path}/tasks/${encodeURIComponent(this.task?.id ?? "")}:cancel`, {}, OPTIONS));
  }

  /** @param {Json} part */
  async send(part) {
    const message = { messageId: newId(), role: "ROLE_USER", contextId: this.contextId, taskId: this.task?.id, parts: [part] };
    if (!this.task) fill(this.status, badge("submitted"));
    for await (const event of events(await send(`${this.agent.path}/message:stream`, { message }, OPTIONS))) this.take(event);
  }

  /** @param {Json} event */
  take({ task, message, statusUpdate, artifactUpdate, error }) {
    if (error) throw new Error(error.message);
    if (message) {
      this.body.append(parts(message));
      fill(this.status);
    }
    if (task && !this.task) {
      this.task = { id: task.id, calls: callsOf(task.id) };
      this.body.before(this.task.calls.element);
    }
    for (const artifact of task?.artifacts ?? []) this.write(artifact, false);
    if (artifactUpdate) this.write(artifactUpdate.artifact, artifactUpdate.append);
    if (task ?? statusUpdate) this.report((task ?? statusUpdate).status);
    // The calls are an addition to the reply, which does not wait for them.
    if (!artifactUpdate?.append) this.task?.calls.refresh().catch(() => {});
  }

  /** @param {Json} artifact @param {boolean} append */
  write({ artifactId, parts: more }, append) {
    const element = this.artifacts.get(artifactId) ?? this.body.appendChild(h("div", "parts"));
    this.artifacts.set(artifactId, addParts(append ? element : fill(element), more));
  }

  /** @param {Json} status */
  report(status) {
    const [state, said] = [stateOf(status), status.message && parts(status.message)];
    const request = status.message?.parts.find((/** @type {Json} */ part) => part.data)?.data;
    if (isWaiting(state) && request) fill(this.status, ofTask(request, (data) => this.send({ data }).catch((error) => this.fail(error))));
    else if (state === "completed") fill(this.status, said?.textContent !== this.body.textContent && said);
    else fill(this.status, h("div", "row", badge(state), said, ["submitted", "working"].includes(state) && this.stop));
  }

  /** @param {unknown} error */
  fail(error) {
    fill(this.status, failure(error));
  }
}

/**
 * By the agent's path. They outlast a visit to another view.
 * @type {Map<string, { contextId: string, log: HTMLElement }>}
 */
const conversations = new Map();

/** @type {View} */
export function chat(main) {
  return function show(path) {
    const agent = overview.agents.find((known) => known.path === path) ?? overview.agents[0];
    const about = "Talk to an agent over A2A.";
    if (!agent) return void fill(main, heading("Chat", about), empty("No agents are served to you", "Put #[agent] on a struct, or add an a2a block to the config."));
    const conversation = conversations.get(agent.path) ?? { contextId: newId(), log: h("div", { role: "log" }, empty(`Say something to ${agent.name}`, agent.description)) };
    conversations.set(agent.path, conversation);

    const options = overview.agents.map((other) => h("option", { value: other.path, selected: other === agent }, `${other.name} (${other.path})`));
    const choice = h("select", { "aria-label": "Agent", onchange: (event) => (location.hash = `#/chat/${encodeURIComponent(event.target.value)}`) }, options);
    const restart = h("button", { onclick: () => conversations.delete(agent.path) && show(path) }, "New chat");
    const input = h("textarea", { rows: 1, required: true, "aria-label": "Message", placeholder: `Message ${agent.name}`, onkeydown: sendOnEnter });
    /** @param {SubmitEvent} event */
    const onsubmit = (event) => {
      event.preventDefault();
      const turn = new Turn(agent, conversation.contextId);
      conversation.log.querySelector(".empty")?.remove();
      conversation.log.append(h("div", "turn user text", input.value), turn.element);
      turn.send({ text: input.value }).catch((error) => turn.fail(error));
      input.value = "";
      scroller.scrollTop = 0;
    };
    const scroller = h("div", "scroller", conversation.log);
    const composer = h("form", { class: "composer", onsubmit }, input, h("button", "primary", "Send"));
    fill(main, heading("Chat", about, h("div", "row", choice, restart)), h("div", "card talk", scroller, composer));
    input.focus();
  };
}
