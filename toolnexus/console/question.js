// A question for a person, with the means to answer it.

import { Refusal, visibleText } from "./api.js";
import { argumentsOf, json, text } from "./content.js";
import { guard } from "./decision.js";
import { action, clock, facts, fill, h, nameOf, outside } from "./dom.js";
import { defaultsOf, missing } from "./fields.js";
import { form } from "./form.js";

/** @import { Json, Scope } from "./api.js" */
/** @typedef {{ ok: boolean, value?: Json, reason?: string }} Answer */
/**
 * @typedef {object} Asked
 * @property {string} prompt
 * @property {string} [url] A page that the person must visit.
 * @property {Json} [schema] That of the value that is wanted. An approval has none.
 * @property {{ tool: string, arguments: Json, isPrivate?: boolean }} [call] The call that asks.
 * @property {Json} [details]
 * @property {string} [requester]
 * @property {string} [createdAt]
 * @property {string} [expiresAt]
 * @property {boolean} [takesReason]
 */

const NOTHING = { type: "object", properties: {} };
/** The statuses of an answer that has come too late. */
const TOO_LATE = [404, 409, 410];

/** A card that is answered once. It then keeps its place and its size, so that no other card moves. */
export class Question {
  isOpen = true;
  isSending = false;
  shownAt = performance.now();
  answeredAt = -Infinity;

  /** @param {Asked} asked @param {(answer: Answer) => Promise<unknown>} send It may give the outcome to show. */
  constructor(asked, send) {
    const { prompt, url, schema, call, details, requester, createdAt, expiresAt, takesReason } = asked;
    this.schema = schema;
    this.send = send;
    this.verbs = url ? ["Continue", "Continued"] : schema ? ["Answer", "Answered"] : ["Approve", "Approved"];

    // It stands outside the form, where Enter would approve.
    this.reason = h("input", { "aria-label": "Reason for declining", placeholder: "Reason for declining (optional)", maxlength: 2000 });
    const decline = action("Decline", () => this.answer({ ok: false, reason: this.reason.value.trim() || undefined }));
    // Whoever asks may not apply its own defaults, so they are sent.
    this.form = form(schema ?? NOTHING, this.verbs[0], (value) => this.accept(value), { start: defaultsOf(schema), button: decline });
    /** @type {NodeListOf<HTMLElement>} */ (this.form.querySelectorAll(".buttons button:not(.quiet)")).forEach(guard);

    const about = facts({
      "Requested by": requester,
      Tool: call && h("span", "name", call.tool),
      Asked: createdAt && clock(createdAt),
      Expires: expiresAt && clock(expiresAt),
    });
    const given = call?.isPrivate ? h("small", "muted", "Only an operator sees the arguments.") : call && argumentsOf(call.tool, call.arguments);
    const more = details && h("details", "", h("summary", "", "Details"), json(details));
    // An approval is about its arguments, and for any other question they are only the background.
    const shown = schema && given ? h("details", "", h("summary", "", "Arguments"), given) : given;
    const held = [text(visibleText(prompt)), url && outside(url), about, shown, more, takesReason && this.reason, this.form];
    this.element = h("div", { class: "question", role: "group", "aria-label": schema ? "Question" : "Approval" }, held);
  }

  /** @param {Json} value */
  async accept(value) {
    const lacking = this.schema ? missing(this.schema, value) : [];
    if (lacking.length) throw new Error(`Fill in ${lacking.join(", ")}.`);
    await this.answer({ ok: true, value: this.schema && value });
  }

  /** @param {Answer} answer */
  async answer(answer) {
    if (!this.isOpen || this.isSending) return;
    [this.isSending, this.answeredAt] = [true, performance.now()];
    try {
      const outcome = await this.send(answer);
      this.close(typeof outcome === "string" ? outcome : answer.ok ? this.verbs[1] : "Declined");
    } catch (error) {
      if (!(error instanceof Refusal && TOO_LATE.includes(error.status))) throw error;
      this.close(`Not counted: ${error.message}`, true);
    } finally {
      this.isSending = false;
    }
  }

  /**
   * @param {string} outcome
   * @param {boolean} [isCertain] Whether it replaces an outcome that is shown already.
   */
  close(outcome, isCertain = false) {
    if (!this.isOpen && !isCertain) return;
    this.isOpen = false;
    const hadFocus = this.element.contains(document.activeElement);
    const buttons = /** @type {HTMLElement} */ (this.form.querySelector(".buttons"));
    for (const box of [this.element, buttons]) box.style.minHeight = `${box.getBoundingClientRect().height}px`;
    const status = h("strong", { role: "status", tabindex: -1 }, outcome);
    fill(buttons, status);
    buttons.nextElementSibling?.replaceChildren();
    this.element.classList.add("closed");
    for (const control of this.element.querySelectorAll("input, select, textarea, button")) control.setAttribute("disabled", "");
    if (hadFocus) status.focus({ preventScroll: true });
  }
}

/**
 * What a task waits for.
 * @param {Scope} scope
 * @param {Json} found What the operation `question` gives.
 * @param {(answer: Json) => Promise<unknown>} send It takes an answer that names its question, or plain text.
 */
export function ofTask(scope, { request, call, at, text: words }, send) {
  // A served peer that asks in plain text may understand nothing else.
  if (typeof words === "string") {
    return new Question({ prompt: words, schema: { type: "string" }, requester: nameOf(scope.caller), createdAt: at }, ({ ok, value }) => send(ok ? value : "no"));
  }
  const { id, kind, prompt, url, data, expiresAt } = request;
  const wantsValue = kind !== "approval" && kind !== "authorization";
  // A rule's request has the call as it will be made, after any hook has changed it.
  const isOfCall = !wantsValue && typeof data?.tool === "string" && data.tool === (call?.tool ?? data.tool) && "arguments" in data;
  const asked = {
    prompt,
    url,
    schema: wantsValue ? (data?.schema ?? { type: "string" }) : undefined,
    call: isOfCall ? data : call,
    details: !wantsValue && !isOfCall && data,
    requester: nameOf(scope.caller),
    createdAt: at,
    expiresAt,
    takesReason: kind === "approval",
  };
  return new Question(asked, ({ ok, value, reason }) => send({ id, ok, data: value, reason }));
}

/**
 * What a call over MCP waits for.
 * @param {Json} params Those of the elicitation.
 * @param {Asked["call"]} call
 * @param {(response: Json) => Promise<unknown>} respond
 */
export function ofCall({ message, url, requestedSchema }, call, respond) {
  const schema = Object.keys(requestedSchema?.properties ?? {}).length ? requestedSchema : undefined;
  return new Question({ prompt: message, url, schema, call }, ({ ok, value }) =>
    respond(ok ? { action: "accept", content: url ? undefined : (value ?? {}) } : { action: "decline" }),
  );
}
