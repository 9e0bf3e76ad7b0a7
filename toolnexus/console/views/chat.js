// Conversations with an agent. They are the program's own record of its tasks, so they are there in any tab and after a reload.

import { ROOT, ask, newId, overview } from "../api.js";
import { unsettle } from "../decision.js";
import { clock, empty, failure, fill, h, heading, list, poll, whileBusy } from "../dom.js";
import { sendOnEnter } from "../fields.js";
import { Turn } from "../turn.js";
import { typedAnswers } from "../typed-answer.js";

/** @import { Agent, Json, Task, View } from "../api.js" */

const ABOUT = "Talk to an agent over A2A.";
/** How near to its end a log must be to follow a reply that grows. */
const FOLLOW_PIXELS = 60;
/** A file takes a third more as base64. */
const BASE64_GROWTH = 4 / 3;

/** @type {(agent: Agent, contextId?: string) => string} */
const linkTo = (agent, contextId) => `#/chat/${encodeURIComponent(contextId ? `${agent.path}?${contextId}` : agent.path)}`;

/**
 * Polls the newest page of the visitor's tasks with an agent, and reads older ones on demand.
 * @param {Agent} agent
 * @param {string | undefined} context
 * @param {string} label That of the button for an older page.
 * @param {AbortSignal} signal
 * @param {(tasks: Task[]) => void} take
 */
function tasksWith(agent, context, label, signal, take) {
  /** @type {Json} Where the oldest page that has been read ends. It is `null` if that is the last. */
  let before;
  let wantsOlder = false;
  const polling = poll(signal, 2000, async () => {
    const query = { own: true, agent: agent.path.slice("/a2a/".length), context };
    const page = await ask("tasks", wantsOlder ? { ...query, before } : query);
    if (wantsOlder || before === undefined) before = page.next;
    [wantsOlder, older.hidden] = [false, !before];
    take(page.tasks);
  });
  const onclick = () => {
    wantsOlder = true;
    polling.now();
  };
  const older = h("button", { type: "button", class: "quiet", hidden: true, onclick }, label);
  return { ...polling, older };
}

/** @type {(agent: Agent, current: string, signal: AbortSignal) => { element: HTMLElement, now: () => void }} */
function conversations(agent, current, signal) {
  /** @type {Map<string, { id: string, title: string, first: string, last: string }>} */
  const known = new Map();
  const index = h("div", "index");
  /** @param {{ id: string, title: string, last: string }} found */
  const row = ({ id, title, last }) =>
    h("a", { href: linkTo(agent, id), "aria-current": id === current && "true" }, h("span", "row", h("span", "", title || "(no text)")), clock(last));
  const show = list(index, row, () => empty("No conversations yet", "They are listed here, and can be continued."));
  const { problem, older, now } = tasksWith(agent, undefined, "Older conversations", signal, (tasks) => {
    for (const { contextId: id, asked, at } of tasks) {
      const old = known.get(id) ?? { id, title: asked, first: at, last: at };
      const [isFirst, isLast] = [Date.parse(at) < Date.parse(old.first), Date.parse(at) > Date.parse(old.last)];
      known.set(id, { ...old, ...(isFirst && { title: asked, first: at }), ...(isLast && { last: at }) });
    }
    show([...known.values()].sort((a, b) => Date.parse(b.last) - Date.parse(a.last)));
  });
  return { element: h("nav", { class: "card list", "aria-label": "Conversations" }, index, older, problem), now };
}

/** @type {(file: File) => Promise<Json>} */
const partOf = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    const mediaType = file.type || "application/octet-stream";
    reader.onload = () => resolve({ raw: String(reader.result).split(",")[1] ?? "", filename: file.name, mediaType });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });

/**
 * @param {Agent} agent
 * @param {(text: string, files: File[]) => Promise<void>} submit
 */
