// A question for a person, with the means to answer it.

import { json, text } from "./content.js";
import { action, h, outside } from "./dom.js";
import { form } from "./form.js";

/** @import { Json } from "./api.js" */

const NOTHING = { type: "object", properties: {} };

/** @type {(prompt: string, url: string | undefined, schema: Json, details: Json, answer: (ok: boolean, value?: Json) => Promise<unknown>) => HTMLElement} */
function question(prompt, url, schema, details, answer) {
  const verb = url ? "Continue" : schema ? "Answer" : "Approve";
  const decline = action("Decline", () => answer(false));
  const more = details && h("details", "", h("summary", "", "Details"), json(details));
  return h("div", "question", text(prompt), url && outside(url), more, form(schema ?? NOTHING, verb, (value) => answer(true, schema && value), decline));
}

/**
 * What a task waits for.
 * @type {(request: Json, send: (answer: Json) => Promise<unknown>) => HTMLElement}
 */
export function ofTask({ id, kind, prompt, url, data }, send) {
  const wantsValue = kind !== "approval" && kind !== "authorization";
  const schema = wantsValue ? (data?.schema ?? { type: "string" }) : undefined;
  return question(prompt, url, schema, !wantsValue && data, (ok, value) => send({ id, ok, data: value }));
}

/**
 * What a call over MCP waits for.
 * @type {(params: Json, send: (response: Json) => Promise<unknown>) => HTMLElement}
 */
export function ofCall({ message, url, requestedSchema }, send) {
  const schema = Object.keys(requestedSchema?.properties ?? {}).length ? requestedSchema : undefined;
  return question(message, url, schema, undefined, (ok, content) => send({ action: ok ? "accept" : "decline", content }));
}
