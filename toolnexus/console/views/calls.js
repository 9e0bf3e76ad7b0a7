// The latest calls, and their rate, errors and latency.

import { ask, overview } from "../api.js";
import { badge, clock, duration, empty, fill, h, heading, list, nameOf, poll, svg, table } from "../dom.js";

/** @import { View } from "../api.js" */
/** @typedef {{ at: number, tool: string, source: string, caller: string | null, outcome: string, error: string | null, elapsedMs: number }} Call */
/** @typedef {{ fromMs: number, calls: number, errors: number, totalMs: number }} Slot */
/** @typedef {{ now: number, slotMs: number, slots: number, totals: Slot[], calls: Call[] }} Log */

/** @type {(title: string, figure: string, tone: string, values: number[], spell: (value: number) => string) => HTMLElement} */
function chart(title, figure, tone, values, spell) {
  const peak = Math.max(...values);
  /** @type {(value: number, at: number) => SVGElement} */
  const bar = (value, at) => {
    const height = value ? Math.max(2, (40 * value) / peak) : 0.6;
    return svg("rect", { class: value ? tone : "idle", x: at * 5, y: 40 - height, width: 4, height }, svg("title", {}, spell(value)));
  };
  const bars = svg("svg", { viewBox: `0 0 ${values.length * 5} 40`, preserveAspectRatio: "none", "aria-hidden": "true" }, values.map(bar));
  return h("figure", "card", h("figcaption", "row spread muted", title, peak > 0 && h("small", "", `peak ${spell(peak)}`)), h("strong", "", figure), bars);
}

/** @param {Log} log */
function charts({ now, slotMs, slots, totals }) {
  const first = now - (now % slotMs) - (slots - 1) * slotMs;
  const all = Array.from({ length: slots }, (_, at) => totals.find(({ fromMs }) => fromMs === first + at * slotMs) ?? { calls: 0, errors: 0, totalMs: 0 });
  /** @param {"calls" | "errors" | "totalMs"} member */
  const sum = (member) => all.reduce((total, slot) => total + slot[member], 0);
  const errors = sum("calls") ? `${sum("errors").toLocaleString()} (${((100 * sum("errors")) / sum("calls")).toFixed(1)}%)` : "0";
  return [
    chart("Calls", sum("calls").toLocaleString(), "busy", all.map((slot) => (slot.calls * 1000) / slotMs), (rate) => `${rate.toFixed(1)}/s`),
    chart("Errors", errors, "bad", all.map((slot) => slot.errors), String),
    chart("Mean latency", sum("calls") ? duration(sum("totalMs") / sum("calls")) : "–", "good", all.map((slot) => slot.totalMs / (slot.calls || 1)), duration),
  ];
}

/** @type {View} */
export function calls(main, signal) {
  const figures = h("div", "figures");
  const { element, rows, wide } = table(["Time", "Tool", "Source", "Caller", "Outcome", "Took"]);
  /** @param {Call} call */
  const row = (call) => {
    const tool = h("div", "", h("span", "name", call.tool), call.error && h("small", "cause", call.error));
    return h("tr", "", [clock(call.at), tool, call.source, nameOf(call.caller), badge(call.outcome), duration(call.elapsedMs)].map((cell) => h("td", "", cell)));
  };
  const none = () => wide(empty("No calls yet", "Try a ", h("a", { href: "#/tools" }, "tool"), "."));
  const show = list(rows, row, none);
  const { problem } = poll(signal, 2000, async () => {
    const log = await ask("calls");
    fill(figures, charts(log));
    show(log.calls);
  });
  fill(main, heading("Calls", `${overview.operator ? "All" : "Your"} calls in this process. The charts cover five minutes.`), problem, figures, element);
}
