// What an operator reads afterwards: timelines, calls and the audit.

import assert from "node:assert/strict";

import { Tab, client, run } from "./harness.mjs";

const [url] = process.argv.slice(2);
const [bob, mike] = [client(url, "bob"), client(url, "mike")];
const ann = await Tab.open(url, "ann", "tasks");
const { page, see } = ann;

const show = ({ id }) => page.locator(`.index a[href*="${id}"]`).click();
const entry = (words) => page.locator(".timeline .operation", { hasText: words }).first();
const send = async (agent) => (await bob.request(`/a2a/${agent}/message:send`, { message: { messageId: agent, role: "ROLE_USER", parts: [{ text: "Add it up." }] } })).task;

await run({
  async "a workflow's timeline has its steps, calls, decision, signal, timer and undo, and says what it waits for"() {
    const task = await bob.start("buy", { item: "a desk", hours: 48 });
    await show(task);
    await see(/Waiting for approval by .*manager.*: Buy a desk\?/, ".waits");
    assert.match(await entry("reserve").textContent(), /Stepreservedone\d+ ms\d+:\d+:\d+.*→ "hold-77"/);
    assert.match(await entry("add").textContent(), /\{"a":1000,"b":234\}→ 1234/);

    const [{ id }] = (await mike.request("/approvals")).approvals;
    await mike.request(`/approvals/${id}`, { ok: true });
    await see("Waiting for the signal shipped", ".waits");
    assert.match(await entry("approved").textContent(), /approvedby mike\d+:\d+:\d+.*Buy a desk\?/);
    await bob.call("ship", { task: task.id });
    await see("Sleeping until", ".waits");
    await see("sleeping until", ".index");
    assert.match(await entry("Signal").textContent(), /shipped.*parcel-5/);
    await entry("Sleep until").waitFor();
    await ann.look("tasks");

    await ann.press("Cancel");
    assert.match(await entry("Undo").textContent(), /reserveundone/);
  },

  async "a script shows its code and its calls, whether a model or a client has sent it"() {
    await show(await send("coder"));
    await see("return sum;", ".script");
    assert.equal(await page.locator(".nested > :visible").count(), 20);
    await ann.look("script");
    await ann.press("Show all 30 items");
    await see('{"a":30,"b":0}', ".nested");

    await show(await bob.start("run_code", { code: "return await tools.echo({ text: 'hi' });" }));
    await see("return await tools.echo", ".script");
    await see("→ hi", ".nested");
  },

  async "a task shows what its model has cost"() {
    await show(await send("clerk"));
    await see("2,000 tokens in, 500 out, cost 0.02");
    await see("→ owes 4711 cents");
    await ann.look("cost");
    await ann.press("Decline");
    await see("declined", ".timeline");
  },

  async "the tasks are filtered by agent and by caller"() {
    await page.getByLabel("Agent").selectOption("coder");
    await page.waitForFunction(() => document.querySelectorAll(".index a .wait, .index a strong").length === 1);
    assert.equal(await page.locator(".index strong").textContent(), "coder · bob");
    await page.getByLabel("Caller").fill("mike");
    await see("No task matches");
    await page.getByLabel("Caller").fill("bob");
    await see("coder · bob", ".index");
  },

  async "a declined call has its own outcome, and is no error"() {
    await ann.visit("calls");
    await see("out of stock", "table");
    const row = page.locator("tr", { hasText: "delete" }).first();
    assert.match(await row.textContent(), /declined/);
    assert(!(await page.locator("table").textContent()).includes("draft-7"));
    assert.match(await page.locator("figure", { hasText: "Errors" }).locator("strong").textContent(), /^2 /);
    await see(/^peak \d+\.\d\/s$/, ".figures");
    assert.match(await page.locator("figure", { hasText: "Mean latency" }).locator("strong").textContent(), /\d.*s$/);
    await ann.look("calls");
  },

  async "the audit is searched by an operator, and by nobody else"() {
    await ann.visit("audit");
    await see("canceled", "table");
    await ann.look("audit");
    await page.getByLabel("Caller").fill("mike");
    await page.waitForFunction(() => document.querySelectorAll("tbody tr").length === 1);
    assert.match(await page.locator("tbody").textContent(), /buyrequested by bobapprovalmikeapproved/);
    await page.getByLabel("Caller").fill("");
    await page.getByLabel("Tool").fill("ref*");
    await see("refuse", "table");
    await page.getByLabel("Outcome").selectOption("done");
    await see("No event matches");
    await page.getByLabel("Outcome").selectOption("");
    await see("refuse", "table");
    await page.getByLabel("Kind").selectOption("approval");
    await see("No event matches");
    await page.getByLabel("Kind").selectOption("");
    await see("refuse", "table");
    await page.clock.setFixedTime(Date.now() + 2 * 3_600_000);
    await page.getByLabel("Since").selectOption("The last hour");
    await see("No event matches");
    await page.getByLabel("Since").selectOption("The last day");
    await see("refuse", "table");

    const other = await Tab.open(url, "bob", "audit");
    await other.see("The audit is for operators");
    assert.equal(await other.page.locator('aside a[href="#/audit"]').count(), 0);
  },

  async "a server that does not start shows why, without its secret, and can be reconnected"() {
    await ann.visit("servers");
    await see("no licence for");
    assert(!(await page.content()).includes("hunter2"));
    const [response] = await Promise.all([page.waitForResponse(/reconnect/), ann.press("Reconnect")]);
    assert(response.ok());
  },
});
