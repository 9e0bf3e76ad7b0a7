// The approver's page.

import assert from "node:assert/strict";

import { Tab, client, run } from "./harness.mjs";

const [url] = process.argv.slice(2);
const [bob, mikeElsewhere] = [client(url, "bob"), client(url, "mike")];
const mike = await Tab.open(url, "mike", "inbox");
const { page, see, card } = mike;

const decisions = [];
page.on("request", (request) => request.method() === "POST" && request.url().includes("/approvals/") && decisions.push(request.url()));
const pay = (supplier) => bob.start("pay", { supplier, cents: 1250 });
const open = async () => (await mikeElsewhere.request("/approvals")).approvals.map((approval) => approval.arguments.supplier);

await run({
  async "an approver sees who asks over MCP, for which tool, with what arguments and until when"() {
    await see("Nothing is waiting");
    const result = bob.call("pay", { supplier: "acme\u202e", cents: 1250 });
    await see('"supplier": "acme\\u202e"');
    await see("1", "aside nav");
    assert.deepEqual(await card("acme").locator("dt").allTextContents(), ["Requested by", "Tool", "Asked", "Expires"]);
    assert.deepEqual((await card("acme").locator("dd").allTextContents()).slice(0, 2), ["bob", "pay"]);
    const [asked, expires] = await card("acme").locator("time").evaluateAll((times) => times.map((time) => Date.parse(time.dateTime)));
    assert.equal(Math.round((expires - asked) / 60_000), 60);
    await mike.press("Approve");
    assert.equal(await result, "paid acme\u202e 1250 cents");
    await mike.press("Clear decided");
  },

  async "a double-click, fast or slow, approves one of two requests, and no card moves"() {
    for (const supplier of ["first", "second", "third"]) await pay(supplier);
    await see("third");
    const [point, before] = [await mike.aimAt("first"), await card("second").boundingBox()];
    await mike.look("inbox");
    await mike.aimAt("first");
    decisions.length = 0;
    await page.mouse.dblclick(...point);
    await see("Approved");
    await see("2 requests shown");
    await page.mouse.click(...point);
    assert.deepEqual(await card("second").boundingBox(), before);
    assert.deepEqual([decisions.length, await open()], [1, ["second", "third"]]);
  },

  async "a card that has just moved or arrived under the pointer takes no click"() {
    const point = await mike.aimAt("second");
    // Each click is made in the page, in the very moment of the change.
    const clickOn = (change) =>
      page.evaluate(
        ([[x, y], change]) =>
          new Promise((resolve) => {
            new MutationObserver((_, observer) => {
              const target = document.elementFromPoint(x, y);
              if (target.textContent !== "Approve") return;
              observer.disconnect();
              target.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true, detail: 1 }));
              resolve(target.closest(".question").textContent);
            }).observe(document.querySelector("main"), { childList: true, subtree: true });
            [...document.querySelectorAll("button")].find((button) => button.textContent === change)?.click();
          }),
        [point, change],
      );
    assert.match(await clickOn("Clear decided"), /third/);
    await see("That click decided nothing", "body");

    await card("third").getByRole("button", { name: "Decline" }).click();
    await see("Declined");
    await mike.press("Clear decided");
    const [clicked] = await Promise.all([clickOn(), pay("fourth")]);
    assert.match(clicked, /fourth/);
    await mike.aimAt("fourth");
    assert.deepEqual([decisions.length, await open()], [2, ["second", "fourth"]]);
  },

  async "a request that is decided elsewhere says so, and keeps its place"() {
    const before = await card("fourth").boundingBox();
    const [{ id }] = (await mikeElsewhere.request("/approvals")).approvals;
    await mikeElsewhere.request(`/approvals/${id}`, { ok: true });
    await card("second").getByText("No longer waiting").waitFor();
    assert.deepEqual(await card("fourth").boundingBox(), before);
  },

  async "a request is declined with a reason by keyboard, and Enter in that field approves nothing"() {
    const result = bob.call("pay", { supplier: "fifth", cents: 1 });
    await card("fifth").getByLabel("Reason for declining").fill("Too dear.");
    for (const key of ["Enter", "Tab", "Tab", "Enter", "Enter"]) await page.keyboard.press(key);
    assert.match(await result, /declined: .*by mike: Too dear\./);
    assert.deepEqual(await open(), ["fourth"]);
  },

  async "an operator answers other callers' own questions, but is offered no manager's approval"() {
    const ann = await Tab.open(url, "ann", "inbox");
    await bob.start("enrol");
    await ann.page.getByLabel("value").fill("half a na");
    const task = await bob.start("delete", { id: "r9" });
    assert.match(await ann.card("Delete r9?").textContent(), /Requested bybobTooldelete.*"id": "r9"/s);
    await ann.look("inbox-operator");
    await ann.card("Delete r9?").getByRole("button", { name: "Approve" }).click();
    await ann.see("1 request shown");
    assert.equal(await bob.state(task), "TASK_STATE_COMPLETED");
    assert.equal(await ann.page.getByLabel("value").inputValue(), "half a na");
    assert.equal(await ann.card("fourth").count(), 0);

    await bob.start("survey", { schema: { type: "object" } });
    await ann.card("Tell us.").waitFor();
    assert.equal(await ann.card("Tell us.").locator("textarea").count(), 0);
    await ann.card("Tell us.").getByRole("button", { name: "Answer" }).click();
    await ann.card("Tell us.").getByText("Answered").waitFor();
    await ann.page.locator("article", { hasText: "Tell us." }).getByRole("link").click();
    await ann.see("told {}", ".timeline");
  },

  async "a question's defaults are sent, and nothing can hide in a script"() {
    const ann = await Tab.open(url, "ann", "inbox");
    await bob.start("run_code", { code: "// looks\u2028await tools.whoami({}); // only\rawait tools.go_on({});\u200b" });
    await bob.start("survey", { schema: { type: "object", properties: { loud: { type: "boolean", default: true } } } });
    await ann.card("Tell us.").getByRole("button", { name: "Answer" }).click();
    await ann.card("Tell us.").getByText("Answered").waitFor();
    await ann.page.locator("article", { hasText: "Tell us." }).getByRole("link").click();
    await ann.see('told {"loud":true}', ".timeline");
    await ann.page.locator(".index a", { hasText: "run_code" }).click();
    await ann.see("// looks\\u2028await tools.whoami({}); // only\\u000dawait tools.go_on({});\\u200b", ".script");
  },

  async "in each view, a button that has moved takes clicks again after 0.7 seconds"() {
    const views = {
      inbox: ["fourth", async () => {}],
      tasks: ["Delete t1?", (tab) => mikeElsewhere.start("delete", { id: "t1" }).then(() => tab.page.locator(".index a").first().click())],
      tools: ["Delete t2?", (tab) => tab.call("delete", { id: "t2" })],
      [`chat/${encodeURIComponent("/a2a/keeper")}`]: ["Do t3?", (tab) => tab.see("Say something").then(() => tab.say("t3"))],
    };
    for (const [view, [words, ask]] of Object.entries(views)) {
      const tab = await Tab.open(url, "mike", view, (page) => page.clock.install());
      await ask(tab);
      const button = tab.card(words).getByRole("button", { name: "Approve" });
      await tab.aimAt(words);
      await tab.page.clock.pauseAt(await tab.page.evaluate(() => Date.now() + 60_000));
      await tab.page.setViewportSize({ width: 400, height: 760 });
      // The page looks at its buttons ten times a second.
      await tab.page.clock.runFor(690);
      assert.equal(await button.getAttribute("aria-disabled"), "true", view);
      await tab.page.clock.runFor(120);
      assert.equal(await button.getAttribute("aria-disabled"), "false", view);
    }
  },

  async "a caller's own question is not buried by their calls that wait for a manager"() {
    for (let number = 0; number < 52; number++) await pay(`later ${number}`);
    const tab = await Tab.open(url, "bob", "inbox");
    await tab.see("Name?");
  },

  async "the oldest of 104 waiting tasks can be reached, in Inbox and in Tasks"() {
    for (let number = 0; number < 104; number++) await bob.start("delete", { id: `n${number}` });
    const tab = await Tab.open(url, "bob", "inbox");
    for (const id of ["n103", "n53"]) {
      await tab.see(`Delete ${id}?`);
      await tab.press("Show more");
    }
    await tab.page.getByLabel("Filter the requests").fill('"n0"');
    await tab.see("Delete n0?");
    assert.equal(await tab.page.locator("article:visible").count(), 1);

    await tab.visit("tasks");
    await tab.page.getByLabel("State").selectOption("waiting");
    for (const id of ["n103", "n53"]) {
      await tab.see(`Delete ${id}?`, ".index");
      await tab.press("Older");
    }
    await tab.page.locator(".index a", { hasText: "Delete n0?" }).click();
    await tab.press("Approve");
    await tab.see("deleted n0", ".timeline");
  },
});
