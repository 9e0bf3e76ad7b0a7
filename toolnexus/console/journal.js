// The entries of a task's journal: its steps and calls with their results, timers, signals, undos and decisions.

import { pretty, visibleCode, visibleText } from "./api.js";
import { argumentsOf, json, result, text } from "./content.js";
import { badge, clock, counted, duration, failure, fill, h } from "./dom.js";

/** @import { Json } from "./api.js" */
/** @typedef {{ shown?: Json, hidden?: string } | undefined} Guarded A value, or why it is left out. */

const PREVIEW_CHARACTERS = 160;
/** How many nested entries show before a button does. A script may make thousands of calls. */
const MAX_UNFOLDED = 20;
/** @type {Record<string, string>} The kinds of error that are no failure of the tool. */
const OUTCOMES = { done: "done", stopped: "stopped", declined: "declined", expired: "expired", cancelled: "canceled", outcomeUnknown: "outcome unknown" };
/** @type {Record<string, string>} */
const HIDDEN = { private: "Only an operator sees this.", large: "This is too large to show." };

/** @type {(value: Guarded, show: (shown: Json) => HTMLElement | HTMLElement[]) => HTMLElement[]} */
const reveal = (value, show) => (value?.hidden ? [h("small", "muted", HIDDEN[value.hidden])] : [show(value?.shown)].flat());

/** @param {Json} ended */
function ending({ value, output, error }) {
  return output ? h("div", "parts result", result(output)) : error === undefined ? json(value) : failure(error);
}

/** @param {Json} ended */
function endingOnOneLine({ value, output, error }) {
  if (!output) return error ?? pretty(value, 0);
  return (output.content ?? []).map((/** @type {Json} */ block) => block.text ?? `(${block.type})`).join(" ");
}

/** A list of nested entries, which folds once it is long. */
class Nested {
  list = h("div", "nested folded");
  unfold = h("button", { type: "button", class: "quiet", hidden: true, onclick: () => this.showAll() });
  element = h("div", { hidden: true }, this.list, this.unfold);

  /** @param {HTMLElement} entry */
  add(entry) {
    this.list.append(entry);
    this.element.hidden = false;
    const count = this.list.childElementCount;
    fill(this.unfold, `Show all ${counted(count, "item")}`).hidden = count <= MAX_UNFOLDED || !this.list.matches(".folded");
  }

  showAll() {
    this.list.classList.remove("folded");
    this.unfold.hidden = true;
  }
}

/** A step or a call. Its one line has the start of its arguments and of its result, and opens to show them whole. */
class Operation {
  hasEnded = false;
  state = h("span", "row");
  preview = h("small", "preview name muted");
  body = h("div", "parts");
  nested = new Nested();
  /** @type {Guarded} */
  result;

  /** @param {Json} started */
  constructor({ type, name, at, arguments: given }) {
    this.name = name;
    this.at = at;
    /** @type {Guarded} */
    this.given = given;
    this.isScript = typeof given?.shown?.code === "string" && name === "run_code";
    const label = h("span", "row", h("span", "muted", type === "step" ? "Step" : this.isScript ? "Script" : "Call"), h("span", "name", name), this.state);
    const summary = h("summary", "", h("span", "row spread", label, at && clock(at)), this.preview);
    this.details = h("details", { open: this.isScript, ontoggle: () => this.draw() }, summary, this.body);
    this.element = h("div", "operation", this.details, this.nested.element);
    this.setState("working");
  }

  /** @param {string} state @param {number} [at] When it ended. */
  setState(state, at) {
    fill(this.state, badge(state), at && this.at && h("small", "muted", duration(at - this.at)));
    this.draw();
  }

  /** @param {Json} ended */
  end({ outcome, at, result: value }) {
    [this.hasEnded, this.result] = [true, value];
    this.setState(OUTCOMES[outcome] ?? "failed", at);
  }

