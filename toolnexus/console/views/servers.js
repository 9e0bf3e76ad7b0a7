// How each server, peer and API stands.

import { ask, overview } from "../api.js";
import { action, badge, counted, duration, empty, fill, h, heading, list, poll } from "../dom.js";

/** @import { Source, View } from "../api.js" */

/** @type {Record<string, string>} */
const KINDS = { mcp: "MCP server", a2a: "A2A peer", openapi: "API" };

/** @type {(title: string, lines: string[]) => HTMLElement | false} */
const excerpt = (title, lines) => lines.length > 0 && h("div", "", h("h3", "", title), h("pre", { tabindex: 0 }, lines.join("\n")));

/** @param {Source} source */
function card({ name, source, state, error, stderr, skipped, protocol, tools, elapsedMs }) {
  const time = state === "connected" && elapsedMs !== null && `connected in ${duration(elapsedMs)}`;
  const facts = [KINDS[source] ?? source, protocol, counted(tools, "tool"), time].filter(Boolean).join(" · ");
  const reconnect = overview.operator && state !== "disabled" && h("span", "push", action("Reconnect", () => ask("reconnect", { name })));
  const head = h("div", "row", h("h2", "", name), badge(state), reconnect);
  return h("article", "card", head, h("small", "muted", facts), error && h("p", "failure", error), excerpt("Latest stderr", stderr), excerpt("Left out", skipped));
}

/** @type {View} */
export function servers(main, signal) {
  const cards = h("div", "stack");
  const show = list(cards, card, () => empty("No servers or peers", "Add them under mcpServers and agents in the config. An edit applies without a restart."));
  const about = overview.operator ? "MCP servers, A2A peers and APIs. One that fails is tried again by itself." : "Those whose tools you may use. Operators also see why one fails.";
  // Most of the time that a failing one takes is noise, which would redraw its card at each attempt.
  const steady = () => overview.sources.map((source) => (source.state === "connected" ? source : { ...source, elapsedMs: null }));
  fill(main, heading("Servers", about), poll(signal, 300, async () => show(steady())), cards);
}
