// What waits for this person: the approvals that name them, and the questions of their tasks.
//
// The list only ever grows at its end. A card that has been decided stays where it is until the person clears it, so
// no card moves under the pointer.

import { ask, overview, read } from "../api.js";
import { counted, empty, fill, h, heading, nameOf, poll } from "../dom.js";
import { Question, ofTask } from "../question.js";
import { linkTo, owner } from "../task.js";

/** @import { Json, Task, View } from "../api.js" */
/** @typedef {{ key: string, at: number, make: () => { question: Question, head?: HTMLElement } }} Waiting */
/** @typedef {{ items: Json[], next: Json }} Page */

/** How many cards each press of "Show more" makes room for: a page of approvals and a page of tasks. */
const CARDS_A_PAGE = 100;
/** How many questions are read at once. */
const PARALLEL_READS = 5;

/** @type {(cursor?: Json) => Promise<Page>} */
async function approvals(cursor) {
  if (!overview.approvals) return { items: [], next: null };
  const page = await read(`/approvals${cursor ? `?${new URLSearchParams({ cursor })}` : ""}`);
  return { items: page.approvals, next: page.nextCursor };
}

/** @type {(phase: string) => (before?: Json) => Promise<Page>} */
const tasksIn = (phase) => async (before) => {
  const page = await ask("tasks", { phase, before });
  return { items: page.tasks, next: page.next };
};

/** The count in the navigation, and whether the Inbox is open, whose own reads then keep it. */
const counter = { element: h("span"), isKept: false };

/**
 * Reads the first pages of all that may wait for this person. The tasks that wait for a login are among those that wait
 * for other people, of which there may be many, so they have pages of their own.
 * @param {number} pages
 */
async function readWaiting(pages) {
  const others = await readPages(approvals, pages);
  const lists = [await readPages(tasksIn("asking"), pages), await readPages(tasksIn("authorizing"), pages)];
  /** @type {Task[]} */
  const tasks = lists.flatMap(({ items }) => items).filter(({ asks }) => asks);
  const count = others.items.length + tasks.length;
  fill(counter.element, count > 0 && `${count}${others.next || lists[0].next ? "+" : ""}`);
  // Newer tasks can push one that still waits off the pages that were read.
  const oldestRead = Math.max(...lists.map(({ items, next }) => (next ? Date.parse(items.at(-1)?.at) || Infinity : -Infinity)));
  return { others: others.items, tasks, oldestRead, hasMore: [others, ...lists].some(({ next }) => next) };
}

/** @type {(element: HTMLElement, signal: AbortSignal) => void} Keeps the number of those that wait in `element`. */
export function keepCount(element, signal) {
  counter.element = element;
  // The Inbox itself says so if the store is down.
  poll(signal, 5000, async () => counter.isKept || readWaiting(1));
}

/** @type {(readPage: (cursor?: Json) => Promise<Page>, pages: number) => Promise<Page>} */
async function readPages(readPage, pages) {
  const all = await readPage();
  for (let count = 1; all.next && count < pages; count++) {
    const { items, next } = await readPage(all.next);
    all.items.push(...items);
    all.next = next;
  }
  return all;
}

/** @type {(approval: Json) => Waiting} */
function ofApproval({ id, prompt, requester, tool, arguments: given, createdAt, expiresAt }) {
  const asked = { prompt, requester: nameOf(requester), call: { tool, arguments: given }, createdAt, expiresAt, takesReason: true };
  const make = () => ({ question: new Question(asked, ({ ok, reason }) => read(`/approvals/${encodeURIComponent(id)}`, { ok, reason })) });
  return { key: id, at: Date.parse(createdAt), make };
}

