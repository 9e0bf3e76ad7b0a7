// A form made from a JSON Schema. What has no field of its own is typed as JSON.

import { parse, pretty } from "./api.js";
import { failure, fill, h } from "./dom.js";

/** @import { Json } from "./api.js" */
/** @typedef {{ element: HTMLElement, read: () => Json }} Field `read` gives `undefined` for one that is left out. */
/** @typedef {{ name: string, required: boolean, root: Json, depth: number }} Place */

/** Required members may refer to their own type for ever. */
const MAX_DEPTH = 8;

/**
 * Follows a reference, and takes the one alternative that is not `null`.
 * @type {(schema: Json, root: Json, steps?: number) => Json}
 */
function plain(schema, root, steps = MAX_DEPTH) {
  if (typeof schema !== "object" || !schema || !steps) return {};
  const { $ref, anyOf, oneOf, allOf, ...rest } = schema;
  const alternatives = [anyOf ?? oneOf ?? allOf ?? []].flat().filter((other) => other?.type !== "null");
  const target = typeof $ref === "string" ? $ref.split("/").slice(1).reduce((at, step) => at?.[step], root) : undefined;
  if (target || alternatives.length === 1) return { ...plain(target ?? alternatives[0], root, steps - 1), ...rest };
  const choices = alternatives.map((other) => other?.enum ?? (other?.const === undefined ? undefined : [other.const]));
  if (choices.length && choices.every(Array.isArray)) return { ...rest, enum: choices.flat() };
  const types = [rest.type ?? (rest.properties && "object")].flat().filter((type) => type !== "null");
  return { ...rest, type: types.length === 1 && !alternatives.length ? types[0] : undefined };
}

/** @type {(schema: Json, place: Place) => HTMLElement[]} */
const caption = (schema, { name, required }) => [
  h("span", "name", name),
  h("span", "muted", [schema.enum ? "choice" : (schema.type ?? "JSON"), ...(required ? [] : ["optional"])].join(", ")),
];

/** @type {(schema: Json) => HTMLElement | undefined} */
const about = ({ description, title }) => (description ?? title) && h("small", "muted", String(description ?? title));

/**
 * Enter sends the form, as in a field of one line, and Shift+Enter starts a new line.
 * @param {KeyboardEvent & { target: HTMLTextAreaElement }} event
 */
export function sendOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!event.repeat) event.target.form?.requestSubmit();
}

/** @type {(text: string, name: string) => Json} */
function readJson(text, name) {
  try {
    return text.trim() ? parse(text) : undefined;
  } catch (error) {
    throw new Error(`${name}: ${/** @type {Error} */ (error).message}`, { cause: error });
  }
}

/** @type {(schema: Json, place: Place) => Field} */
function control(schema, { name, required }) {
  const placeholder = schema.default === undefined ? undefined : `${JSON.stringify(schema.default)} by default`;
  /** @type {Json[] | undefined} */
  const choices = Array.isArray(schema.enum) ? schema.enum : schema.type === "boolean" ? [true, false] : undefined;
  if (choices) {
    const options = choices.map((choice) => h("option", "", typeof choice === "string" ? choice : JSON.stringify(choice)));
    const element = h("select", { required }, h("option", { value: "" }, placeholder ?? (required ? "Choose…" : "Not set")), options);
    return { element, read: () => choices[element.selectedIndex - 1] };
  }
  if (schema.type === "integer" || schema.type === "number") {
    const step = schema.type === "integer" ? 1 : "any";
    const [min, max] = [schema.minimum, schema.maximum].map((bound) => (typeof bound === "number" ? bound : undefined));
    const element = h("input", { type: "number", step, min, max, required, placeholder });
    return { element, read: () => (/^-?[1-9]\d*$/.test(element.value) ? parse(element.value) : element.value ? element.valueAsNumber : undefined) };
  }
  if (schema.type === "string") {
    const element = h("textarea", { rows: 1, placeholder, onkeydown: sendOnEnter });
    return { element, read: () => (element.value || required ? element.value : undefined) };
  }
  const element = h("textarea", { class: "code", rows: 2, required, placeholder, spellcheck: "false" });
  return { element, read: () => readJson(element.value, name) };
}

