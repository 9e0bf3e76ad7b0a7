// The questions and approvals that tasks wait for.

import { ask } from "../api.js";
import { badge, clock, empty, fill, h, heading, list, poll } from "../dom.js";
import { ofTask } from "../question.js";
import { linkTo, owner } from "./tasks.js";

/** @import { View } from "../api.js" */
/** @import { Task } from "./tasks.js" */

/** @type {View} */
export function inbox(main, signal) {
  const cards = h("div", "stack");
  /** @type {(task: Task) => HTMLElement} */
  const card = (task) => {
    const { scope, id, question } = task;
    const head = h("div", "row", h("h2", "", h("a", { href: linkTo(task) }, owner(scope))), badge(question.kind), h("span", "push", clock(task.at)));
    return h("article", "card", head, h("small", "muted", task.asked), ofTask(question, (answer) => ask("answer", { scope, id, answer }).then(refresh)));
  };
  const show = list(cards, card, () => empty("Nothing is waiting", "When a task asks a question or needs an approval, answer it here."));
  const refresh = async () => show((await ask("tasks", { waiting: true })).filter((/** @type {Task} */ task) => task.question));
  fill(main, heading("Inbox", "Tasks that wait for a person."), poll(signal, 1500, refresh), cards);
}