/** @type {(task: Task) => Promise<Waiting | undefined>} */
async function questionOf(task) {
  const { scope, id } = task;
  const found = await ask("question", { scope, id }).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
  // An approval that names its approvers comes from `/approvals`.
  if (!found || found.request.approvers) return undefined;
  const head = h("div", "row", h("a", { href: linkTo(task) }, owner(scope)), !found.call && h("small", "muted", task.asked));
  const make = () => ({ head, question: ofTask(scope, found, (answer) => ask("answer", { scope, id, key: found.key, answer })) });
  return { key: `${id} ${found.key}`, at: Date.parse(task.at), make };
}

/** @type {View} */
export function inbox(main, signal) {
  /** @type {Map<string, { question: Question, at: number, isOfTask: boolean }>} */
  const cards = new Map();
  /** @type {Map<string, Waiting | undefined>} The question of each waiting task, by its id and the time of its state. */
  let questions = new Map();
  let pages = 1;
  const [stack, none] = [h("div", "stack"), empty("Nothing is waiting", "Approvals that name you, and the questions of your tasks, appear here.")];

  /** @param {Task[]} tasks */
  const readQuestions = async (tasks) => {
    /** @param {Task} task */
    const version = (task) => `${task.id} ${task.at}`;
    const unread = tasks.filter((task) => !questions.has(version(task)));
    for (let at = 0; at < unread.length; at += PARALLEL_READS) {
      await Promise.all(unread.slice(at, at + PARALLEL_READS).map(async (task) => questions.set(version(task), await questionOf(task))));
    }
    questions = new Map(tasks.map((task) => [version(task), questions.get(version(task))]));
    return [...questions.values()].filter((found) => found !== undefined);
  };

  const filter = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    for (const card of stack.children) /** @type {HTMLElement} */ (card).hidden = !words.every((word) => card.textContent?.toLowerCase().includes(word));
    none.hidden = stack.childElementCount > 0 || !more.hidden;
  };

  const refresh = async () => {
    const { others, tasks, oldestRead, hasMore } = await readWaiting(pages);
    const ofTasks = await readQuestions(tasks);
    const waiting = new Map([...others.map(ofApproval), ...ofTasks].map((found) => [found.key, found]));

    for (const [key, { question, at, isOfTask }] of cards) {
      const isGone = !waiting.has(key) && !question.isSending && (!isOfTask || at > oldestRead);
      if (isGone) question.close("No longer waiting");
      // Should it wait again, as after a timer has woken its task, it gets a new card.
      if (isGone && !question.isOpen) cards.delete(key);
    }

    const arrived = [...waiting.values()].filter(({ key }) => !cards.has(key)).sort((a, b) => a.at - b.at);
    const room = Math.max(0, 2 * CARDS_A_PAGE * pages - stack.childElementCount);
    for (const found of arrived.slice(0, room)) {
      const { question, head } = found.make();
      stack.append(h("article", "request", head, question.element));
      cards.set(found.key, { question, at: found.at, isOfTask: ofTasks.includes(found) });
    }
    more.hidden = !hasMore && arrived.length <= room;
    fill(count, `${counted([...cards.values()].filter(({ question }) => question.isOpen).length, "request")} shown`);
    filter();
  };

  counter.isKept = true;
  signal.addEventListener("abort", () => (counter.isKept = false));
  const polling = poll(signal, 2000, refresh);
  const search = h("input", { type: "search", "aria-label": "Filter the requests", placeholder: "Person, tool or argument", oninput: filter });
  const clear = () => {
    for (const card of stack.querySelectorAll(".request:has(.closed)")) card.remove();
    filter();
    polling.now();
  };
  const showMore = () => {
    pages++;
    polling.now();
  };
  const [count, more] = [h("small", "muted"), h("button", { hidden: true, onclick: showMore }, "Show more")];
  const about = overview.operator ? "Approvals that name you, and the questions of everyone's tasks." : "Approvals that name you, and the questions of your tasks.";
  none.hidden = true;
  const tools = h("div", "filters", search, h("button", { onclick: clear }, "Clear decided"));
  fill(main, heading("Inbox", about), tools, stack, none, h("div", "row spread", count, more), polling.problem);
}
