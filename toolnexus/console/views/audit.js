// The search of the audit, for operators.

import { ask, overview } from "../api.js";
import { json } from "../content.js";
import { badge, choice, clock, empty, fill, h, heading, list, nameOf, pager, poll, table } from "../dom.js";

/** @import { Json, View } from "../api.js" */

const HOUR_MS = 3_600_000;
const KINDS = ["call", "approval", "resource", "prompt", "agent", "sign-in", "login", "operator"];
const OUTCOMES = ["done", "failed", "suspended", "abandoned", "refused", "approved", "declined", "answered", "canceled", "reconnected"];
const SPANS = [["", "Any time"], ["1", "The last hour"], ["24", "The last day"], ["168", "The last week"], ["720", "The last 30 days"]];
const COLUMNS = ["Time", "Subject", "Kind", "Caller", "Outcome"];

/** @param {Json} record */
function row({ time, kind, caller, tool, outcome, requester, reason, arguments: given }) {
  const notes = [requester && `requested by ${requester}`, reason].filter(Boolean).join(" · ");
  const more = given !== undefined && h("details", "", h("summary", "", "Arguments"), json(given));
  const subject = h("div", "", h("span", "name", tool), notes && h("small", "note muted", notes), more);
  return h("tr", "", [clock(time), subject, kind, nameOf(caller), badge(outcome)].map((cell) => h("td", "", cell)));
}

/** @type {View} */
export function audit(main, signal) {
  const title = heading("Audit", "Who has called what, who has decided it, and who was refused. The latest is first.");
  if (!overview.operator) return void fill(main, title, empty("The audit is for operators", "They are named in toolnexus.operators."));

  const caller = h("input", { type: "search", "aria-label": "Caller", placeholder: "Caller's name" });
  const tool = h("input", { type: "search", "aria-label": "Tool", placeholder: "Tool, such as crm_*" });
  const kind = choice("Kind", [["", "Any kind"], ...KINDS.map((name) => [name])]);
  const outcome = choice("Outcome", [["", "Any outcome"], ...OUTCOMES.map((name) => [name])]);
  const span = choice("Since", SPANS);
  const query = () => {
    const filters = Object.entries({ caller, tool, kind, outcome }).map(([name, field]) => [name, field.value.trim() || undefined]);
    return { ...Object.fromEntries(filters), before: pages.cursor() };
  };

  const [{ element, rows, wide }, note] = [table(COLUMNS), h("small", "muted")];
  let isOff = false;
  const none = () => {
    if (isOff) return wide(empty("No audit is kept", "It is on once callers sign in, unless toolnexus.audit turns it off."));
    return wide(empty("No event matches", pages.element.hidden ? "Events are recorded once callers sign in." : "There may be one on another page."));
  };
  const show = list(rows, row, none);
  const polling = poll(signal, 5000, async () => {
    const [asked, hours] = [query(), span.value];
    const page = await ask("audit", { ...asked, since: hours ? new Date(Date.now() - Number(hours) * HOUR_MS) : undefined });
    if (JSON.stringify(asked) !== JSON.stringify(query()) || hours !== span.value) return;
    isOff = !page;
    pages.setNext(page?.next);
    show(page?.records ?? []);
    fill(note, page?.isStored === false && "There is no database, so this process keeps only its latest events, until it ends.");
  });
  const pages = pager(polling.now);
  fill(main, title, h("div", { class: "filters", oninput: pages.restart }, caller, tool, kind, outcome, span), polling.problem, element, pages.element, note);
}
