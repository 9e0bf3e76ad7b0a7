// The skills that a model can load.

import { ask } from "../api.js";
import { text } from "../content.js";
import { badge, empty, fill, h, heading, list, poll } from "../dom.js";

/** @import { View } from "../api.js" */

/** @param {{ name: string, description: string, tags: string[], instructions: string }} skill */
function card({ name, description, tags, instructions }) {
  const more = instructions && h("details", "", h("summary", "", "Instructions"), h("pre", { tabindex: 0 }, instructions));
  return h("article", "card", h("div", "row", h("h2", "name", name), tags.map(badge)), text(description), more);
}

/** @type {View} */
export function skills(main, signal) {
  const cards = h("div", "stack");
  const show = list(cards, card, () => empty("No skills are served to you", "Put #[skill] on a constant, or point --skills at a folder of SKILL.md files."));
  fill(main, heading("Skills", "Instructions that a model loads when it needs them."), poll(signal, 30_000, () => ask("skills").then(show)).problem, cards);
}