  draw() {
    const [given, ended] = [this.given?.shown, this.result?.shown];
    const pieces = [given !== undefined && (typeof given === "string" ? given : pretty(given, 0)), ended && `→ ${endingOnOneLine(ended)}`];
    fill(this.preview, !this.details.open && pieces.map((piece) => piece && h("span", "", piece.slice(0, PREVIEW_CHARACTERS))));
    if (!this.details.open) return;

    /** @param {Json} shown A text is the start of arguments that the journal does not keep whole. */
    const showArguments = (shown) => (typeof shown === "string" ? h("pre", { tabindex: 0 }, visibleCode(shown)) : argumentsOf(this.name, shown));
    const before = this.given ? [h("h3", "", this.isScript ? "Code" : "Arguments"), ...reveal(this.given, showArguments)] : [];
    const after = this.result ? [h("h3", "", "Result"), ...reveal(this.result, ending)] : [];
    fill(this.body, before, after);
  }
}

/** @type {(at: number | null, label: (HTMLElement | string | false)[], body?: HTMLElement[]) => HTMLElement} */
const line = (at, label, body = []) => h("div", "operation", h("div", "row spread", h("span", "row", label), at && clock(at)), body);

export class Journal {
  /** @type {Map<string, Operation>} By their paths. */
  operations = new Map();
  /** @type {Map<string, string>} The prompts of its questions, by their ids. */
  prompts = new Map();
  /** @type {Map<string, string>} The call that each run of a model is part of. The run's entries stand as that call's own. */
  modelRuns = new Map();
  /** The calls of a task that is itself a script. */
  ofScript = new Nested();
  scriptCalls = this.ofScript.element;

  /** @param {(entry: HTMLElement) => void} add Shows an entry of the task's outermost call. */
  constructor(add) {
    this.add = add;
  }

  /** @param {Json} item One that is not of the journal is ignored. */
  take(item) {
    const { type, path, at } = item;
    const known = this.operations.get(path);
    if (type === "step" || type === "nestedCall") {
      if (known) return known.setState("working");
      const operation = new Operation(item);
      this.operations.set(path, operation);
      this.place(item, operation.element);
    } else if (type === "paused") known?.setState("waiting");
    else if (type === "modelRun") this.modelRuns.set(path, item.parent);
    else if (type === "ended") known?.end(item);
    else if (type === "asked") this.prompts.set(item.id, item.prompt);
    else if (type === "timer") this.place(item, line(at, [h("span", "muted", item.isSleep ? "Sleep until" : "Timer for"), clock(item.deadline)]));
    else if (type === "signal") this.place(item, line(at, [h("span", "muted", "Signal"), h("span", "name", item.name), badge("received")], reveal(item.value, json)));
    else if (type === "undone") {
      const label = [h("span", "muted", "Undo"), h("span", "name", item.name ?? "a step"), badge(item.error ? "failed" : "undone")];
      this.place(item, line(at, label, item.error ? reveal(item.error, failure) : []));
    }
  }

  /** @param {Json} item @param {HTMLElement} entry */
  place({ parent, path }, entry) {
    const nested = this.operations.get(this.modelRuns.get(parent) ?? parent)?.nested ?? (path?.startsWith("/script") && this.scriptCalls.isConnected ? this.ofScript : undefined);
    if (nested) nested.add(entry);
    else this.add(entry);
  }

  /** Notes that the task has ended, and with it whatever had not. */
  end() {
    for (const operation of this.operations.values()) if (!operation.hasEnded) operation.end({ outcome: "stopped" });
  }
}

/**
 * Who has decided what.
 * @param {Json} answered
 * @param {Journal} journal
 * @param {string} caller The task's own.
 */
export function decision({ answer: { id, ok, data, reason }, by, at }, journal, caller) {
  const verb = !ok ? "declined" : data === undefined ? "approved" : "answered";
  const prompt = journal.prompts.get(id);
  const body = [prompt && text(visibleText(prompt)), data !== undefined && json(data), reason && h("p", "muted", `Reason: ${reason}`)].filter(Boolean);
  const outcome = `${verb[0].toUpperCase()}${verb.slice(1)} by ${by ?? caller}`;
  return { outcome, element: line(at, [badge(verb), `by ${by ?? caller}`], body) };
}
