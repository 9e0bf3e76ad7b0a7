// The frame around the views: signing in, navigation, and keeping the overview fresh.

import { ROOT, Refusal, Unreachable, ask, overview, token } from "./api.js";
import { failure, fill, h, isDark, poll } from "./dom.js";
import { agents } from "./views/agents.js";
import { audit } from "./views/audit.js";
import { calls } from "./views/calls.js";
import { chat } from "./views/chat.js";
import { inbox, keepCount } from "./views/inbox.js";
import { servers } from "./views/servers.js";
import { skills } from "./views/skills.js";
import { tasks } from "./views/tasks.js";
import { tools } from "./views/tools.js";

/** @import { View } from "./api.js" */

/** @type {Map<string, View>} */
const VIEWS = new Map(Object.entries({ tools, chat, inbox, tasks, calls, audit, servers, agents, skills }));

const logo = () => h("img", { src: `${ROOT}/console/icon.svg`, alt: "", width: 28, height: 28 });

/** Aborted as the page is left, so that a view can decline the question that it shows. */
const leaving = new AbortController();
addEventListener("pagehide", () => leaving.abort());
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

/** @param {string} value */
function restartWith(value) {
  leaving.abort();
  token.set(value);
  location.reload();
}

/** @param {Error} [refusal] */
function signIn(refusal) {
  const input = h("input", { type: "password", required: true, autocomplete: "off" });
  const problem = h("div", "", refusal && token.get() && failure(refusal));
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    // People paste the whole header, or its value, and sometimes in quotes.
    const [, bare] = /^[\s"']*(?:authorization:\s*)?(?:bearer\s+)?(.*?)[\s"']*$/i.exec(input.value) ?? [];
    if (/^[!-~]+$/.test(bare ?? "")) restartWith(bare);
    else fill(problem, failure("A token has no spaces, and only letters, digits and signs of ASCII."));
  };
  const about = h("p", "muted", "Use a token that this program takes for MCP and A2A. It is kept until you close this tab.");
  const fields = [h("label", "", "Bearer token", input), problem, h("button", "primary", "Sign in")];
  fill(document.body, h("main", "sign-in", h("form", { class: "card", onsubmit }, logo(), h("h1", "", "Sign in"), about, fields)));
  input.focus();
}

function themeButton() {
  const root = document.documentElement;
  root.dataset.theme = localStorage.getItem("toolnexus theme") ?? "";
  const onclick = () => {
    localStorage.setItem("toolnexus theme", (root.dataset.theme = isDark() ? "light" : "dark"));
  };
  return h("button", { class: "quiet", onclick }, "Light / dark");
}

/** @type {(main: HTMLElement, links: Map<string, HTMLElement>) => void} */
function route(main, links) {
  let current = { name: "", stop: new AbortController(), choose: /** @type {ReturnType<View>} */ (undefined) };
  const follow = () => {
    const [wanted = "", ...rest] = location.hash.slice("#/".length).split("/");
    const name = VIEWS.has(wanted) ? wanted : "tools";
    if (name !== current.name) {
      current.stop.abort();
      const [stop, view] = [new AbortController(), h("div", `view ${name}`)];
      fill(main, view);
      current = { name, stop, choose: VIEWS.get(name)?.(view, AbortSignal.any([stop.signal, leaving.signal])) };
      links.forEach((link, other) => (link.ariaCurrent = other === name ? "page" : null));
    }
    const chosen = new URLSearchParams(`=${rest.join("/")}`).get("") ?? "";
    main.classList.toggle("chosen", chosen !== "");
    current.choose?.(chosen);
  };
  addEventListener("hashchange", follow);
  follow();
}

function frame() {
  const [main, waiting, down] = [h("main", { tabindex: -1 }), h("span", "count wait"), h("span", "count bad")];
  const counts = new Map([["inbox", waiting], ["servers", down]]);
  const names = [...VIEWS.keys()].filter((name) => name !== "audit" || overview.operator);
  const links = new Map(names.map((name) => [name, h("a", { href: `#/${name}` }, h("span", "", name), counts.get(name))]));
  const refresh = async () => {
    try {
      Object.assign(overview, await ask("overview"));
    } catch (error) {
      // As a plain error, which `poll` does not keep to itself.
      if (error instanceof Unreachable) throw new Error(error.message, { cause: error });
      if (!(error instanceof Refusal && error.status === 401)) throw error;
      leaving.abort();
      return signIn(error);
    }
    fill(down, overview.faults || "");
  };
  keepCount(waiting, leaving.signal);
  const brand = h("div", "brand", logo(), h("div", "", h("strong", "", overview.name), h("small", "muted", overview.version)));
  const who = overview.caller && h("small", "muted", overview.caller, overview.operator && " (operator)");
  const signOut = token.get() && h("button", { class: "quiet", onclick: () => restartWith("") }, "Sign out");
  const skip = h("button", { class: "skip", onclick: () => main.focus() }, "Skip to the content");
  const side = h("aside", "", skip, brand, h("nav", { "aria-label": "Views" }, [...links.values()]), h("footer", "", who, signOut, theme));
  document.title = `${overview.name} console`;
  fill(document.body, side, h("div", "page", poll(leaving.signal, 2000, refresh).problem, main));
  route(main, links);
}

const theme = themeButton();
try {
  Object.assign(overview, await ask("overview"));
  frame();
} catch (error) {
  const retry = h("button", { onclick: () => location.reload() }, "Try again");
  if (error instanceof Refusal && error.status === 401) signIn(error);
  else fill(document.body, h("main", "sign-in", h("div", "card", h("h1", "", "The console cannot start"), failure(error), retry)));
}