function composer(agent, submit) {
  /** @type {File[]} */
  let files = [];
  const [attached, problem] = [h("div", "row"), h("div")];
  const input = h("textarea", { rows: 1, "aria-label": "Message", placeholder: `Message ${agent.name}`, onkeydown: sendOnEnter });
  /** @param {File[]} chosen */
  const setFiles = (chosen) => {
    files = chosen;
    /** @param {File} file */
    const chip = (file) => h("button", { type: "button", "aria-label": `Remove ${file.name}`, onclick: () => setFiles(files.filter((other) => other !== file)) }, `${file.name} ×`);
    fill(attached, files.map(chip));
    input.focus();
  };
  const onchange = () => {
    const chosen = [...files, ...(picker.files ?? [])];
    picker.value = "";
    const isTooLarge = chosen.reduce((bytes, file) => bytes + file.size, 0) * BASE64_GROWTH > overview.requestBytes;
    const most = Math.floor(overview.requestBytes / BASE64_GROWTH).toLocaleString();
    fill(problem, isTooLarge && failure(`A message can have ${most} bytes of files. The setting is toolnexus.limits.requestBytes.`));
    if (!isTooLarge) setFiles(chosen);
  };
  const picker = h("input", { type: "file", multiple: true, hidden: true, onchange });
  const send = h("button", "primary", "Send");
  /** @param {string} typed */
  const deliver = async (typed) => {
    try {
      await submit(typed, files);
      // What has been typed meanwhile stays.
      if (input.value.startsWith(typed)) input.value = input.value.slice(typed.length);
      fill(problem);
      setFiles([]);
    } catch (error) {
      fill(problem, failure(error));
    }
  };
  /** @param {SubmitEvent} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    if (input.value.trim() || files.length) await whileBusy(send, () => deliver(input.value));
  };
  const attach = h("button", { type: "button", onclick: () => picker.click() }, "Attach");
  return { input, element: h("form", { onsubmit }, problem, attached, h("div", "composer", attach, picker, input, send)) };
}

/**
 * A box that stays at its end while its content grows, unless that would move a question under the pointer.
 * @param {HTMLElement} log
 * @param {AbortSignal} signal
 */
function following(log, signal) {
  let [isAtEnd, lastTop] = [true, 0];
  const onscroll = () => {
    const isNearEnd = box.scrollHeight - box.scrollTop - box.clientHeight < FOLLOW_PIXELS;
    // Content that has grown since this box last scrolled itself is no sign that the person has left the end.
    isAtEnd = isNearEnd || (isAtEnd && box.scrollTop >= lastTop);
    lastTop = box.scrollTop;
  };
  const box = h("div", { class: "scroller", onscroll }, log);
  const toEnd = () => {
    const before = box.scrollTop;
    [isAtEnd, box.scrollTop] = [true, box.scrollHeight];
    // A tall card is read from its top.
    const card = log.querySelector(".exchange:last-child .question:not(.closed)");
    const cutOff = card ? box.getBoundingClientRect().top - card.getBoundingClientRect().top : 0;
    if (cutOff > 0) [isAtEnd, box.scrollTop] = [false, box.scrollTop - cutOff];
    if (box.scrollTop !== before) unsettle();
  };
  const observer = new ResizeObserver(() => isAtEnd && !log.querySelector(".question:not(.closed):hover") && toEnd());
  observer.observe(log);
  signal.addEventListener("abort", () => observer.disconnect());
  return { box, toEnd };
}

/** @type {(agent: Agent, contextId: string, isNew: boolean, signal: AbortSignal, onSent: () => void) => { element: HTMLElement, input: HTMLElement }} */
function conversation(agent, contextId, isNew, signal, onSent) {
  /** @type {Map<string, Turn>} By the ids of their messages, so that a task finds the turn that has sent it. */
  const turns = new Map();
  const log = h("div", { role: "log" }, empty(`Say something to ${agent.name}`, agent.description));
  const inOrder = () => [...turns.values()].sort((a, b) => a.began - b.began || 0);
  const arrange = () => {
    log.querySelector(":scope > .empty")?.remove();
    inOrder().forEach(({ element }, at) => log.children[at] === element || log.insertBefore(element, log.children[at] ?? null));
  };
  /** @param {string} messageId */
  const turnOf = (messageId) => {
    const turn = turns.get(messageId) ?? new Turn(agent, contextId, signal, arrange);
    turns.set(messageId, turn);
    return turn;
  };
  let isListed = isNew;
  const { problem, older, now } = tasksWith(agent, contextId, "Earlier messages", signal, (tasks) => {
    isListed = true;
    for (const task of tasks) turnOf(task.messageId ?? task.id).follow(task);
  });

  const { box, toEnd } = following(log, signal);
  const answerWith = typedAnswers(() => isListed && inOrder(), box);
  const { input, element } = composer(agent, async (typed, files) => {
    if (!files.length && (await answerWith(typed))) return;
    const message = { messageId: newId(), parts: [...(typed.trim() ? [{ text: typed }] : []), ...(await Promise.all(files.map(partOf)))] };
    turnOf(message.messageId).send(message, () => [now, onSent].forEach((tell) => tell()));
    arrange();
    toEnd();
  });
  return { input, element: h("div", "card talk", older, box, problem, element) };
}

/** @type {View} */
export function chat(main, signal) {
  const lastOpen = `toolnexus chat ${ROOT} ${overview.caller}`;
  let open = new AbortController();
  return (chosen) => {
    open.abort();
    open = new AbortController();
    const [path, ...rest] = (chosen || sessionStorage.getItem(lastOpen) || "").split("?");
    const named = overview.agents.find((known) => known.path === path);
    const agent = named ?? overview.agents[0];
    if (!agent) return void fill(main, heading("Chat", ABOUT), empty("No agents are served to you", "Put #[agent] on a struct, or add an a2a block to the config."));

    // The address names the conversation from the start, so that a reload returns to it.
    const earlier = named && rest.join("?");
    const contextId = earlier || newId();
    history.replaceState(null, "", linkTo(agent, contextId));
    sessionStorage.setItem(lastOpen, `${agent.path}?${contextId}`);

    const whileOpen = AbortSignal.any([signal, open.signal]);
    const index = conversations(agent, contextId, whileOpen);
    const talk = conversation(agent, contextId, !earlier, whileOpen, index.now);
    /** @param {Agent} other */
    const label = ({ name, path }) => (path === "/a2a/tools" || overview.agents.filter((other) => other.name === name).length > 1 ? `${name} (${path})` : name);
    const options = overview.agents.map((other) => h("option", { value: other.path, selected: other === agent }, label(other)));
    const choice = h("select", { "aria-label": "Agent", onchange: (event) => (location.hash = `#/chat/${encodeURIComponent(event.target.value)}`) }, options);
    const toggle = () => (listing.ariaExpanded = String(main.classList.toggle("listing")));
    const listing = h("button", { class: "on-phone", "aria-expanded": "false", onclick: toggle }, "Conversations");
    main.classList.remove("listing");
    const tools = h("div", "row", choice, listing, h("button", { onclick: () => (location.hash = linkTo(agent)) }, "New chat"));
    fill(main, heading("Chat", ABOUT, tools), h("div", "split", index.element, talk.element));
    talk.input.focus();
  };
}