/** @type {(schema: Json, place: Place) => Field} */
function members(schema, place) {
  const required = [schema.required].flat();
  const fields = Object.entries(schema.properties).map(([name, member]) => ({ name, ...field(member, { ...place, name, required: required.includes(name) }) }));
  const read = () => Object.fromEntries(fields.map(({ name, read }) => [name, read()]).filter(([, value]) => value !== undefined));
  return { element: h("div", "fields", fields.map(({ element }) => element)), read };
}

/**
 * Fields that are made on demand, which is also what ends a type that holds itself.
 * @type {(make: () => Field, label: string, most: number) => { element: HTMLElement, read: () => Json[] }}
 */
function repeated(make, label, most) {
  /** @type {Set<Field>} */
  const items = new Set();
  const onclick = () => {
    const item = make();
    const remove = () => {
      items.delete(item);
      row.remove();
      add.hidden = false;
      add.focus();
    };
    const row = h("div", "item", item.element, h("button", { type: "button", class: "quiet", onclick: remove }, "Remove"));
    add.before(row);
    add.hidden = items.add(item).size >= most;
    /** @type {HTMLElement | null} */ (row.querySelector("input, select, textarea, button"))?.focus();
  };
  const add = h("button", { type: "button", class: "quiet", onclick }, label);
  return { element: h("div", "fields", add), read: () => [...items].map((item) => item.read()) };
}

/** @type {(schema: Json) => boolean} */
const hasMembers = (schema) => schema.type === "object" && Object.keys(schema.properties ?? {}).length > 0;

/** @type {(schema: Json, place: Place) => Field | undefined} */
function group(schema, place) {
  if (hasMembers(schema) && place.required) return place.depth < MAX_DEPTH ? members(schema, place) : undefined;
  if (hasMembers(schema)) {
    const { element, read } = repeated(() => members(schema, { ...place, depth: 0 }), `Set ${place.name}`, 1);
    return { element, read: () => read()[0] };
  }
  if (schema.type !== "array" || !schema.items || schema.prefixItems) return undefined;
  const make = () => field(schema.items, { ...place, name: "item", required: true, depth: 0 });
  const { element, read } = repeated(make, `Add to ${place.name}`, schema.maxItems ?? Infinity);
  return { element, read: () => [read()].find((items) => items.length || place.required) };
}

/** @type {(given: Json, place: Place) => Field} */
function field(given, place) {
  const schema = plain(given, place.root);
  const inner = group(schema, { ...place, depth: place.depth + 1 });
  if (inner) return { ...inner, element: h("fieldset", "", h("legend", "", caption(schema, place)), about(schema), inner.element) };
  const { element, read } = control(schema, place);
  return { element: h("label", "", h("span", "caption", caption(schema, place)), element, about(schema)), read };
}

/**
 * @param {Json} root The schema.
 * @param {string} verb On the button that sends it.
 * @param {(value: Json) => Promise<unknown>} submit
 * @param {...HTMLElement} buttons
 */
export function form(root, verb, submit, ...buttons) {
  const [schema, place] = [plain(root, root), { name: "value", required: true, root, depth: 0 }];
  const isBare = schema.type === "object" && schema.properties && !hasMembers(schema) && !schema.additionalProperties;
  const fields = isBare ? { element: h("div"), read: () => ({}) } : hasMembers(schema) ? members(schema, place) : field(root, place);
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
    if (!raw.isConnected) raw.value = pretty(fields.read() ?? null);
    fill(toggle, raw.isConnected ? "Edit as JSON" : "Edit as a form");
    fill(body, raw.isConnected ? fields.element : raw);
  };
  const toggle = h("button", { type: "button", class: "quiet push", hidden: Boolean(isBare), onclick: () => attempt(flip) }, "Edit as JSON");
  /** @param {SubmitEvent} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    // Not `disabled`, which would take the focus away.
    if (send.ariaBusy) return;
    send.ariaBusy = "true";
    await attempt(() => submit(read()));
    send.ariaBusy = null;
  };
  return h("form", { onsubmit }, body, problem, h("div", "row", send, buttons, toggle));
}
