// How each server, peer and API stands, who has logged in to it, and what is wrong with the config.

import { ask, overview } from "../api.js";
import { action, badge, clock, counted, duration, empty, fill, h, heading, list, nameOf, poll } from "../dom.js";

/** @import { Json, View } from "../api.js" */

/** @type {Record<string, string>} */
const KINDS = { mcp: "MCP server", a2a: "A2A peer", openapi: "API" };
/** @type {Record<string, string>} */
const LOGINS = { loggedIn: "logged in", needsLogin: "needs a login", noneNeeded: "no login needed", noneYet: "no login yet" };

/** @type {(title: string, lines?: string[]) => HTMLElement | false} */
const excerpt = (title, lines = []) => lines.length > 0 && h("div", "", h("h3", "", title), h("pre", { tabindex: 0 }, lines.join("\n")));

/** @param {Json} failure That of a server which may be up again. */
function lastFailure({ at, caller, cause, stderr }) {
  const title = h("h3", "", "Last failure, ", clock(at), caller && `, in the session of ${caller}`);
  return h("div", "stack", title, h("p", "warning", cause), excerpt("Its stderr then", stderr));
}

/** @param {Json[]} accounts */
function logins(accounts) {
  /** @param {Json} account */
  const row = ({ caller, login, error }) => h("li", "row", h("span", "", nameOf(caller)), badge(LOGINS[login]), error && h("small", "cause", error));
  return h("div", "", h("h3", "", overview.operator ? "Each caller's login" : "Your login"), h("ul", "accounts", accounts.map(row)));
}

/** @param {Json} source */
function card({ name, source, state, error, stderr, skipped, warnings = [], protocol, tools, elapsedMs, lastFailure: failed, accounts, loginTool }) {
  const time = elapsedMs !== null && `connected in ${duration(elapsedMs)}`;
  const about = [KINDS[source] ?? source, protocol, (tools || !accounts) && counted(tools, "tool"), accounts && "a session for each caller", time].filter(Boolean).join(" · ");
  const logIn = loginTool && h("a", { class: "button", href: `#/tools/${encodeURIComponent(loginTool)}` }, "Log in");
  const reconnect = overview.operator && state !== "disabled" && action("Reconnect", () => ask("reconnect", { name }));
  const head = h("div", "row", h("h2", "", name), badge(state), h("span", "row push", logIn, reconnect));
  const notes = warnings.map((/** @type {string} */ warning) => h("p", "warning", `It ${warning}`));
  const causes = [error && h("p", "failure", error), excerpt("Latest stderr", stderr), failed && lastFailure(failed)];
  return h("article", "card", head, h("small", "muted", about), notes, accounts && logins(accounts), causes, excerpt("Left out", skipped));
}

/** @param {Json} config */
function configCard({ rejected, problems }) {
  const [at, cause] = rejected ?? [];
  const rejection = rejected && [h("p", "", "The edit at ", clock(at), " was not applied, so the config before it stays in use."), h("pre", { class: "failure", tabindex: 0 }, cause)];
  /** @param {Json} problem */
  const show = ({ level, message }) => h("pre", { class: level === "error" ? "failure" : "warning", tabindex: 0 }, message);
  return h("article", "card", h("h2", "", "The config"), rejection, problems.map(show));
}

/** @param {Json} tool */
function withheldCard({ name, cause, difference }) {
  /** @param {string} line */
  const marked = (line) => h("span", { class: { "-": "bad", "+": "good" }[line.match(/^ {2}([-+]) /)?.[1] ?? ""] }, `${line}\n`);
  const lines = difference?.split("\n").slice(1).map((/** @type {string} */ line) => marked(line.slice(2)));
  const cure = difference && h("small", "muted", "If the change is safe, run the command lock to accept it.");
  return h("article", "card", h("div", "row", h("h2", "name", name), badge("withheld")), h("p", "", `It is withheld because ${cause}.`), lines && h("pre", { tabindex: 0 }, lines), cure);
}

/**
 * Leaves out what changes at each attempt of a source that is down, which would redraw its card.
 * @param {Json} source
 */
const steady = (source) => ({ ...source, elapsedMs: source.state === "connected" ? source.elapsedMs : null, lastFailure: source.state === "failed" ? null : source.lastFailure });

/** @type {View} */
export function servers(main, signal) {
  const [config, cards, withheld] = [h("div", "stack"), h("div", "stack"), h("div", "stack")];
  const showConfig = list(config, configCard, () => h("div"));
  const show = list(cards, card, () => empty("No servers or peers", "Add them under mcpServers and agents in the config. An edit applies without a restart."));
  const showWithheld = list(withheld, withheldCard, () => h("div"));
  const { problem, now } = poll(signal, 1500, async () => {
    const found = await ask("servers", { caller: caller.value.trim() || undefined });
    showConfig(found.config?.rejected || found.config?.problems.length ? [found.config] : []);
    show(found.sources.map(steady));
    showWithheld(found.withheld);
    caller.hidden = !overview.operator || !found.sources.some((/** @type {Json} */ source) => source.accounts);
  });
  const caller = h("input", { type: "search", "aria-label": "Caller", placeholder: "Look up a caller", hidden: true, oninput: now });
  const about = overview.operator ? "MCP servers, A2A peers and APIs. One that fails is tried again by itself." : "Those whose tools you may use. Operators also see why one fails.";
  fill(main, heading("Servers", about, h("div", "", caller)), problem, config, cards, withheld);
}
