// The agents, each with its card.

import { ROOT, overview, read } from "../api.js";
import { json, text } from "../content.js";
import { empty, failure, fill, h, heading, list, poll } from "../dom.js";

/** @import { Agent, View } from "../api.js" */

/** @param {Agent} agent */
function card({ name, description, path }) {
  const [cardPath, shown] = [`${path}/.well-known/agent-card.json`, h("div")];
  const load = () => read(cardPath).then((found) => fill(shown, json(found)), (error) => fill(shown, failure(error)));
  const head = h("div", "row", h("h2", "", name), h("a", { class: "button push", href: `#/chat/${encodeURIComponent(path)}` }, "Chat"));
  return h("article", "card", head, text(description), h("small", "muted name", ROOT + cardPath), h("details", { ontoggle: load }, h("summary", "", "Card"), shown));
}

/** @type {View} */
export function agents(main, signal) {
  const cards = h("div", "stack");
  const show = list(cards, card, () => empty("No agents are served to you", "Put #[agent] on a struct, or add an a2a block to the config."));
  fill(main, heading("Agents", "Those that you may use over A2A."), poll(signal, 1000, async () => show(overview.agents)).problem, cards);
}
