// The fields of a form, made from a JSON Schema. What has no field of its own is typed as JSON.

import { parse, pretty } from "./api.js";
import { h } from "./dom.js";

/** @import { Json } from "./api.js" */
/** @typedef {{ element: HTMLElement, read: () => Json }} Field `read` gives `undefined` for one that is left out. */
/** @typedef {{ name: string, required: boolean, root: Json, depth: number, value?: Json }} Place `value` is what the field starts with. */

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
  if (choices.length && choices.every(Array.isArray)) {
    const enumNames = choices.flatMap((values, at) => values.map(() => (values.length === 1 ? alternatives[at].title : undefined)));
    return { ...rest, enum: choices.flat(), enumNames };
  }
  const types = [rest.type ?? (rest.properties && "object")].flat().filter((type) => type !== "null");
  // Alternatives that only say which members are required leave the fields as they are.
  const isOneShape = alternatives.every((other) => rest.properties && Object.keys(other ?? {}).join() === "required");
  return { ...rest, type: types.length === 1 && isOneShape ? types[0] : undefined };
}

/** @type {(schema: Json, place: Place) => HTMLElement[]} */
const caption = (schema, { name, required }) => [
  typeof schema.title === "string" && name !== "value" ? h("strong", "", schema.title) : h("span", "name", name),
  h("span", "muted", [schema.enum ? "choice" : (schema.type ?? "JSON"), ...(required ? [] : ["optional"])].join(", ")),
];

/** @type {(schema: Json) => HTMLElement | undefined} */
const about = ({ description }) => description && h("small", "muted", String(description));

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
export function readJson(text, name) {
  try {
    return text.trim() ? parse(text) : undefined;
  } catch (error) {
    throw new Error(`${name}: ${/** @type {Error} */ (error).message}`, { cause: error });
  }
}

/** @type {(schema: Json, place: Place) => Field} */
function control(schema, { name, required, value = required ? schema.default : undefined }) {
  const placeholder = schema.default === undefined ? undefined : `${JSON.stringify(schema.default)} by default`;
  /** @type {Json[] | undefined} */
  const choices = Array.isArray(schema.enum) ? schema.enum : schema.type === "boolean" ? [true, false] : undefined;
  if (choices) {
    const titles = choices.map((choice, at) => String(schema.enumNames?.[at] ?? (typeof choice === "string" ? choice : pretty(choice, 0))));
    /** @type {(wanted: Json) => number} */
    const indexOf = (wanted) => choices.findIndex((choice) => JSON.stringify(choice) === JSON.stringify(wanted));
    const unset = required ? "Choose…" : placeholder ? `${titles[indexOf(schema.default)] ?? pretty(schema.default, 0)} by default` : "Not set";
    const element = h("select", { required }, h("option", { value: "" }, unset), titles.map((title) => h("option", { value: title || " " }, title)));
    element.selectedIndex = indexOf(value) + 1;
    return { element, read: () => choices[element.selectedIndex - 1] };
  }
  if (schema.type === "integer" || schema.type === "number") {
    const step = schema.type === "integer" ? 1 : "any";
    const [min, max] = [schema.minimum, schema.maximum].map((bound) => (typeof bound === "number" ? bound : undefined));
    const element = h("input", { type: "number", step, min, max, required, placeholder, value: JSON.stringify(value) });
    return { element, read: () => (/^-?[1-9]\d*$/.test(element.value) ? parse(element.value) : element.value ? element.valueAsNumber : undefined) };
  }
  if (schema.type === "string") {
    const element = h("textarea", { rows: 1, required, placeholder, onkeydown: sendOnEnter }, typeof value === "string" && value);
    return { element, read: () => (element.value || required ? element.value : undefined) };
  }
  const element = h("textarea", { class: "code", rows: 2, required, placeholder, spellcheck: "false" });
  if (value !== undefined || (required && schema.type === "object")) element.value = pretty(value === undefined ? {} : value);
  return { element, read: () => readJson(element.value, name) };
}

