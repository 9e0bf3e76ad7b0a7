// A form for a JSON Schema, which can be edited in fields or as JSON.

import { pretty } from "./api.js";
import { failure, fill, h, whileBusy } from "./dom.js";
import { fieldsOf, readJson } from "./fields.js";

/** @import { Json } from "./api.js" */

/**
 * Whether `shown` has all that `typed` has. It may have more, since a required field is never left out.
 * @type {(shown: Json, typed: Json) => boolean}
 */
function holds(shown, typed) {
  const isContainer = typed?.constructor === Object || Array.isArray(typed);
  if (!isContainer || shown?.constructor !== typed.constructor) return JSON.stringify(shown) === JSON.stringify(typed);
  return Object.entries(typed).every(([key, member]) => holds(shown[key], member));
}

/**
 * @param {Json} schema
 * @param {string} verb On the button that sends it.
 * @param {(value: Json) => Promise<unknown>} submit
 * @param {{ start?: Json, button?: HTMLElement }} [options] What its fields start with, and a further button.
 */
export function form(schema, verb, submit, { start, button } = {}) {
  let fields = fieldsOf(schema, start);
  const raw = h("textarea", { class: "code", rows: 6, spellcheck: "false", "aria-label": "JSON" });
  const [body, problem, send] = [h("div", "", fields.element), h("div"), h("button", "primary", verb)];
  const read = () => (raw.isConnected ? readJson(raw.value, "JSON") : fields.read());
  /** @param {() => unknown} work */
  const attempt = async (work) => {
    fill(problem);
    try {
      await work();
    } catch (error) {
      fill(problem, failure(error));
    }
  };
  const flip = () => {
    const value = read();
    if (raw.isConnected) {
      const filled = fieldsOf(schema, value);
      if (value !== undefined && !holds(filled.read(), value)) throw new Error("The form has no fields for some of this JSON, so it stays as JSON.");
      fields = filled;
    } else raw.value = pretty(value);
    fill(toggle, raw.isConnected ? "Edit as JSON" : "Edit as a form");
    fill(body, raw.isConnected ? fields.element : raw);
  };
  // A schema that lists no members at all says nothing about which it takes.
  const takesNothing = fields.isBare && schema.properties !== undefined;
  const toggle = h("button", { type: "button", class: "quiet push", hidden: takesNothing, onclick: () => attempt(flip) }, "Edit as JSON");
  /** @param {SubmitEvent} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    await whileBusy(send, () => attempt(() => submit(read())));
  };
  // The buttons come before a failure, which must not move them.
  return h("form", { onsubmit }, body, h("div", "row buttons", send, button, toggle), problem);
}