/** @type {(schema: Json, place: Place) => Field} */
function members(schema, place) {
  const required = [schema.required].flat();
  /** @type {(name: string) => Place} */
  const placeOf = (name) => ({ ...place, name, required: required.includes(name), value: Object.hasOwn(place.value ?? {}, name) ? place.value[name] : undefined });
  const fields = Object.entries(schema.properties).map(([name, member]) => ({ name, ...field(member, placeOf(name)) }));
  const read = () => Object.fromEntries(fields.map(({ name, read }) => [name, read()]).filter(([, value]) => value !== undefined));
  return { element: h("div", "fields", fields.map(({ element }) => element)), read };
}

/**
 * Fields that are made on demand, which is also what ends a type that holds itself.
 * @type {(make: (value?: Json) => Field, label: string, most: number, values: Json[]) => { element: HTMLElement, read: () => Json[] }}
 */
function repeated(make, label, most, values) {
  /** @type {Set<Field>} */
  const items = new Set();
  /** @param {Json} [value] */
  const addItem = (value) => {
    const item = make(value);
    const remove = () => {
      items.delete(item);
      row.remove();
      add.hidden = false;
      add.focus();
    };
    const row = h("div", "item", item.element, h("button", { type: "button", class: "quiet", onclick: remove }, "Remove"));
    add.before(row);
    add.hidden = items.add(item).size >= most;
    return row;
  };
  const onclick = () => /** @type {HTMLElement | null} */ (addItem().querySelector("input, select, textarea, button"))?.focus();
  const add = h("button", { type: "button", class: "quiet", onclick }, label);
  const element = h("div", "fields", add);
  values.forEach((value) => addItem(value));
  return { element, read: () => [...items].map((item) => item.read()) };
}

/** @type {(schema: Json) => boolean} */
const hasMembers = (schema) => schema.type === "object" && Object.keys(schema.properties ?? {}).length > 0;

/** @type {(schema: Json, place: Place) => Field | undefined} */
function group(schema, place) {
  if (hasMembers(schema) && place.required) return place.depth < MAX_DEPTH ? members(schema, place) : undefined;
  if (hasMembers(schema)) {
    /** @param {Json} value */
    const make = (value) => members(schema, { ...place, depth: 0, value });
    const { element, read } = repeated(make, `Set ${place.name}`, 1, place.value === undefined ? [] : [place.value]);
    return { element, read: () => read()[0] };
  }
  if (schema.type !== "array" || !schema.items || schema.prefixItems) return undefined;
  /** @param {Json} value */
  const make = (value) => field(schema.items, { ...place, name: "item", required: true, depth: 0, value });
  const { element, read } = repeated(make, `Add to ${place.name}`, schema.maxItems ?? Infinity, Array.isArray(place.value) ? place.value : []);
  return { element, read: () => [read()].find((items) => items.length || place.required || place.value?.length === 0) };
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
 * The fields for a whole schema. An object that names no member has none, and gives `{}`.
 * @param {Json} root
 * @param {Json} [value] What they start with.
 * @returns {Field & { isBare: boolean }}
 */
export function fieldsOf(root, value) {
  const [schema, place] = [plain(root, root), { name: "value", required: true, root, depth: 0, value }];
  if (hasMembers(schema)) return { ...members(schema, place), isBare: false };
  const isBare = schema.type === "object" && !schema.additionalProperties && !schema.required?.length;
  return isBare ? { element: h("div"), read: () => ({}), isBare } : { ...field(root, place), isBare };
}

/**
 * The members that `value` lacks, or has only as an empty text, although its schema requires them.
 * @type {(root: Json, value: Json) => string[]}
 */
export const missing = (root, value) => [plain(root, root).required ?? []].flat().filter((name) => value?.[name] === undefined || value[name] === "");

/**
 * The defaults of a schema's members.
 * @type {(root: Json) => Json}
 */
export function defaultsOf(root) {
  const members = Object.entries(plain(root, root).properties ?? {});
  return members.length ? Object.fromEntries(members.map(([name, member]) => [name, plain(member, root).default ?? undefined])) : undefined;
}
